"""Which flows are an incident's own, and what they add up to.

An incident about one peer follows each relation that stood out. One about many peers follows all of a host's flows
that bear the same marks, for as long as they keep coming at the same pace.
"""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from zeekml.constants import SIZE_TOLERANCE
from zeekml.incidents.counting import CLAIM, FOLLOWERS, JOINED, Tables, count_flows, join_all, new_tables
from zeekml.incidents.naming import SESSIONS, TRANSFERS, Named, Type
from zeekml.incidents.recent_flows import FLOWS, RECEIVED, SENT, WHOLE, new_recent_flows
from zeekml.incidents.tracker import quiet_time
from zeekml.logs.flows import Direction
from zeekml.scoring.findings import among, by_measure, most_observed
from zeekml.summaries.calls import ANSWERED, NEW, PROBE, UNANSWERED, Calls
from zeekml.summaries.measures import HOST_MEASURES, MEASURES, PLACES, Kind, host_bits
from zeekml.tables import Table, find
from zeekml.units import HOUR, MINUTE

_PACE, _LEAST_REACH, _MOST_REACH = 8, 5.0, 6 * HOUR  # a pause of so many mean gaps ends a run of marked flows
_INSIDE_REACH = 2 * MINUTE  # inside the site, few other flows are marked
_SPREAD = {measure.name: host_bits(measure.name) for measure in HOST_MEASURES if measure.is_spread}
_MARKS = by_measure(_SPREAD | dict.fromkeys(("probed_hosts", "probed_ports", "new_services"), PROBE), 0)
_COUNTS = {measure.name: FLOWS for measure in MEASURES if measure.kind in (Kind.RATE, Kind.RHYTHM, Kind.PROBING)}
_AMOUNTS = by_measure(_COUNTS | {"lookups": FLOWS, "sent": SENT, "sent_hour": SENT, "received": RECEIVED}, -1)
_BRIEF = among(*(measure.name for measure in MEASURES if measure.kind == Kind.RATE and measure.span <= HOUR))
_FROM_ANYONE = among("route_flows"), among("route_failures")


class Ledger:
    def __init__(self, seed: int) -> None:
        self._seed, self.recent = np.uint64(seed), (new_recent_flows(inbound=False), new_recent_flows(inbound=True))
        self._tables = new_tables()
        self._records = self._tables.records
        self._joined: list[Table] = []

    def tables(self) -> dict[str, Table]:
        tables = {name: table for name, table in self._tables._asdict().items() if name != "joined"}
        return tables | self.recent[0].named("streaks") | self.recent[1].named("inbound_streaks")

    def follow(self, batch: Calls, named: Named, steps: Table, threshold: float) -> Iterator[tuple[int, np.void]]:
        """Count the batch. Yield each finding that is to be told, with its incident's record as it then stands."""
        claims, self._joined = _claims(named, steps, threshold), []
        joined = np.zeros(1 + FOLLOWERS * len(batch.flows) + len(claims), JOINED)
        tables, row, place = self._tables._replace(joined=joined), 0, 0
        while True:
            row, place, is_apart = count_flows(*batch, claims, *self.recent, tables, self._seed, row, place)
            if place == len(claims):
                break
            if is_apart:
                self._gather(tables, claims[place], batch.flows[row - 1], batch.calls[row - 1])
            if claims[place]["is_told"]:
                yield int(claims[place]["finding"]), self._slot(claims[place]["incident"])
            place += 1
        self._joined.append(_take_joined(joined))

    @property
    def joined(self) -> Table:
        """The relations that joined an incident in the latest batch."""
        return np.concatenate(self._joined)

    def entry(self, incident: int) -> np.void | None:
        return entry if (entry := self._slot(incident))["key"] == incident else None

    def entries(self, incidents: Collection[int]) -> Table:
        return self._records.compress(np.isin(self._records["key"], np.fromiter(incidents, np.uint64)))

    def adopt(self, entries: Table) -> None:
        """Take in another ledger's entries."""
        for entry in entries:
            self._records[find(self._records, entry["key"], self._seed)] = entry

    def take_changed(self) -> list[int]:
        """Return the incidents whose records have changed since this was last called."""
        slots = np.flatnonzero(self._records["has_changed"])
        self._records["has_changed"][slots] = False
        return list(self._records["key"][slots].tolist())

    def _slot(self, incident: int) -> np.void:
        entry: np.void = self._records[find(self._records, np.uint64(incident), self._seed)]
        return entry

    def _gather(self, tables: Tables, asked: np.void, flow: np.void, call: np.void) -> None:
        """Go back through the host's marked relations, for as long as they came at the same pace."""
        record, inbound = self._slot(asked["incident"]), call["direction"] == Direction.INBOUND
        found = self.recent[int(inbound)].of_host(flow["resp_h" if inbound else "orig_h"].item())
        streak = 1 if inbound else 2 if record["marks"] & PROBE else WHOLE
        least_reach = _INSIDE_REACH if call["direction"] == Direction.INTERNAL else _LEAST_REACH
        is_alike = (found["marks"] & record["marks"] > 0) & (found["direction"] == call["direction"])
        is_alike &= (found["port"] == flow["resp_p"]) & (found["proto"] == flow["proto"]) | (not inbound)
        if request := record["request"]:
            sent, flows = (found["totals"][:, WHOLE, amount] for amount in (SENT, FLOWS))
            is_alike &= np.abs(sent - request * flows) <= SIZE_TOLERANCE * request * flows
        is_own = (found["key"] == call["relation"]) & (is_alike | (not inbound))
        found = found.compress((is_alike & (found["began"][:, streak] > record["ended"])) | is_own)
        found = found.take(np.lexsort((found["key"], found["began"][:, streak])))
        count, record["reach"] = _at_one_pace(found["began"][::-1, streak], asked["excess"] / 2, least_reach)
        own = found.compress((np.arange(len(found)) >= len(found) - count) | (found["key"] == call["relation"]))
        joined = np.zeros(1 + len(own), JOINED)
        join_all(tables._replace(joined=joined), self._seed, asked["incident"], own, streak)
        self._joined += [_take_joined(tables.joined), _take_joined(joined)]


def _take_joined(joined: Table) -> Table:
    """The first row holds the number of the others."""
    taken, joined[0] = joined[1 : 1 + int(joined[0]["incident"])].copy(), 0
    return taken


def _at_one_pace(starts: NDArray[np.float64], least: float, least_reach: float) -> tuple[int, float]:
    """`starts` go back in time. Return how many belong together, and the pause that would end them."""
    counts = np.arange(1, len(starts) + 1)
    reaches = np.clip(_PACE * (starts[:1] - starts) / np.maximum(counts - 1, 1), least_reach, _MOST_REACH)
    gaps = -np.diff(starts, append=-np.inf)
    ends = np.flatnonzero((gaps > _MOST_REACH) | ((gaps > reaches) & (counts >= max(least, 3))))
    return (int(counts[ends[0]]), float(reaches[ends[0]])) if len(ends) else (0, least_reach)


def _claims(named: Named, steps: Table, threshold: float) -> Table:
    if not len(rows := np.flatnonzero(steps["is_raised"])):
        return np.zeros(0, CLAIM)
    findings, types, is_spread = named if len(rows) == len(steps) else named.take(rows)
    steps = steps.take(rows)
    found, calls, facts, claims = findings.found, findings.calls, findings.facts, np.zeros(len(rows), CLAIM)
    for name in ("incident", "score", "supporters", "peaks", "is_own"):
        claims[name] = steps[name]
    for name in ("measures", "observed", "usual"):
        claims[name] = found[name]
    claims["row"], claims["finding"], claims["score"] = facts["row"], rows, steps["score"] / threshold
    claims["peaks"] /= threshold
    claims["open_until"] = calls["clock"] + np.where(
        steps["type"] == Type.Beacon, quiet_time(Type.Beacon), quiet_time(0)
    )
    claims["is_told"] = (steps["number"] > 0) | steps["is_strong"]
    claims["may_widen"] = (found["surprise"] >= threshold) | (steps["number"] > 0) | np.isin(types, SESSIONS)
    claims["amount"] = np.select([types == Type.Unusual_Transfer, types == Type.Collection], [SENT, RECEIVED], FLOWS)
    claims["amount"] *= ~is_spread
    measures = found["measures"].T.copy()  # [reasons, findings], which is the quick way round to reduce
    is_counted = _AMOUNTS.take(measures) == claims["amount"]
    # A count over hours may be mostly of an earlier flood.
    is_brief = _BRIEF.take(measures) & (types == Type.Flood)
    is_counted &= is_brief | ~is_brief.any(0)
    claims["excess"] = ((found["observed"].T.copy() - found["usual"].T) * is_counted).max(0, initial=0)
    claims["is_lasting"] = ~np.isin(types, (Type.Flood, *TRANSFERS))
    calls_in, failures = (most_observed(found, wanted) for wanted in _FROM_ANYONE)
    is_crowd = (types == Type.Flood) & (np.maximum(calls_in, failures) > 2 * facts["flows"])
    # Visitors who get through a flood of failed calls are no part of it.
    of_crowd = np.where(2 * failures > calls_in, UNANSWERED, calls["marks"] & (ANSWERED | UNANSWERED))
    spread = np.bitwise_or.reduce(_MARKS.take(measures), axis=0) | PROBE * (types == Type.Scan)
    claims["marks"] = spread * is_spread + of_crowd * is_crowd
    is_alike = (found["measures"][:, 0] == PLACES["lookalikes"]) & (calls["sent"] > 0)
    claims["marks"][is_alike], claims["request"] = NEW, calls["sent"] * is_alike
    return claims
