"""Gathering findings into incidents, adding them up by host, and deciding when an incident becomes a notice."""

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop
from zeekml.constants import (
    OTHER_INCIDENTS,
    OTHER_SCORERS,
    QUIET,
    QUIET_BEACON,
    STRONG,
    SUPPORT_LASTS,
    SUPPORTS_FROM,
    WORSE,
    WORSE_AFTER,
    WORSE_AGAIN,
)
from zeekml.incidents.naming import CALLS, SESSIONS, TRANSFERS, Named, Type
from zeekml.logs.flows import Direction, Flows
from zeekml.models.kinds import SCORERS
from zeekml.summaries.measures import host_bits
from zeekml.tables import Key, Record, Table, claim, find, mix, new_table
from zeekml.units import DAY

_SUPPORTERS = 3

# Saved incidents are found by these numbers, with the host, the pair or the local service that each is about.
_SCAN, _CALLS, _SESSION, _INBOUND_FLOOD, _SPREAD = 0, 1, 3, 4, 16
_IS_CALLS, _IS_SESSION, _IS_TRANSFER = (np.isin(list(Type), types) for types in (CALLS, SESSIONS, TRANSFERS))
# A relation that fed these host measures is part of the host's incident of this type, and raises nothing of its own.
PARTS_OF = np.zeros(len(Type), np.uint32)
PARTS_OF[Type.Scan] = host_bits("inside_probes", "outside_probes", "inside_peers", "ports")
PARTS_OF[Type.Beacon] = host_bits("lookalikes", "ports")
PARTS_OF[Type.Unusual_Transfer], PARTS_OF[Type.Collection] = host_bits("uploads"), host_bits("fetches")

STEP = np.dtype(
    [
        ("incident", "u8"),
        ("began", "f8"),
        ("score", "f8"),  # of the incident, so far
        ("number", "i8"),  # of the notice that the finding raised, or 0
        ("is_worse", "?"),  # that notice says the incident became worse, and is not a daily reminder
        ("is_raised", "?"),  # by this finding or an earlier one
        ("is_own", "?"),  # the finding adds to the score, and is not just a part of something wider
        ("type", "u1"),  # that the incident was last raised as
        ("is_strong", "?"),  # the incident became strong with this finding
        ("supporters", "i8"),  # the host's other incidents that add to its score
        ("peaks", "f4", len(SCORERS)),
    ]
)


class Tracker:
    def __init__(self, seed: int) -> None:
        self._seed = np.uint64(seed)
        times = [(name, "f8") for name in ("began", "latest", "quiet_until", "told_at", "told_score")]
        told = [("notices", "i8"), ("type", "u1"), ("was_strong", "?"), ("parts", "u4"), ("relation", "u8")]
        self.incidents = new_table(2**16, [*times, *told, ("peaks", "f4", len(SCORERS))])
        supporter = (("incidents", "u8"), ("times", "f8"), ("scores", "f4"))
        self.hosts = new_table(2**15, [(name, kind, _SUPPORTERS) for name, kind in supporter])

    def add(self, named: Named, threshold: float) -> Table:
        """Return a STEP for each finding."""
        steps, findings = np.zeros(len(named.types), STEP), named.findings
        arrays = findings.found, findings.flows, findings.calls, findings.facts, named.types, named.is_spread, steps
        _track(self.incidents, self.hosts, self._seed, threshold, *arrays)
        return steps


@loop
def _track(
    incidents: Table,
    hosts: Table,
    seed: Key,
    threshold: float,
    found: Table,
    flows: Flows,
    calls: Table,
    facts: Table,
    types: NDArray[np.uint8],
    is_spread: NDArray[np.bool_],
    steps: Table,
) -> None:
    for row in range(len(found)):
        finding, call, kind, step, fed = found[row], calls[row], types[row], steps[row], facts[row]["fed"]
        clock, began = call["clock"], call["clock"] - flows[row]["duration"]
        key = _key(call, kind, is_spread[row])
        wider = _wider_incident(incidents, seed, call, began, kind, is_spread[row], fed)
        if key == mix(call["pair"], np.uint64(_CALLS)) and _is_apart(incidents, seed, key, call, began, kind):
            key = mix(call["relation"], np.uint64(_CALLS))
        incident = incidents[wider if wider >= 0 else claim(incidents, key, seed, False)]
        peaks = incident["peaks"]
        if not _is_open(incident, clock, began):
            incident["began"], incident["quiet_until"], incident["notices"], incident["parts"] = clock, 0, 0, 0
            incident["type"], incident["was_strong"], peaks[:] = kind, False, 0
        incident["latest"] = clock
        step["incident"] = mix(incident["key"], np.uint64(incident["began"])) >> np.uint64(24)  # ten hex digits
        step["began"] = incident["began"]
        if incident["key"] == key:
            if 0 < incident["quiet_until"] <= clock:  # a reminder must earn its score afresh
                incident["quiet_until"], peaks[:] = 0, 0
            incident["parts"] |= fed & PARTS_OF[kind] * is_spread[row]
            peaks[finding["scorer"]] = max(peaks[finding["scorer"]], finding["surprise"])
            best, squares = peaks.max(), np.float32(0)
            for scorer in range(len(peaks)):
                squares += peaks[scorer] ** 2
                step["peaks"][scorer] = peaks[scorer]
            own = best**2 + OTHER_SCORERS * (squares - best**2)
            host = hosts[claim(hosts, call["host"], seed, False)]
            support, step["supporters"] = _add_to_host(
                host, key, min(own, threshold**2) - (SUPPORTS_FROM * threshold) ** 2, clock
            )
            step["score"] = np.sqrt(own + OTHER_INCIDENTS * support)
            is_due = step["score"] >= threshold and not incident["quiet_until"]
            if incident["quiet_until"] and clock >= incident["told_at"] + WORSE_AFTER:
                step["is_worse"] = _is_worse(incident, finding, call, kind, step["score"], threshold)
            if is_due or step["is_worse"]:
                incident["type"] = kind
                incident["quiet_until"] = incident["quiet_until"] or clock + DAY
                incident["told_at"], incident["relation"] = clock, call["relation"]
                incident["told_score"] = max(step["score"], incident["told_score"] * (incident["notices"] > 0))
                step["number"] = incident["notices"] = incident["notices"] + 1
            if step["score"] >= STRONG * threshold and not incident["was_strong"]:
                step["is_strong"] = incident["was_strong"] = True
        step["is_own"], step["is_raised"], step["type"] = incident["key"] == key, incident["notices"], incident["type"]
        incident["worth"] = clock + 1 + DAY * (incident["notices"] > 0)


@inline
def _is_worse(incident: Record, finding: Record, call: Record, kind: int, score: float, threshold: float) -> bool:
    if kind == incident["type"]:
        times = WORSE if incident["notices"] == 1 else WORSE_AGAIN
        return bool(0 < times * incident["told_score"] <= score)
    if kind == Type.Flood.value:
        return bool(finding["is_burst"] and finding["surprise"] >= threshold and not call["is_lookup"])
    return bool(_IS_TRANSFER[kind] and finding["surprise"] >= max(STRONG * threshold, incident["told_score"]))


@inline
def _key(call: Record, kind: int, is_spread: bool) -> Key:
    if is_spread:
        return mix(call["side"], np.uint64(_SCAN if kind == Type.Scan.value else _SPREAD + kind))
    if kind == Type.Flood.value and call["direction"] == Direction.INBOUND.value:
        return mix(call["route"], np.uint64(_INBOUND_FLOOD))
    return mix(call["pair"], np.uint64(_SESSION if _IS_SESSION[kind] else _CALLS))


@inline
def _is_apart(incidents: Table, seed: Key, key: Key, call: Record, began: float, kind: int) -> bool:
    """Guessing or a flood on another of a pair's ports is no part of the pair's beacon."""
    own = mix(call["relation"], np.uint64(_CALLS))
    if incidents[find(incidents, own, seed)]["key"] == own and _is_open(
        incidents[find(incidents, own, seed)], call["clock"], began
    ):
        return True
    slot = _raised(incidents, seed, key, call["clock"], began)
    is_alike = incidents[slot]["type"] == Type.Flood.value or not (kind == Type.Flood.value or call["is_access"])
    return slot >= 0 and not is_alike and _is_another_port(incidents[slot], call)


@inline
def _is_another_port(incident: Record, call: Record) -> bool:
    return bool(incident["relation"] and incident["relation"] != call["relation"])


@inline
def quiet_time(kind: int) -> float:
    return QUIET_BEACON if kind == Type.Beacon.value else QUIET


@inline
def _is_open(incident: Record, clock: float, began: float) -> bool:
    """`began` is when the finding's flow started: a long one is logged hours after that."""
    quiet = quiet_time(incident["type"])
    is_open: bool = incident["worth"] > 0 and began - quiet <= incident["latest"] <= clock + QUIET
    return is_open


@inline
def _raised(incidents: Table, seed: Key, key: Key, clock: float, began: float) -> int:
    """Return the slot of the open incident that has had a notice, or -1."""
    slot = find(incidents, key, seed)
    incident = incidents[slot]
    return slot if incident["key"] == key and incident["notices"] and _is_open(incident, clock, began) else -1


@inline
def _wider_incident(
    incidents: Table, seed: Key, call: Record, began: float, kind: int, is_spread: bool, fed: int
) -> int:
    """Return the slot of a raised incident that already tells of this finding, or -1."""
    clock = call["clock"]
    for wider in range(len(PARTS_OF)):
        if fed & PARTS_OF[wider] and _IS_TRANSFER[wider] == _IS_TRANSFER[kind] and not (is_spread and wider == kind):
            slot = _raised(incidents, seed, _key(call, wider, True), clock, began)
            if slot >= 0 and incidents[slot]["parts"] & fed:
                return slot
    # A pair's raised session takes in its repeated calls, and the reverse. Floods and transfers stay separate.
    if is_spread or kind == Type.Flood.value or _IS_TRANSFER[kind]:
        return -1
    slot = _raised(incidents, seed, mix(call["pair"], np.uint64(_SESSION if _IS_CALLS[kind] else _CALLS)), clock, began)
    is_break_in = call["is_access"] and not _IS_CALLS[kind] and _is_another_port(incidents[slot], call)
    return -1 if is_break_in else slot


@inline
def _add_to_host(host: Record, key: Key, squared: float, clock: float) -> tuple[float, int]:
    """Keep the host's strongest recent incidents. Return the sum of the others' squared scores, and their number."""
    keys, times, scores = host["incidents"], host["times"], host["scores"]
    host["worth"] = clock + 1
    for place in range(_SUPPORTERS):
        if keys[place] == key or abs(clock - times[place]) > SUPPORT_LASTS:
            keys[place], scores[place] = 0, 0
    weakest = scores.argmin()
    if squared > scores[weakest]:
        keys[weakest], times[weakest], scores[weakest] = key, clock, squared
    total, count = 0.0, 0
    for place in range(_SUPPORTERS):
        if place != weakest:
            total, count = total + scores[place], count + (scores[place] > 0)
    return total, count
