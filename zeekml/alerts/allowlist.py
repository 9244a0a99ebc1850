"""The allowlist: one rule on each line, for what an analyst has judged harmless."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zeekml.alerts.evidence import NOTABLE, Evidence
from zeekml.errors import ZeekmlError
from zeekml.logs.addresses import Network, within
from zeekml.logs.flows import Flows, Proto
from zeekml.models.behaviours import BEHAVIOURS, SCAN
from zeekml.units import parse_time

NOTES = tuple(dict.fromkeys(kind.note for kind in BEHAVIOURS))
_EXPECTED = {
    "src": "addresses or networks, such as 10.0.0.5,10.1.0.0/16",
    "dst": "addresses or networks, such as 10.0.0.5,10.1.0.0/16",
    "port": "ports, such as 443/tcp,8000-8100,icmp",
    "type": f"among {', '.join(NOTES)}",
    "until": "a time, such as 2026-03-01 or 2026-03-01T12:00Z",
}


@dataclass(frozen=True)
class Rule:
    """It matches what all its parts match. An empty part matches everything."""

    text: str  # without the comment
    line: int
    comment: str = ""
    src: tuple[Network, ...] = ()
    dst: tuple[Network, ...] = ()
    port: tuple[tuple[int, int, Proto | None], ...] = ()
    type: tuple[str, ...] = ()
    until: float = math.inf

    def mutes(self, note: str) -> bool:
        """Types that share an episode go together, or a muted beacon would come back as a flood."""
        return any(kind.note == note for kind in BEHAVIOURS if kind.episode in self._episodes)

    def covers(self, flows: Flows, times: NDArray[np.float64]) -> NDArray[np.bool_]:
        rows = times < self.until
        for networks, end in ((self.src, "orig_h"), (self.dst, "resp_h")):
            if networks:
                rows &= within(flows[end], networks)
        if self.port:
            rows &= np.logical_or.reduce(
                [
                    (flows["resp_p"] >= low) & (flows["resp_p"] <= high) & (proto is None or flows["proto"] == proto)
                    for low, high, proto in self.port
                ]
            )
        return rows

    @property
    def _episodes(self) -> set[str]:
        return {kind.episode for kind in BEHAVIOURS if not self.type or kind.note in self.type}

    def matches(self, evidence: Evidence) -> NDArray[np.bool_]:
        """Return a value for each row and behaviour."""
        rows = self.covers(evidence.rows.flows, evidence.clocks)
        matched: NDArray[np.bool_] = np.outer(rows, [kind.episode in self._episodes for kind in BEHAVIOURS])
        # A muted scan's retries must not come back as a notice for each target.
        matched[matched[:, SCAN] & (evidence.strengths[:, SCAN] >= NOTABLE)] = True
        return matched


def apply_rules(rules: tuple[Rule, ...], evidence: Evidence) -> Iterator[tuple[Rule | None, Evidence]]:
    """Yield the evidence that each rule is the first to match, and last, with None, all that is left."""
    strengths = evidence.strengths
    for rule in rules if len(strengths) else ():
        if (matched := rule.matches(evidence)).any():
            yield rule, replace(evidence, strengths=strengths * matched)
            strengths = strengths * ~matched
    yield None, replace(evidence, strengths=strengths)


def read_allowlist(path: Path) -> tuple[Rule, ...]:
    """A file that is not there has no rules. Every mistake is reported, by line."""
    rules, mistakes = [], []
    lines = path.read_text("utf-8-sig", errors="replace").split("\n") if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            if line.partition("#")[0].strip():
                rules.append(parse_rule(line, number))
        except ValueError as error:
            mistakes.append(f"{path}:{number}: {error}")
    if mistakes:
        raise ZeekmlError("\n".join(mistakes[:20]))
    return tuple(rules)


def parse_rule(line: str, number: int) -> Rule:
    text, _, comment = line.partition("#")
    parts: dict[str, Any] = {}
    for word in text.split():
        key, _, value = word.partition("=")
        if (key := key.lower()) not in _EXPECTED or not value:
            raise ValueError(f"{word[:60]!r} is not one of {', '.join(f'{name}=...' for name in _EXPECTED)}")
        if key in parts:
            raise ValueError(f"{key} is given twice; separate its values with commas")
        try:
            parts[key] = parse_time(value) if key == "until" else tuple(_item(key, item) for item in value.split(","))
        except (ValueError, KeyError):
            raise ValueError(f"{key} must be {_EXPECTED[key]}, not {value[:60]!r}") from None
    if not parts.keys() - {"until"}:
        raise ValueError("this rule would mute everything; give it src, dst, port or type")
    return Rule(" ".join(text.split()), number, comment.strip(), **parts)


def _item(key: str, text: str) -> Any:
    if key == "type":
        return {note.lower(): note for note in NOTES}[text.lower().removeprefix("zeekml::")]
    if key != "port":
        return ip_network(text)  # strictly: 10.0.0.5/8 may be a slip that mutes a whole site
    ports, _, proto = f"0-65535/{text}".partition("/") if text[:1].isalpha() else text.partition("/")
    low, _, high = ports.partition("-")
    if not 0 <= int(low) <= int(high or low) <= 65535:
        raise ValueError(text)
    return int(low), int(high or low), Proto[proto.upper()] if proto else None
