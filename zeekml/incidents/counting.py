"""The compiled loop that adds each flow to the records of the incidents that follow it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop, prefetch_row
from zeekml.constants import SIZE_TOLERANCE
from zeekml.incidents.recent_flows import FAILED, FLOWS, RECEIVED, SENT, WHOLE, RecentFlows, add_flow, identify
from zeekml.logs.flows import Direction, Flows
from zeekml.logs.named_flows import NAME_WORDS, Namings
from zeekml.models.kinds import SCORERS
from zeekml.scoring.findings import REASONS
from zeekml.summaries.calls import NEW
from zeekml.tables import AHEAD, Key, Record, Table, claim, expect, find, mix, new_table
from zeekml.units import MINUTE

LISTED, _LISTED_NAMES = 16, 8  # peers and ports, and names
FOLLOWERS = 4  # incidents that may follow the same flows
_BULK = 1e6  # bytes

_REASONS = [("measures", "i1", REASONS), ("observed", "f4", REASONS), ("usual", "f4", REASONS)]
_PEAK = [("score", "f8"), ("supporters", "i8"), ("peaks", "f4", len(SCORERS)), *_REASONS]
# What a finding asks of the ledger.
CLAIM = np.dtype(
    [
        *((name, "i8") for name in ("row", "finding", "amount")),  # `amount` is a place in a row of totals
        ("incident", "u8"),
        ("open_until", "f8"),
        ("excess", "f4"),  # of that amount, over the usual
        ("marks", "u4"),  # of the flows that it is about, if those are with many peers
        ("request", "f4"),  # the bytes that each of those sends, if they are all alike
        *((name, "?") for name in ("is_own", "is_told", "is_lasting", "may_widen")),
        *_PEAK,
    ],
    align=True,
)
JOINED = np.dtype([("incident", "u8"), ("relation", "u8")])


class Tables(NamedTuple):
    records: Table  # by incident
    followers: Table  # by relation, or by the side or local service whose marked flows are followed
    counted: Table  # each incident's relations, peers and ports
    joined: Table  # JOINED rows, after a first that holds their number


def new_tables() -> Tables:
    times = [(name, "f8") for name in ("began", "ended", "open_until", "reach", "open_since")]
    peers = [("peer_count", "i8"), ("peers", "u8", (LISTED, 2)), ("port_count", "i8"), ("ports", "u2", (LISTED, 2))]
    names = [("name_count", "i8"), ("names", "u8", (_LISTED_NAMES, NAME_WORDS))]
    # `open_totals` are those of a connection that has only been reported on so far.
    totals = [("totals", "f8", 4), ("open_totals", "f8", 4), ("marks", "u4"), ("request", "f4"), ("has_changed", "?")]
    each = [(name, kind, FOLLOWERS) for name, kind in (("incidents", "u8"), ("streaks", "u1"), ("has_paused", "u1"))]
    followers: list[tuple[Any, ...]] = [*each, ("held", "f4", (FOLLOWERS, 4)), ("taken", "u4")]
    return Tables(
        new_table(2**15, [*times, *peers, *names, *totals, *_PEAK]),
        new_table(2**16, followers),
        new_table(2**18, []),
        np.zeros(1, JOINED),
    )


@loop
def count_flows(
    flows: Flows,
    calls: Table,
    namings: Namings,
    claims: Table,
    outward: RecentFlows,
    inward: RecentFlows,
    tables: Tables,
    seed: Key,
    row: int,
    place: int,
) -> tuple[int, int, bool]:
    """Go on from this row and claim until a claim is to be told, or is apart from its incident's other flows.

    Return the next row, that claim, and whether it is apart.
    """
    (relations, hosts), (inbound_relations, inbound_hosts), followers = outward, inward, tables.followers
    own = np.ones(4, np.float32)
    for at in range(max(row - 1, 0), len(flows)):
        if at + 3 * AHEAD < len(flows):
            prefetch_row(calls, at + 3 * AHEAD, calls.itemsize)
            prefetch_row(flows, at + AHEAD, flows.itemsize)
            soon, later = calls[at + AHEAD], calls[at + 2 * AHEAD]
            if soon["direction"] == Direction.INBOUND.value:
                expect(inbound_relations, soon["relation"], later["relation"], seed)
            else:
                expect(relations, soon["relation"], later["relation"], seed)
        flow, call = flows[at], calls[at]
        if call["direction"] == Direction.INBOUND.value:
            slot = claim(inbound_relations, call["relation"], seed, False)
            relation, host, group = inbound_relations[slot], inbound_hosts[slot], call["route"]
        else:
            slot = claim(relations, call["relation"], seed, False)
            relation, host, group = relations[slot], hosts[slot], call["side"]
        own[FAILED], own[SENT], own[RECEIVED] = call["is_failed"], call["sent"], call["received"]
        identify(relation, host, flow, call, namings[at])
        if at >= row:
            if not flow["interim"]:
                add_flow(relation, flow, call, own)
            if relation["is_followed"]:
                _add_to_followers(tables, seed, relation["key"], relation, flow, call, own)
            if call["marks"] and followers[find(followers, group, seed)]["key"] == group:
                _add_to_followers(tables, seed, group, relation, flow, call, own)
        while place < len(claims) and claims[place]["row"] == at:
            is_apart = _grant(tables, seed, claims[place], group, relation, flow, call, own)
            if is_apart or claims[place]["is_told"]:
                return at + 1, place, is_apart
            place += 1
    return len(flows), place, False


@inline
def _add_to_followers(
    tables: Tables, seed: Key, key: Key, relation: Record, flow: Record, call: Record, own: NDArray[np.float32]
) -> None:
    entry = tables.followers[find(tables.followers, key, seed)]
    for place in range(FOLLOWERS if entry["key"] == key else 0):
        incident = entry["incidents"][place]
        record = tables.records[find(tables.records, incident, seed)]
        if not incident or record["key"] != incident or call["start"] > record["open_until"]:
            continue
        entry["worth"] = call["clock"] + 1
        if record["marks"]:
            is_near = record["began"] - record["reach"] <= call["start"] <= record["ended"] + record["reach"]
            if key != relation["key"] and _is_marked(record, call) and is_near and not flow["interim"]:
                _note_relation(tables, seed, record, relation)
                _add(record, own, call["start"], call["start"] + flow["duration"])
            continue
        held = entry["held"][place]
        size = _mean_size(record["totals"])
        is_more_bulk = size >= _BULK and 4 * (own[SENT] + own[RECEIVED]) >= size
        has_paused = entry["has_paused"][place] or relation["totals"][entry["streaks"][place], FLOWS] == 1
        if flow["interim"]:
            _note_open(record, flow, call, own)
        elif has_paused and not is_more_bulk:
            entry["has_paused"][place] = True  # from now on, flows count only if the relation stands out again
            for amount in range(len(own)):
                held[amount] += own[amount]
        else:
            _note_relation(tables, seed, record, relation)
            _add(record, own, call["start"], call["start"] + flow["duration"])


@inline
def _grant(
    tables: Tables,
    seed: Key,
    asked: Record,
    group: Key,
    relation: Record,
    flow: Record,
    call: Record,
    own: NDArray[np.float32],
) -> bool:
    """Return whether marked flows are to be gathered for it."""
    record = tables.records[claim(tables.records, asked["incident"], seed, False)]
    record["worth"] = record["open_until"] = asked["open_until"]
    record["has_changed"] = True
    if asked["is_own"] and asked["score"] > record["score"]:
        record["score"], record["supporters"] = asked["score"], asked["supporters"]
        for place in range(len(record["peaks"])):
            record["peaks"][place] = asked["peaks"][place]
        for place in range(REASONS):
            record["measures"][place], record["observed"][place] = asked["measures"][place], asked["observed"][place]
            record["usual"][place] = asked["usual"][place]
    if flow["interim"] and (asked["is_told"] or not (asked["marks"] or record["marks"])):
        _note_relation(tables, seed, record, relation)
        _note_open(record, flow, call, own)
    if asked["marks"] or record["marks"]:
        if not record["marks"]:
            record["request"] = asked["request"]
        record["marks"] |= asked["marks"]
        _follow(tables.followers[claim(tables.followers, group, seed, False)], record, call)
        if not record["ended"]:
            return True
        is_alike = asked["is_own"] and _is_marked(record, call) and not flow["interim"]
        return bool(is_alike and not _has(tables.counted, seed, record, relation["key"]))

    is_known = _has(tables.counted, seed, record, relation["key"])
    if record["peer_count"] and not (is_known or asked["may_widen"]):
        return False
    entry = tables.followers[claim(tables.followers, relation["key"], seed, False)]
    place, was_followed = _follow(entry, record, call)
    relation["is_followed"], held = True, entry["held"][place]
    if not was_followed:
        entry["streaks"][place] = streak = _choose_streak(relation, asked)
        if relation["totals"][streak, FLOWS] and (flow["interim"] or not is_known):
            _note_relation(tables, seed, record, relation)
            _add(record, relation["totals"][streak], relation["began"][streak], relation["ended"])
    elif held[FLOWS] and not flow["interim"]:
        if (asked["is_lasting"] and relation["marks"] & NEW) or _is_more_of(record, held, asked, call):
            _note_relation(tables, seed, record, relation)
            _add(record, held, call["start"], relation["ended"])
            entry["has_paused"][place] = False
        held[:] = 0
    return False


@inline
def _is_marked(record: Record, call: Record) -> bool:
    is_alike = not record["request"] or abs(call["sent"] - record["request"]) <= SIZE_TOLERANCE * record["request"]
    return bool(call["marks"] & record["marks"] and is_alike)


@inline
def _is_more_of(record: Record, held: NDArray[np.float32], asked: Record, call: Record) -> bool:
    """A total stands out for hours after its cause, so a familiar relation's later flows must resemble the first."""
    totals = record["totals"]
    if asked["amount"] == FLOWS and asked["excess"] > 0:
        pace = totals[FLOWS] / max(record["ended"] - record["began"], 1)
        is_bursting = 4 * held[FLOWS] >= totals[FLOWS] and held[FLOWS] >= asked["excess"] / 2
        return bool(is_bursting or 3 * held[FLOWS] >= pace * (call["start"] - record["ended"]))
    return bool(10 * (held[SENT] + held[RECEIVED]) >= _mean_size(totals) * held[FLOWS])


@inline
def _mean_size(totals: NDArray[np.float64]) -> float:
    return float((totals[SENT] + totals[RECEIVED]) / max(totals[FLOWS], 1))


@inline
def _choose_streak(relation: Record, asked: Record) -> int:
    """Return the shortest that holds most of what stood out. All of a new relation's flows are part of it."""
    totals, is_new, streak = relation["totals"], relation["marks"] & NEW > 0, 0
    while streak < WHOLE and totals[streak, asked["amount"]] < 0.7 * asked["excess"]:
        streak += 1
    is_all = (
        2 * (relation["ended"] - relation["began"][streak]) + MINUTE >= relation["ended"] - relation["began"][WHOLE]
    )
    return WHOLE if is_new and (asked["is_lasting"] or (is_all and asked["amount"] == FLOWS)) else streak


@inline
def _follow(entry: Record, record: Record, call: Record) -> tuple[int, bool]:
    """Return the incident's place among the entry's followers, and whether it was there already."""
    entry["worth"] = call["clock"] + 1
    for place in range(FOLLOWERS):
        if entry["incidents"][place] == record["key"]:
            return place, True
    place = entry["taken"] % FOLLOWERS
    entry["incidents"][place], entry["held"][place][:], entry["has_paused"][place] = record["key"], 0, False
    entry["taken"] += 1
    return place, False


@loop
def join_all(tables: Tables, seed: Key, incident: Key, relations: Table, streak: int) -> None:
    record = tables.records[find(tables.records, incident, seed)]
    for relation in relations:
        if _note_relation(tables, seed, record, relation):
            _add(record, relation["totals"][streak], relation["began"][streak], relation["ended"])


@inline
def _add(record: Record, totals: NDArray[np.float32], began: float, ended: float) -> None:
    for amount in range(len(totals)):
        record["totals"][amount] += totals[amount]
        if began <= record["open_since"] <= ended:  # the open connection has been logged
            record["open_totals"][amount] = 0
    _extend(record, began, ended)


@inline
def _note_open(record: Record, flow: Record, call: Record, own: NDArray[np.float32]) -> None:
    record["open_since"] = call["start"]
    for amount in range(len(own)):
        record["open_totals"][amount] = own[amount]
    _extend(record, call["start"], call["start"] + flow["duration"])


@inline
def _extend(record: Record, began: float, ended: float) -> None:
    record["began"] = min(record["began"], began) if record["ended"] else began
    record["ended"], record["has_changed"] = max(record["ended"], ended), True


@inline
def _note_relation(tables: Tables, seed: Key, record: Record, relation: Record) -> bool:
    """Count its latest name and address. Return whether the relation itself is new to the incident."""
    joined, peer, name = tables.joined, relation["peer"], relation["name"]
    name_key = np.uint64(0)
    for word in name[: NAME_WORDS if name[0] else 0]:
        name_key = mix(name_key, word)
    if name[0] and _is_new(tables.counted, seed, record, name_key):
        for place in range(NAME_WORDS if record["name_count"] < _LISTED_NAMES else 0):
            record["names"][record["name_count"], place] = name[place]
        record["name_count"] += 1
    if _is_new(tables.counted, seed, record, mix(peer[0], peer[1])):
        if record["peer_count"] < LISTED:
            record["peers"][record["peer_count"], 0], record["peers"][record["peer_count"], 1] = peer[0], peer[1]
        record["peer_count"] += 1
    if _is_new(tables.counted, seed, record, np.uint64(relation["port"]) << np.uint64(8) | relation["proto"]):
        if record["port_count"] < LISTED:
            record["ports"][record["port_count"], 0] = relation["port"]
            record["ports"][record["port_count"], 1] = relation["proto"]
        record["port_count"] += 1
    if not _is_new(tables.counted, seed, record, relation["key"]):
        return False
    joined[0]["incident"] += 1
    entry = joined[joined[0]["incident"]]
    entry["incident"], entry["relation"] = record["key"], relation["key"]
    return True


@inline
def _has(counted: Table, seed: Key, record: Record, member: Key) -> bool:
    key = mix(record["key"], member)
    has: bool = counted[find(counted, key, seed)]["key"] == key
    return has


@inline
def _is_new(counted: Table, seed: Key, record: Record, member: Key) -> bool:
    """Return whether the incident had not counted this, and note that it now has."""
    entry = counted[claim(counted, mix(record["key"], member), seed, False)]
    is_new: bool = not entry["worth"]
    # The members of a small incident outlast those of a flood.
    entry["worth"] = record["worth"] + MINUTE * max(
        1000 - record["peer_count"] - record["port_count"] - record["name_count"], 0
    )
    return is_new
