"""What each relation's latest flows add up to. An incident begins before it stands out, and finds its start here."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline
from zeekml.logs.flows import Direction
from zeekml.logs.named_flows import NAME_WORDS
from zeekml.summaries.calls import NEW, host_key
from zeekml.tables import Record, Table, new_table
from zeekml.units import HOUR, MINUTE

# A streak is a relation's flows since it last paused for this long. The last is longer than a daily call's gap.
PAUSES = np.array([2, 30, 10 * MINUTE, 26 * HOUR])
WHOLE = len(PAUSES) - 1
FLOWS, FAILED, SENT, RECEIVED = range(4)  # places in a row of totals
_OUTSIDE, _INBOUND = 2**19, 2**17  # slots; they are apart, so that no flood evicts what a local host began


class RecentFlows(NamedTuple):
    relations: Table
    hosts: Table  # the low bits of each slot's host, packed so that a host's relations are quickly found

    def named(self, name: str) -> dict[str, Table]:
        return {name: self.relations, f"{name}_hosts": self.hosts}

    def of_host(self, address: Sequence[int]) -> Table:
        host = host_key(*map(np.uint64, address))
        slots = np.flatnonzero(self.hosts.view(np.uint32) == np.uint32(int(host) & 2**32 - 1))
        found = self.relations.take(slots)
        return found.compress(found["host"] == np.uint64(host))


def new_recent_flows(*, inbound: bool) -> RecentFlows:
    fields: list[tuple[Any, ...]] = [("host", "u8"), ("peer", "u8", 2), ("ended", "f8"), ("began", "f8", len(PAUSES))]
    fields += [("totals", "f4", (len(PAUSES), 4)), ("marks", "u4"), ("port", "u2"), ("proto", "u1")]
    fields += [("direction", "u1"), ("is_followed", "?"), ("name", "u8", NAME_WORDS)]
    relations = new_table(_INBOUND if inbound else _OUTSIDE, fields)
    return RecentFlows(relations, np.zeros(len(relations), [("host", "u4")]))


@inline
def identify(relation: Record, packed: Record, flow: Record, call: Record, naming: Record) -> None:
    inbound = call["direction"] == Direction.INBOUND.value
    host, peer = (flow["resp_h"], flow["orig_h"]) if inbound else (flow["orig_h"], flow["resp_h"])
    key = host_key(host["high"], host["low"])
    if relation["host"] != key:
        relation["host"], packed["host"] = key, np.uint32(key)
    relation["peer"][0], relation["peer"][1] = peer["high"], peer["low"]
    relation["port"], relation["proto"], relation["direction"] = flow["resp_p"], flow["proto"], call["direction"]
    relation["worth"] = max(relation["worth"], call["clock"])
    if naming["evidence"]:
        for place in range(NAME_WORDS):
            relation["name"][place] = naming["name"][place]


@inline
def add_flow(relation: Record, flow: Record, call: Record, own: NDArray[np.float32]) -> None:
    """`own` is the flow's row of totals."""
    start, totals, began = call["start"], relation["totals"], relation["began"]
    is_set_back = relation["ended"] > call["clock"] + HOUR
    for streak in range(len(PAUSES)):
        goes_on = start - relation["ended"] < PAUSES[streak] and not is_set_back
        began[streak] = min(began[streak], start) if goes_on else start
        for place in range(len(own)):
            totals[streak, place] = totals[streak, place] * goes_on + own[place]
    is_first = totals[WHOLE, FLOWS] == 1
    relation["marks"] = call["marks"] if is_first else relation["marks"] | call["marks"]
    relation["ended"] = max(start + flow["duration"], 0 if is_first else relation["ended"])
    # A new relation that keeps coming back outlasts any number of one-off flows.
    relation["worth"] = call["clock"] + 1 + (relation["marks"] & NEW > 0) * min(start - began[WHOLE], PAUSES[WHOLE])
