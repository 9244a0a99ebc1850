"""The counters: how many times over its usual peak a count is. They need no fitting, and catch loud attacks."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from zeekml.compiled import loop
from zeekml.constants import FAMILIAR_LEEWAY, FASTEST_BEACON, NOTABLE, RETRY_LEEWAY
from zeekml.logs.flows import Direction
from zeekml.models.kinds import COUNTERS
from zeekml.scoring.findings import Rows, Scored, one_excess, write_findings
from zeekml.summaries.measures import PLACES
from zeekml.summaries.summariser import Summaries
from zeekml.tables import Table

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
_COUNT, _BURST = len(GROUPS), PLACES["burst"]


@dataclass(frozen=True)
class Counters:
    errors_of_one: dict[str, float] = field(default_factory=lambda: {n: g.error_of_one for n, g in GROUPS.items()})

    def score(self, summaries: Summaries) -> Scored:
        errors_of_one = np.array([self.errors_of_one[name] for name in GROUPS], np.float32)
        amounts = summaries.observed, summaries.usual
        errors, by_group, highest = _surprises(summaries.calls, summaries.facts, *amounts, errors_of_one)
        notable = np.flatnonzero(highest >= NOTABLE)
        places, groups = np.nonzero(by_group.take(notable, axis=0) >= NOTABLE)
        rows = notable[places]
        blame = errors.take(rows, axis=0) * _MEMBERS.take(groups, axis=0)
        reasons = (values.take(rows, axis=0).take(_MEASURES, axis=1) for values in amounts)
        findings = write_findings(COUNTERS, rows, by_group[rows, groups], _MEASURES, blame, *reasons)
        findings["is_burst"] = _IS_BURST[groups]
        return Scored(findings, np.arange(len(highest)), highest[:, None])


@loop
def _surprises(calls: Table, all_facts: Table, observed: Rows, usual: Rows, errors_of_one: Rows) -> tuple[Rows, ...]:
    """Return each counter's excess, each group's surprise, and the highest of those."""
    errors, by_group = np.empty((len(calls), len(_MEASURES)), np.float32), np.empty((len(calls), _COUNT), np.float32)
    highest = np.zeros(len(calls), np.float32)
    for row in range(len(calls)):
        call, facts = calls[row], all_facts[row]
        is_retry = facts["failed_share"] > 0.5 and (
            call["direction"] == Direction.INBOUND.value or facts["is_familiar"]
        )
        leeway = RETRY_LEEWAY if is_retry else FAMILIAR_LEEWAY if facts["is_familiar"] and not call["is_access"] else 1
        by_group[row] = 0
        for place in range(len(_MEASURES)):
            unit = _UNITS[place] * np.float32(leeway if _MEMBERS[_FLOOD, place] else 1)
            errors[row, place] = error = one_excess(observed[row, _MEASURES[place]], usual[row, _MEASURES[place]], unit)
            for group in range(_COUNT if error else 0):
                by_group[row, group] += error**2 * _MEMBERS[group, place]
        # Calling a familiar service over and over is polling, and calling many times a second is a flood.
        by_group[row, _BEACON] *= facts["is_new_route"] and observed[row, _BURST] < FASTEST_BEACON
        for group in range(_COUNT):
            by_group[row, group] = (
                np.sqrt(by_group[row, group]) * _APPLIES[call["direction"], group] / errors_of_one[group]
            )
            highest[row] = max(highest[row], by_group[row, group])
    return errors, by_group, highest
