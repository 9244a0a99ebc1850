"""What each relation's latest flows add up to. An incident begins before it stands out, and finds its start here."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.logs.flows import Direction
from zeekml.summaries.calls import NEW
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

    def of_host(self, host: int) -> Table:
        slots = np.flatnonzero(self.hosts.view(np.uint32) == np.uint32(int(host) & 2**32 - 1))
        found = self.relations.take(slots)
        return found.compress(found["host"] == np.uint64(host))


def new_recent_flows(*, inbound: bool) -> RecentFlows:
    fields: list[tuple[Any, ...]] = [("host", "u8"), ("peer", "u8", 2), ("ended", "f8"), ("began", "f8", len(PAUSES))]
    fields += [("totals", "f4", (len(PAUSES), 4)), ("marks", "u4"), ("port", "u2"), ("proto", "u1")]
    relations = new_table(_INBOUND if inbound else _OUTSIDE, [*fields, ("direction", "u1"), ("is_followed", "?")])
    return RecentFlows(relations, np.zeros(len(relations), [("host", "u4")]))


@njit(cache=True)
def identify(relation: Record, flow: Record, call: Record) -> None:
    peer = flow["orig_h"] if call["direction"] == Direction.INBOUND.value else flow["resp_h"]
    relation["host"], relation["peer"][0], relation["peer"][1] = call["host"], peer["high"], peer["low"]
    relation["port"], relation["proto"], relation["direction"] = flow["resp_p"], flow["proto"], call["direction"]


@njit(cache=True)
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
