"""How familiar a call is, and what is usual for it, by the baseline.

One host cannot teach for all: what other hosts did counts only if two of them did it. A host that training never saw
may be any of them under a new address, so for it one is enough.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.baseline.baseline import look_up
from zeekml.compiled import inline
from zeekml.constants import COMMON_CALLERS, ESTABLISHED_FLOWS, SERVER_CLIENTS
from zeekml.logs.flows import Direction
from zeekml.summaries.calls import server_key
from zeekml.summaries.measures import PLACES, RELATION_MEASURES
from zeekml.tables import Record, Table

_COUNT = len(RELATION_MEASURES)
# These are held against the host's own highest, and those against the highest on the same port.
BY_HOST, BY_SERVICE = ("probed_hosts", "probed_ports", "new_services"), ("sent_hour", "busy_seconds")
_BY_HOST, _BY_SERVICE = (np.array([PLACES[name] for name in names]) for names in (BY_HOST, BY_SERVICE))


class Places(NamedTuple):
    """The baseline's rows for some of a call's keys."""

    own: int
    shared: int
    service: int
    host_service: int
    side: int


@inline
def fill_familiarity(
    keys: NDArray[np.uint64], buckets: NDArray[np.int32], seen: Table, call: Record, facts: Record
) -> Places:
    places = Places(
        look_up(keys, buckets, call["own"]),
        look_up(keys, buckets, call["shared"]),
        look_up(keys, buckets, call["service"]),
        look_up(keys, buckets, call["host_service"]),
        look_up(keys, buckets, call["side"]),
    )
    route = seen[places.shared if call["route"] == call["shared"] else look_up(keys, buckets, call["route"])]
    facts["own_hours"], facts["shared_hours"] = seen[places.own]["hours"], seen[places.shared]["hours"]
    facts["service_hours"], facts["is_new_route"] = seen[places.service]["hours"], not route["hours"]
    facts["host_service_hours"] = seen[places.host_service]["hours"]
    facts["is_new_host"] = places.side == len(keys) and look_up(keys, buckets, call["host"]) == len(keys)
    if facts["is_new_host"]:
        facts["own_hours"], facts["host_service_hours"] = facts["shared_hours"], facts["service_hours"]
    facts["is_familiar"] = facts["own_hours"] > 0 or route["members"] >= 2
    facts["is_common"] = route["members"] >= COMMON_CALLERS
    facts["may_have_moved"] = facts["is_server"] = False
    if facts["own_hours"]:
        return places
    if call["direction"] == Direction.INTERNAL.value and facts["host_service_hours"] and not facts["shared_hours"]:
        is_host = look_up(keys, buckets, call["responder_as_host"]) < len(keys)
        facts["may_have_moved"] = not is_host and look_up(keys, buckets, call["responder"]) == len(keys)
    elif call["direction"] == Direction.OUTBOUND.value:
        clients = seen[look_up(keys, buckets, server_key(call["host"]))]["members"]
        facts["is_server"] = clients >= max(SERVER_CLIENTS, seen[places.side]["members"])
    return places


@inline
def fill_usual(
    keys: NDArray[np.uint64],
    buckets: NDArray[np.int32],
    seen: Table,
    usual: NDArray[np.float32],
    places: Places,
    call: Record,
    facts: Record,
    out: NDArray[np.float32],
) -> None:
    enough, unknown = 1 if facts["is_new_host"] or call["direction"] == Direction.INBOUND.value else 2, len(keys)
    shared = places.shared if seen[places.shared]["members"] >= enough else unknown
    # The host's usual server for this service may have been given a new address.
    moved = places.host_service if facts["may_have_moved"] else unknown
    for measure in range(_COUNT):
        out[measure] = max(usual[places.own, measure], usual[shared, measure], usual[moved, measure])
    is_established = seen[places.service]["flows"] >= ESTABLISHED_FLOWS
    service = places.service if is_established else look_up(keys, buckets, call["network"])
    if seen[service]["members"] < enough:
        service = unknown
    for measure in _BY_HOST:
        out[measure] = usual[places.side, measure]
    for measure in _BY_SERVICE:
        out[measure] = max(out[measure], usual[places.host_service, measure], usual[service, measure])
