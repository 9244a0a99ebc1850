"""The counters: how many times over its usual peak a count is. They need no fitting, and are for what is loud."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.logs.flows import Direction
from zeekml.models.kinds import COUNTERS
from zeekml.scoring.findings import NOTABLE, Scored, excess, length, write_findings
from zeekml.summaries.measures import PLACES
from zeekml.summaries.summariser import Summaries

_FROM_INSIDE = (Direction.OUTBOUND, Direction.INTERNAL)


class Group(NamedTuple):
    """Counters that are read together."""

    directions: tuple[Direction, ...]
    error_of_one: float  # the length of their excesses, in natural-log units, that is a surprise of 1
    is_burst: bool


GROUPS = {
    "scan": Group(_FROM_INSIDE, 2.4, True),
    "flood": Group((*_FROM_INSIDE, Direction.MULTICAST), 3.8, True),
    "inbound_flood": Group((Direction.INBOUND,), 2.8, True),
    "transfer": Group((*_FROM_INSIDE, Direction.INBOUND), 4.0, True),
    "beacon": Group(_FROM_INSIDE, 4.5, False),
}
# Each counter, the amount too small to matter, and its groups.
_COUNTERS = (
    ("probed_hosts", 2, "scan"),
    ("probed_ports", 2, "scan"),
    ("new_services", 2, "scan"),
    ("burst", 5, "flood inbound_flood"),
    ("flows_minute", 5, "flood inbound_flood"),
    ("flows_hour", 10, "flood"),
    ("route_flows", 50, "inbound_flood"),
    ("route_failures", 50, "inbound_flood"),
    ("sent_hour", 20_000, "transfer"),
    ("busy_seconds", 60, "transfer"),
    ("visits", 3, "beacon"),
    ("beats", 3, "beacon"),
    ("returns", 3, "beacon"),
    ("repeats", 3, "beacon"),
)
_MEASURES = np.array([PLACES[name] for name, _, _ in _COUNTERS])
_UNITS = np.array([unit for _, unit, _ in _COUNTERS], np.float32)
_MEMBERS = np.array([[group in groups.split() for _, _, groups in _COUNTERS] for group in GROUPS])
_APPLIES = np.array([[way in group.directions for group in GROUPS.values()] for way in Direction])
_IS_BURST = np.array([group.is_burst for group in GROUPS.values()])
_FLOOD, _BEACON = map(list(GROUPS).index, ("flood", "beacon"))
# Times a rate's unit. Outsiders knock all day, and programs retry a service that they know, or call it in bursts.
_RETRIES, _FAMILIAR = 10, 2
_BEACON_BURST = 6


@dataclass(frozen=True)
class Counters:
    errors_of_one: dict[str, float] = field(default_factory=lambda: {n: g.error_of_one for n, g in GROUPS.items()})

    def score(self, summaries: Summaries) -> Scored:
        observed, usual = (values.take(_MEASURES, axis=1) for values in (summaries.observed, summaries.usual))
        errors, by_group = self._surprises(summaries, observed, usual)
        rows, groups = np.nonzero(by_group >= NOTABLE)
        reasons = errors[rows] * _MEMBERS[groups], observed[rows], usual[rows]
        findings = write_findings(COUNTERS, rows, by_group[rows, groups], _MEASURES, *reasons)
        findings["is_burst"] = _IS_BURST[groups]
        return Scored(findings, np.arange(len(by_group)), by_group.max(1, keepdims=True))

    def _surprises(
        self, summaries: Summaries, observed: NDArray[np.float32], usual: NDArray[np.float32]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return each counter's excess, and each group's surprise."""
        calls, facts = summaries.calls, summaries.facts
        is_retry = (facts["failed_share"] > 0.5) & ((calls["direction"] == Direction.INBOUND) | facts["is_familiar"])
        leeway = np.select([is_retry, facts["is_familiar"] & ~calls["is_access"]], [_RETRIES, _FAMILIAR], 1)
        errors = excess(
            observed, usual, np.where(_MEMBERS[_FLOOD], _UNITS * leeway.astype(np.float32)[:, None], _UNITS)
        )
        by_group = np.stack([length(errors.compress(members, axis=1)) for members in _MEMBERS], 1)
        # Calling a familiar service over and over is polling, and calling many times a second is a flood.
        by_group[:, _BEACON] *= facts["is_new_route"] & (summaries.observed[:, PLACES["burst"]] < _BEACON_BURST)
        by_group *= _APPLIES.take(calls["direction"], axis=0)
        by_group /= np.array([self.errors_of_one[name] for name in GROUPS], np.float32)
        return errors, by_group
