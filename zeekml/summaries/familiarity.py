"""How familiar a call is, and what is usual for it, by the baseline.

One host cannot teach for all: what other hosts did counts only if two of them did it. A host that training never saw
may be any of them under a new address, so for it one is enough.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.baseline.baseline import Baseline, look_up
from zeekml.logs.flows import Direction
from zeekml.summaries.calls import server_key
from zeekml.summaries.measures import PLACES, RELATION_MEASURES
from zeekml.summaries.tables import Record

_COUNT = len(RELATION_MEASURES)
# These are held against the host's own highest, and those against the highest on the same port.
BY_HOST, BY_SERVICE = ("probed_hosts", "probed_ports", "new_services"), ("sent_hour", "busy_seconds")
_BY_HOST, _BY_SERVICE = (np.array([PLACES[name] for name in names]) for names in (BY_HOST, BY_SERVICE))
_ESTABLISHED = 20  # flows before a service is a better guide than the whole network
_CLIENTS = 3  # so many make a host a server, if it calls fewer outside places itself


@njit(cache=True)
def fill_familiarity(baseline: Baseline, call: Record, facts: Record) -> None:
    keys, buckets, seen, _ = baseline
    facts["own_hours"] = seen[look_up(keys, buckets, call["own"])]["hours"]
    shared, route = seen[look_up(keys, buckets, call["shared"])], seen[look_up(keys, buckets, call["route"])]
    facts["shared_hours"], facts["is_new_route"] = shared["hours"], not route["hours"]
    facts["service_hours"] = seen[look_up(keys, buckets, call["service"])]["hours"]
    facts["host_service_hours"] = seen[look_up(keys, buckets, call["host_service"])]["hours"]
    # A model of format 2 knows a host only by its sides.
    known = look_up(keys, buckets, call["host"]) < len(keys) or look_up(keys, buckets, call["side"]) < len(keys)
    facts["is_new_host"] = not known
    if not known:
        facts["own_hours"], facts["host_service_hours"] = facts["shared_hours"], facts["service_hours"]
    facts["is_familiar"] = facts["own_hours"] > 0 or route["members"] >= 2
    facts["may_have_moved"] = facts["is_server"] = False
    if facts["own_hours"]:
        return
    if call["direction"] == Direction.INTERNAL.value and facts["host_service_hours"] and not facts["shared_hours"]:
        as_host, as_server = (
            look_up(keys, buckets, call["responder_as_host"]),
            look_up(keys, buckets, call["responder"]),
        )
        facts["may_have_moved"] = as_host == as_server == len(keys)
    elif call["direction"] == Direction.OUTBOUND.value:
        clients = seen[look_up(keys, buckets, server_key(call["host"]))]["members"]
        facts["is_server"] = clients >= max(_CLIENTS, seen[look_up(keys, buckets, call["side"])]["members"])


@njit(cache=True)
def fill_usual(baseline: Baseline, call: Record, facts: Record, out: NDArray[np.float32]) -> None:
    keys, buckets, seen, usual = baseline
    own, shared = look_up(keys, buckets, call["own"]), look_up(keys, buckets, call["shared"])
    habitual = look_up(keys, buckets, call["host_service"])
    enough = 1 if facts["is_new_host"] or call["direction"] == Direction.INBOUND.value else 2
    if seen[shared]["members"] < enough:
        shared = len(keys)
    # The host's usual server for this service may have been given a new address.
    moved = habitual if facts["may_have_moved"] else len(keys)
    for place in range(_COUNT):
        out[place] = max(usual[own, place], usual[shared, place], usual[moved, place])
    side, service = look_up(keys, buckets, call["side"]), look_up(keys, buckets, call["service"])
    if seen[service]["flows"] < _ESTABLISHED:
        service = look_up(keys, buckets, call["network"])
    if seen[service]["members"] < enough:
        service = len(keys)
    for place in _BY_HOST:
        out[place] = usual[side, place]
    for place in _BY_SERVICE:
        out[place] = max(out[place], usual[habitual, place], usual[service, place])
