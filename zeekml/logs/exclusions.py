"""Hosts and periods that a user keeps out of training."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from zeekml.logs.addresses import Network, within
from zeekml.logs.flows import Flows
from zeekml.units import parse_time


class Exclusion(Protocol):
    @property
    def text(self) -> str: ...

    def covers(self, flows: Flows) -> NDArray[np.bool_]: ...

    def take_in(self, copy: Self) -> None:
        """Note what a copy of it has covered in another process."""


@dataclass(frozen=True)
class _Named:
    text: str
    network: Network | None
    period: tuple[float, float] | None

    def covers(self, flows: Flows) -> NDArray[np.bool_]:
        covered = np.ones(len(flows), bool)
        if self.network:
            covered &= within(flows["orig_h"], [self.network]) | within(flows["resp_h"], [self.network])
        if self.period:
            covered &= (flows["ts"] + flows["duration"] >= self.period[0]) & (flows["ts"] < self.period[1])
        return covered

    def take_in(self, copy: Self) -> None:
        """It keeps no record."""


def parse_exclusions(values: Iterable[str]) -> list[Exclusion]:
    return [_parse(text.strip()) for value in values for text in value.split(",")]


def _parse(text: str) -> Exclusion:
    hosts, _, period = text.rpartition("@") if ".." in text else (text, "", "")
    start, _, end = period.partition("..")
    try:
        span = (parse_time(start), parse_time(end)) if period else None
        if span and span[0] >= span[1]:
            raise ValueError(text)
        return _Named(f"--exclude {text}", ip_network(hosts, strict=False) if hosts or not span else None, span)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a host or network (10.0.0.5, 10.9.0.0/16), "
            "a period (2026-01-05T09:00..2026-01-05T11:00), or both (HOST@PERIOD)"
        ) from None
