"""Gathering findings into incidents, adding them up by host, and deciding when an incident becomes a notice."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.incidents.naming import CALLS, SESSIONS, TRANSFERS, Named, Type
from zeekml.logs.flows import Direction, Flows
from zeekml.models.kinds import SCORERS
from zeekml.summaries.measures import host_bits
from zeekml.tables import Key, Record, Table, claim, find, mix, new_table
from zeekml.units import DAY, HOUR

QUIET = 6 * HOUR  # an incident ends after this long with no finding
_QUIET_BEACON = 26 * HOUR  # a slow one is silent for longer
STRONG = 1.5  # times the threshold
# Surprises add as squares. The strongest counts in full, and the rest for this much, since they are seldom independent.
_OTHER_SCORERS, _OTHER_INCIDENTS = 0.25, 0.25
_SUPPORTERS, _SUPPORT_LASTS = 3, 3 * HOUR
_SUPPORTS_FROM = 0.7  # of the threshold; a busy host always has weaker incidents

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
        ("is_strong", "?"),  # it has just become so
        ("supporters", "i8"),  # the host's other incidents that add to its score
        ("peaks", "f4", len(SCORERS)),
    ]
)


class Tracker:
    def __init__(self, seed: int) -> None:
        self._seed = np.uint64(seed)
        times = [(name, "f8") for name in ("began", "latest", "quiet_until")]
        told = [("notices", "i8"), ("type", "u1"), ("was_strong", "?"), ("parts", "u4")]
        self.incidents = new_table(2**16, [*times, *told, ("peaks", "f4", len(SCORERS))])
        supporter = (("incidents", "u8"), ("times", "f8"), ("scores", "f4"))
        self.hosts = new_table(2**15, [(name, kind, _SUPPORTERS) for name, kind in supporter])

    def add(self, named: Named, threshold: float) -> Table:
        """Return a STEP for each finding."""
        steps, findings = np.zeros(len(named.types), STEP), named.findings
        arrays = findings.found, findings.flows, findings.calls, findings.facts, named.types, named.is_spread, steps
        _track(self.incidents, self.hosts, self._seed, threshold, *arrays)
        return steps


@njit(cache=True, nogil=True)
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
        incident = incidents[wider if wider >= 0 else claim(incidents, key, seed, False)]
        peaks = incident["peaks"]
        if not _is_open(incident, clock, began):
            incident["began"], incident["quiet_until"], incident["notices"], incident["parts"] = clock, 0, 0, 0
            incident["type"], incident["was_strong"], peaks[:] = kind, False, 0
        incident["latest"] = clock
        step["incident"], step["began"] = mix(incident["key"], np.uint64(incident["began"])), incident["began"]
        if incident["key"] == key:
            if 0 < incident["quiet_until"] <= clock:  # a reminder must earn its score afresh
                incident["quiet_until"], peaks[:] = 0, 0
            incident["parts"] |= fed & PARTS_OF[kind] * is_spread[row]
            peaks[finding["scorer"]] = max(peaks[finding["scorer"]], finding["surprise"])
            best = peaks.max()
            own = best**2 + _OTHER_SCORERS * ((peaks**2).sum() - best**2)
            host = hosts[claim(hosts, call["host"], seed, False)]
            support, step["supporters"] = _add_to_host(
                host, key, min(own, threshold**2) - (_SUPPORTS_FROM * threshold) ** 2, clock
            )
            step["score"], step["peaks"][:] = np.sqrt(own + _OTHER_INCIDENTS * support), peaks
            if step["score"] >= threshold and not incident["quiet_until"]:
                incident["quiet_until"], incident["type"] = clock + DAY, kind
                step["number"] = incident["notices"] = incident["notices"] + 1
            if step["score"] >= STRONG * threshold and not incident["was_strong"]:
                step["is_strong"] = incident["was_strong"] = True
        incident["worth"] = clock + 1 + DAY * (incident["notices"] > 0)


@njit(cache=True)
def _key(call: Record, kind: int, is_spread: bool) -> Key:
    if is_spread:
        return mix(call["side"], np.uint64(_SCAN if kind == Type.Scan.value else _SPREAD + kind))
    if kind == Type.Flood.value and call["direction"] == Direction.INBOUND.value:
        return mix(call["route"], np.uint64(_INBOUND_FLOOD))
    return mix(call["pair"], np.uint64(_SESSION if _IS_SESSION[kind] else _CALLS))


@njit(cache=True)
def _is_open(incident: Record, clock: float, began: float) -> bool:
    """`began` is when the finding's flow started: a long one is logged hours after that."""
    quiet = _QUIET_BEACON if incident["type"] == Type.Beacon.value else QUIET
    is_open: bool = incident["worth"] > 0 and began - quiet <= incident["latest"] <= clock + QUIET
    return is_open


@njit(cache=True)
def _raised(incidents: Table, seed: Key, key: Key, clock: float, began: float) -> int:
    """Return the slot of the open incident that has had a notice, or -1."""
    slot = find(incidents, key, seed)
    incident = incidents[slot]
    return slot if incident["key"] == key and incident["notices"] and _is_open(incident, clock, began) else -1


@njit(cache=True)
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
    # A session's rhythm is no news, and nor is the time that a beacon stays connected. A flood or a theft is.
    if is_spread or kind == Type.Flood.value or _IS_TRANSFER[kind]:
        return -1
    return _raised(incidents, seed, mix(call["pair"], np.uint64(_SESSION if _IS_CALLS[kind] else _CALLS)), clock, began)


@njit(cache=True)
def _add_to_host(host: Record, key: Key, squared: float, clock: float) -> tuple[float, int]:
    """Keep the host's strongest recent incidents. Return the sum of the others' squared scores, and their number."""
    keys, times, scores = host["incidents"], host["times"], host["scores"]
    host["worth"] = clock + 1
    for place in range(_SUPPORTERS):
        if keys[place] == key or abs(clock - times[place]) > _SUPPORT_LASTS:
            keys[place], scores[place] = 0, 0
    weakest = scores.argmin()
    if squared > scores[weakest]:
        keys[weakest], times[weakest], scores[weakest] = key, clock, squared
    total, count = 0.0, 0
    for place in range(_SUPPORTERS):
        if place != weakest:
            total, count = total + scores[place], count + (scores[place] > 0)
    return total, count
