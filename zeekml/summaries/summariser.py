"""The one loop that summarises flows, for training and for scoring."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.baseline.baseline import Baseline, expect_row, make_baseline
from zeekml.compiled import inline, loop, prefetch_row
from zeekml.constants import SCANNING_PROBES
from zeekml.logs.flows import Direction, Flows
from zeekml.summaries.bursts import count_inbound, count_probe, is_first_try, new_counts
from zeekml.summaries.calls import ANSWERED, NEW, PROBE, UNANSWERED, Calls
from zeekml.summaries.familiarity import fill_familiarity, fill_usual
from zeekml.summaries.hosts import add_to_host, count_for_host, new_hosts
from zeekml.summaries.measures import (
    HOST_MEASURES,
    HOST_VALUES,
    LATELY,
    PLACES,
    RELATION_MEASURES,
    RELATION_VALUES,
    STEPS,
)
from zeekml.summaries.relations import SPANS, add_call, count_call, new_relations, read_totals
from zeekml.tables import AHEAD, Key, Record, Table, claim, expect, mix, new_table
from zeekml.units import HOUR

FACTS = np.dtype(
    [
        ("row", "i8"),  # of the flow that made the summary due
        # The hours of training in which each key was seen.
        *((name, "f4") for name in ("own_hours", "shared_hours", "host_service_hours", "service_hours")),
        *((name, "f4") for name in ("flows", "age", "period", "steady_share", "failed_share")),
        ("fed", "u4"),  # a bit for each host measure that the flow added to or, with an outside peer, the relation has
        ("is_new_route", "?"),  # nobody called that address and port in training
        ("is_new_host", "?"),
        ("is_familiar", "?"),
        ("is_common", "?"),  # many hosts called that address and port
        ("may_have_moved", "?"),
        ("is_server", "?"),
        ("is_first", "?"),  # the relation's first call in half a day
        ("is_new_port", "?"),  # the host's first call in half a day on a port that it did not use in training
        ("is_scanning", "?"),
        ("is_changed_host", "?"),  # little that the host does is familiar
    ],
    align=True,
)
_RETURNS, _BEATS, _VISITS = (PLACES[name] for name in ("returns", "beats", "visits"))


@dataclass(frozen=True)
class Summaries:
    """The summaries that came due in one batch. A host's always comes with one of a relation."""

    calls: Table  # for each relation's summary, the CALL that made it due
    facts: Table
    observed: NDArray[np.float32]  # [summaries, relation measures]
    usual: NDArray[np.float32]
    host_rows: NDArray[np.int64]  # for each host's summary, the relation's that it comes with
    host_fed: NDArray[np.uint32]  # a bit for each measure that the call added to
    intervals: NDArray[np.float32]  # [host summaries, STEPS, host measures], the oldest first


class Tables(NamedTuple):
    """All values are unscaled, so they outlive a change of model."""

    relations: Table
    inbound_relations: Table  # a separate table, so that an inbound flood cannot evict outbound relations
    hosts: Table
    probers: Table
    tried: Table  # the addresses and ports that each host has tried
    routes: Table  # local services that outsiders call


class Summariser:
    def __init__(self, seed: int) -> None:
        self._seed = np.uint64(seed)
        self.tables = Tables(
            new_relations(2**19),
            new_relations(2**17),
            new_hosts(2**16),
            new_counts(2**17, "probed_hosts", "probed_ports", "new_services"),
            new_table(2**17, []),
            new_counts(2**16, "flows", "failures"),
        )

    def summarise(self, batch: Calls, baseline: Baseline, *, every_flow: bool = False) -> Summaries:
        """Add each flow in turn. An interim flow is summarised with the others, and leaves the tables as they were."""
        size = len(batch.flows)
        facts, (observed, usual) = np.zeros(size, FACTS), np.empty((2, size, len(RELATION_MEASURES)), np.float32)
        host_rows, host_fed = np.empty(size, np.int64), np.empty(size, np.uint32)
        intervals = np.empty((size, STEPS, len(HOST_MEASURES)), np.float32)
        out = facts, observed, usual, host_rows, host_fed, intervals
        due, hosts = _summarise(batch.flows, batch.calls, baseline, self.tables, self._seed, every_flow, *out)
        relations = facts[:due], observed[:due], usual[:due]
        calls = batch.calls.take(facts["row"][:due])
        return Summaries(calls, *relations, host_rows[:hosts], host_fed[:hosts], intervals[:hosts])


def no_baseline() -> Baseline:
    return make_baseline(np.empty(0, np.uint64), np.empty((0, 3)), np.empty((0, len(RELATION_MEASURES))))


@loop
def _summarise(
    flows: Flows,
    calls: Table,
    baseline: Baseline,
    tables: Tables,
    seed: Key,
    every_flow: bool,
    all_facts: Table,
    observed: NDArray[np.float32],
    usual: NDArray[np.float32],
    host_rows: NDArray[np.int64],
    host_fed: NDArray[np.uint32],
    intervals: NDArray[np.float32],
) -> tuple[int, int]:
    relations, inbound_relations, hosts, probers, tried, routes = tables
    values, host_values, fades = np.zeros(2, RELATION_VALUES), np.zeros(1, HOST_VALUES), np.zeros((len(SPANS), 2))
    added, seen, host_added = values[0], values[1], host_values[0]
    added_row, seen_row = values[:1].view(np.float32), values[1:].view(np.float32)
    host_added_row = host_values.view(np.float32)
    keys, buckets, known, peaks = baseline
    due = hosts_due = 0
    for row in range(len(flows)):
        if row + 3 * AHEAD < len(flows):
            prefetch_row(calls, row + 3 * AHEAD, calls.itemsize)
            prefetch_row(flows, row + AHEAD, flows.itemsize)
            _expect(tables, baseline, calls[row + AHEAD], calls[row + 2 * AHEAD], seed)
        flow, call, facts, interim = flows[row], calls[row], all_facts[due], flows[row]["interim"]
        seen_row[:], host_added_row[:] = 0, 0
        places = fill_familiarity(keys, buckets, known, call, facts)
        inbound = call["direction"] == Direction.INBOUND.value
        if inbound:
            relation = inbound_relations[claim(inbound_relations, call["relation"], seed, interim)]
        else:
            relation = relations[claim(relations, call["relation"], seed, interim)]
        count_call(relation, flow, call, facts["is_familiar"], added)
        elapsed, is_due = add_call(relation, call, added_row, fades)
        # A relation that keeps coming back outlasts any number of one-off flows.
        relation["worth"] += HOUR * min(relation["totals"][_RETURNS], 24)
        facts["is_first"] = elapsed > LATELY
        call["marks"] = NEW * (not facts["own_hours"] or facts["is_new_route"])
        facts["is_new_port"] = facts["is_scanning"] = facts["is_changed_host"] = False
        if inbound:
            count_inbound(routes[claim(routes, call["route"], seed, interim)], call, added["burst"], seen)
            call["marks"] |= UNANSWERED if call["is_empty"] else ANSWERED
        elif call["direction"] != Direction.MULTICAST.value and not (
            facts["is_familiar"] or call["is_reply"] or call["is_query"]
        ):
            _count_probes(probers, tried, seed, interim, call, elapsed > HOUR, facts, seen)

        fed = 0
        # An address that only gets unanswered calls may well be no host at all.
        if not (interim or (inbound and call["is_empty"])):
            host = hosts[claim(hosts, call["host"], seed, False)]
            count_for_host(host, relation, call, facts, added, host_added)
            fed, host_is_due = add_to_host(host, relation, call["clock"], host_added_row)
            _note_change(host, call, elapsed > HOUR or added["steady_hours"] > 0, facts)
            if host_is_due:
                host_rows[hosts_due], host_fed[hosts_due] = due, fed
                for step in range(STEPS):
                    for place in range(len(host_added_row)):
                        intervals[hosts_due, step, place] = host["steps"][step, place]
                hosts_due, is_due = hosts_due + 1, True
        relation["fed"] = fed if call["direction"] == Direction.INTERNAL.value else relation["fed"] | fed
        call["marks"] |= relation["fed"]

        if is_due or interim or every_flow:
            read_totals(relation, seen_row, fades)
            _read_facts(relation, call, facts, seen)
            fill_usual(keys, buckets, known, peaks, places, call, facts, usual[due])
            facts["row"] = row
            for place in range(len(seen_row)):
                observed[due, place] = seen_row[place]
            due += 1
    return due, hosts_due


@inline
def _expect(tables: Tables, baseline: Baseline, soon: Record, later: Record, seed: Key) -> None:
    relations = tables.inbound_relations if soon["direction"] == Direction.INBOUND.value else tables.relations
    expect(relations, soon["relation"], later["relation"], seed)
    expect(tables.hosts, soon["host"], later["host"], seed)
    for keys in (
        (soon["own"], later["own"]),
        (soon["shared"], later["shared"]),
        (soon["route"], later["route"]),
        (soon["host_service"], later["host_service"]),
        (soon["side"], later["side"]),
    ):
        expect_row(baseline, *keys)


@inline
def _count_probes(
    probers: Table, tried: Table, seed: Key, interim: bool, call: Record, is_fresh: bool, facts: Record, seen: Record
) -> None:
    # Inside the site, even answered calls to one unfamiliar service after another are a search.
    internal = call["direction"] == Direction.INTERNAL.value
    probe, novel = call["is_empty"] or internal, not facts["service_hours"]
    facts["is_new_port"] = not facts["host_service_hours"] and is_first_try(
        tried, mix(call["side"], call["service"]), seed, interim, call["clock"], LATELY
    )
    if not (probe or novel):
        return
    call["marks"] |= PROBE
    new_host = probe and is_fresh and is_first_try(tried, call["pair"], seed, interim, call["clock"], HOUR)
    prober = probers[claim(probers, call["side"], seed, interim)]
    count_probe(prober, call, new_host, probe and is_fresh and not new_host, novel and facts["is_new_port"])
    # Only a scan's own flows carry its counts, so that its notice never names an innocent flow.
    seen["probed_hosts"], seen["probed_ports"] = prober["probed_hosts"] * probe, prober["probed_ports"] * probe
    seen["new_services"] = prober["new_services"] * novel
    facts["is_scanning"] = seen["probed_hosts"] + seen["probed_ports"] + seen["new_services"] >= SCANNING_PROBES


@inline
def _note_change(host: Record, call: Record, is_new_hour: bool, facts: Record) -> None:
    """An attack adds to what a host does. A host that has lost its familiar traffic is in a network that changed."""
    if is_new_hour and not (call["is_empty"] or call["is_query"]):
        familiar = facts["own_hours"] + facts["shared_hours"] > 0
        host["familiar"] += familiar
        host["unfamiliar"] += (not familiar) * facts["is_first"]
    facts["is_changed_host"] = host["unfamiliar"] > 2 * host["familiar"] + (0 if facts["is_new_host"] else 3)


@inline
def _read_facts(relation: Record, call: Record, facts: Record, seen: Record) -> None:
    facts["flows"], facts["age"] = relation["flows"], relation["latest"] - relation["first"]
    facts["period"], facts["failed_share"], facts["fed"] = relation["period"], relation["failed_share"], relation["fed"]
    facts["steady_share"] = relation["totals"][_BEATS] / max(relation["totals"][_VISITS], 1)
    # One more caller is not news at the file server, or at a service that outsiders already use.
    public = facts["is_common"] or (call["direction"] == Direction.INBOUND.value and facts["shared_hours"] > 0)
    seen["first_access"] = call["is_access"] and not (facts["own_hours"] or public)
    seen["first_access_by_anyone"] = call["is_access"] and not facts["shared_hours"]
