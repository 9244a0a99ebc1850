"""What a host has done in each of its latest intervals. No one relation can add much, so this shows what is spread."""

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline
from zeekml.constants import (
    HOST_GROWTH,
    LONE_CALL_SECONDS,
    LONGEST_REVISIT,
    LOOKUPS_A_CALL,
    MOST_CALLS_EACH,
    MOST_RECEIVED_EACH,
    MOST_RETURNS_EACH,
    MOST_SENT_EACH,
    SIZE_TOLERANCE,
    SPARE_LOOKUPS,
)
from zeekml.logs.flows import Direction
from zeekml.summaries.measures import HOST_MEASURES, INTERVAL, PLACES, RELATION_MEASURES, STEPS, Kind
from zeekml.tables import Record, Table, new_table

_COUNT = len(HOST_MEASURES)
_UNITS = np.array([measure.unit for measure in HOST_MEASURES], np.float32)
_TELLS = np.array([measure.kind != Kind.CONTEXT for measure in HOST_MEASURES])
_CALLS, _RETURNS, _SENT, _RECEIVED = (PLACES[name] for name in ("calls", "returns", "sent", "received"))
_LOOKUPS = PLACES["lookups"] - len(RELATION_MEASURES)
_REMEMBERED = 6


def new_hosts(slots: int) -> Table:
    return new_table(
        slots,
        [
            ("interval", "f8"),
            ("latest_new_call", "f8"),
            # The latest lone calls to new peers.
            ("lone_peers", "u8", _REMEMBERED),
            ("lone_sizes", "f4", (_REMEMBERED, 2)),
            ("lone_calls", "u4"),
            ("unused_lookups", "f4"),
            ("familiar", "f4"),  # answered relations, counted once an hour
            ("unfamiliar", "f4"),
            ("summarised", "f4", _COUNT),
            ("steps", "f4", (STEPS, _COUNT)),
        ],
    )


@inline
def count_for_host(host: Record, relation: Record, call: Record, facts: Record, grown: Record, added: Record) -> None:
    """Work out what the call adds to each of the host's counts. `grown` is what it added to the relation's."""
    weight, direction, totals = grown["calls"], call["direction"], relation["totals"]
    if direction == Direction.INBOUND.value:
        added["calls_served"] = weight
        return
    if direction == Direction.MULTICAST.value:
        return
    added["dead_domains"] = call["dead_domains"]
    # Programs look a name up in order to call it. A tunnel's lookups lead to nothing.
    if call["is_lookup"]:
        host["unused_lookups"] = min(host["unused_lookups"] + 1, 2 * SPARE_LOOKUPS)
        added["lookups"] = weight * (host["unused_lookups"] > SPARE_LOOKUPS)
    else:
        host["unused_lookups"] = max(host["unused_lookups"] - LOOKUPS_A_CALL * weight, 0)
        added["calls_made"] = weight
    if facts["own_hours"] or call["is_query"]:
        return
    first = weight * facts["is_first"]
    probe, answered = first * call["is_empty"], first * (not call["is_empty"])
    if direction == Direction.INTERNAL.value:
        added["inside_probes"], added["inside_peers"] = probe, answered
        added["fetches"] = _capped(grown["received"], totals[_RECEIVED], MOST_RECEIVED_EACH)
        return
    added["outside_probes"], added["outside_peers"] = probe, answered
    added["server_peers"] = answered * facts["is_server"]
    added["ports"] = weight * facts["is_new_port"]
    added["uploads"] = _capped(grown["sent"], totals[_SENT], MOST_SENT_EACH)
    if weight == 1 and not call["is_empty"]:
        if abs(call["start"] - host["latest_new_call"]) >= LONE_CALL_SECONDS and totals[_CALLS] < MOST_CALLS_EACH:
            added["lookalikes"] = _is_lookalike(host, call)
            is_soon = relation["gap"] <= LONGEST_REVISIT and totals[_RETURNS] <= MOST_RETURNS_EACH
            added["revisits"] = grown["returns"] * is_soon
        host["latest_new_call"] = call["start"]


@inline
def _capped(amount: float, total: float, most: float) -> float:
    return min(total, most) - min(max(total - amount, 0.0), most)


@inline
def _is_lookalike(host: Record, call: Record) -> bool:
    """Return whether the host lately made a lone call of the same size to another new peer, and remember this one."""
    peers, sizes, size, alike = host["lone_peers"], host["lone_sizes"], call["sent"] + call["received"], False
    for place in range(min(host["lone_calls"], _REMEMBERED)):
        same_request = abs(sizes[place, 0] - call["sent"]) <= SIZE_TOLERANCE * call["sent"]
        alike |= peers[place] != call["shared"] and same_request and abs(sizes[place, 1] - size) <= size / 4
    place = host["lone_calls"] % _REMEMBERED
    peers[place], sizes[place, 0], sizes[place, 1] = call["shared"], call["sent"], size
    host["lone_calls"] += 1
    return alike


@inline
def add_to_host(host: Record, relation: Record, clock: float, added: NDArray[np.float32]) -> tuple[int, bool]:
    """Return a bit for each count that the call added to, and whether a summary is due."""
    steps, summarised, interval = host["steps"], host["summarised"], np.floor(clock / INTERVAL)
    is_due, fed = interval != host["interval"], 0
    if is_due:
        passed = int(min(abs(interval - host["interval"]), STEPS))
        for step in range(STEPS):
            for place in range(_COUNT):
                steps[step, place] = steps[step + passed, place] if step + passed < STEPS else 0
        host["interval"], summarised[:] = interval, 0
        host["familiar"], host["unfamiliar"] = host["familiar"] * 0.8**passed, host["unfamiliar"] * 0.8**passed
    host["worth"] = clock + 1
    for place in range(_COUNT):
        if added[place]:
            fed |= 1 << place
            steps[-1, place] += added[place]
            if _TELLS[place] and steps[-1, place] + _UNITS[place] >= HOST_GROWTH * (summarised[place] + _UNITS[place]):
                is_due, summarised[place] = True, steps[-1, place]
    # A resolver spreads its lookups over thousands of servers, so no one server is to blame for them.
    if added[_LOOKUPS] and relation["totals"][_CALLS] < steps[:, _LOOKUPS].sum() / 4:
        fed &= ~(1 << _LOOKUPS)
    return fed, is_due
