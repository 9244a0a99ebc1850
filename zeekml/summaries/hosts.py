"""What a host has done in each of its latest intervals. No one relation can add much, so this shows what is spread."""

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline
from zeekml.logs.flows import Direction
from zeekml.summaries.measures import HOST_MEASURES, INTERVAL, PLACES, RELATION_MEASURES, STEPS, Kind
from zeekml.tables import Record, Table, new_table
from zeekml.units import HOUR

_COUNT = len(HOST_MEASURES)
_UNITS = np.array([measure.unit for measure in HOST_MEASURES], np.float32)
_TELLS = np.array([measure.kind != Kind.CONTEXT for measure in HOST_MEASURES])
_GROWTH = 1.4  # a host is summarised each time a count has grown by this much, and once in each interval
_CALLS, _RETURNS, _SENT, _RECEIVED = (PLACES[name] for name in ("calls", "returns", "sent", "received"))
_LOOKUPS = PLACES["lookups"] - len(RELATION_MEASURES)
_MOST_CALLS, _MOST_RETURNS, _MOST_SENT, _MOST_RECEIVED = 15, 4, 2e6, 2e7  # from one relation
_ALONE = 20.0  # seconds; a page loads many things at once, and an implant calls by itself
_SAME_DAY = 4 * HOUR  # people come back to a site on the next day too
_REMEMBERED = 6
ALIKE = 0.03  # by this share two requests of one size may differ
_LOOKUPS_A_CALL, _SPARE_LOOKUPS = 2, 40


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
        host["unused_lookups"] = min(host["unused_lookups"] + 1, 2 * _SPARE_LOOKUPS)
        added["lookups"] = weight * (host["unused_lookups"] > _SPARE_LOOKUPS)
    else:
        host["unused_lookups"] = max(host["unused_lookups"] - _LOOKUPS_A_CALL * weight, 0)
        added["calls_made"] = weight
    if facts["own_hours"] or call["is_query"]:
        return
    first = weight * facts["is_first"]
    probe, answered = first * call["is_empty"], first * (not call["is_empty"])
    if direction == Direction.INTERNAL.value:
        added["inside_probes"], added["inside_peers"] = probe, answered
        added["fetches"] = _capped(grown["received"], totals[_RECEIVED], _MOST_RECEIVED)
        return
    added["outside_probes"], added["outside_peers"] = probe, answered
    added["server_peers"] = answered * facts["is_server"]
    added["ports"] = weight * facts["is_new_port"]
    added["uploads"] = _capped(grown["sent"], totals[_SENT], _MOST_SENT)
    if weight == 1 and not call["is_empty"]:
        if abs(call["start"] - host["latest_new_call"]) >= _ALONE and totals[_CALLS] < _MOST_CALLS:
            added["lookalikes"] = _is_lookalike(host, call)
            is_soon = relation["gap"] <= _SAME_DAY and totals[_RETURNS] <= _MOST_RETURNS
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
        same_request = abs(sizes[place, 0] - call["sent"]) <= ALIKE * call["sent"]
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
            if _TELLS[place] and steps[-1, place] + _UNITS[place] >= _GROWTH * (summarised[place] + _UNITS[place]):
                is_due, summarised[place] = True, steps[-1, place]
    # A resolver spreads its lookups over thousands of servers, so no one server is to blame for them.
    if added[_LOOKUPS] and relation["totals"][_CALLS] < steps[:, _LOOKUPS].sum() / 4:
        fed &= ~(1 << _LOOKUPS)
    return fed, is_due
