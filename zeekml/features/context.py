"""What each local host and channel has been doing lately.

Counts decay by the flows' own start times, so they come out the same in whatever order Zeek writes the rows.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.features.clock import MAX_STEP, new_clock
from zeekml.features.tables import Key, Record, Table, claim, new_table
from zeekml.units import HOUR, MINUTE

BURST, SCAN, LONG = 10.0, 10 * MINUTE, 12 * HOUR  # seconds over which counts decay, beside a minute and an hour
_VISIT = 2.0  # flows that start closer than this are one visit, as when a browser opens several
_SPELL = 5 * MINUTE
_STARTS = 8


class Context(NamedTuple):
    """All values are unscaled, so they outlive a change of model."""

    seed: np.uint64
    clock: Table
    hosts: Table
    tried: Table  # the addresses and ports that each host has tried
    routes: Table  # local services that outsiders call
    channels: Table
    strangers: Table  # inbound channels, apart so that no number of them evicts a local host's


def new_context(seed: int) -> Context:
    def counts(*names: str) -> list[tuple[str, str]]:
        return [("latest", "f8"), *((name, "f4") for name in names)]

    host = counts(
        "flows_minute", "flows_hour", "failures_minute", "failures_hour", "probed_hosts", "probed_ports", "new_services"
    )
    channel = [
        ("starts", "f8", _STARTS),  # of the latest visits, in order
        ("first", "f8"),
        ("spell", "f8"),
        *counts("flows", "burst", "flows_minute", "flows_hour", "failures_hour", "sent_hour"),
        *((name, "f4") for name in ("visits", "beats", "repeats", "spells")),
        *((name, "f4") for name in ("size", "earlier_size", "size_regularity", "gap_regularity", "period")),
    ]
    return Context(
        np.uint64(seed),
        new_clock(),
        hosts=new_table(2**17, host),
        tried=new_table(2**17, []),
        routes=new_table(2**16, counts("flows", "failures")),
        channels=new_table(2**19, channel),
        strangers=new_table(2**17, channel),
    )


@njit(cache=True)
def elapse(entry: Record, start: float, clock: float) -> float:
    """Return the time since the entry's latest flow, which is negative for a row that comes late."""
    if entry["latest"] > clock + MAX_STEP:  # the clock was set back
        entry["latest"] = start
    elapsed: float = start - entry["latest"]
    entry["latest"] = max(entry["latest"], start)
    entry["worth"] = clock + 1
    return elapsed


@njit(cache=True)
def fading(elapsed: float, span: float) -> tuple[float, float]:
    """Return the weights of a count so far and of what is added to it."""
    weight = math.exp(-abs(elapsed) / span) if abs(elapsed) < 30 * span else 0.0
    return (weight, 1.0) if elapsed >= 0 else (1.0, weight)


@njit(cache=True)
def is_first_try(tried: Table, key: Key, seed: Key, interim: bool, clock: float, span: float) -> bool:
    """Return whether the key was not tried in the last `span` seconds, and note that it now is."""
    entry = tried[claim(tried, key, seed, interim)]
    first: bool = entry["worth"] == 0 or abs(clock - entry["worth"]) > span
    entry["worth"] = clock + 1
    return first


@njit(cache=True)
def update_host(host: Record, elapsed: float, failed: bool, probed_host: bool, probed_port: bool, novel: bool) -> None:
    old, new = fading(elapsed, MINUTE)
    host["flows_minute"] = old * host["flows_minute"] + new
    host["failures_minute"] = old * host["failures_minute"] + new * failed
    old, new = fading(elapsed, SCAN)
    host["probed_hosts"] = old * host["probed_hosts"] + new * probed_host
    host["probed_ports"] = old * host["probed_ports"] + new * probed_port
    old, new = fading(elapsed, HOUR)
    host["flows_hour"] = old * host["flows_hour"] + new
    host["failures_hour"] = old * host["failures_hour"] + new * failed
    old, new = fading(elapsed, LONG)
    host["new_services"] = old * host["new_services"] + new * novel


@njit(cache=True)
def update_channel(channel: Record, start: float, elapsed: float, failed: bool, sent: float, size: float) -> None:
    channel["first"] = min(channel["first"], start) if channel["flows"] else start
    channel["flows"] += 1
    old, new = fading(elapsed, BURST)
    channel["burst"] = old * channel["burst"] + new
    old, new = fading(elapsed, MINUTE)
    channel["flows_minute"] = old * channel["flows_minute"] + new
    old, new = fading(elapsed, HOUR)
    channel["flows_hour"] = old * channel["flows_hour"] + new
    channel["failures_hour"] = old * channel["failures_hour"] + new * failed
    channel["sent_hour"] = old * channel["sent_hour"] + new * sent

    # Two sizes are kept, since a beacon often alternates between asking and answering.
    repeat = channel["flows"] > 1 and min(abs(size - channel["size"]), abs(size - channel["earlier_size"])) <= size / 10
    channel["earlier_size"], channel["size"] = channel["size"], size
    channel["size_regularity"] += (repeat - channel["size_regularity"]) / 4
    if channel["starts"][-1] > channel["latest"]:  # the clock was set back
        channel["starts"][:] = 0
    visit = _insert_start(channel["starts"], start)
    if visit:
        channel["period"], channel["gap_regularity"] = _rhythm(channel["starts"])
    spell = abs(start - channel["spell"]) >= _SPELL
    if spell:
        channel["spell"] = start
    old, new = fading(elapsed, LONG)
    channel["visits"] = old * channel["visits"] + new * visit
    channel["beats"] = old * channel["beats"] + new * visit * channel["gap_regularity"]
    channel["repeats"] = old * channel["repeats"] + new * repeat
    channel["spells"] = old * channel["spells"] + new * spell
    # A channel that keeps coming back outlasts any number of one-off flows.
    channel["worth"] += HOUR * min(channel["spells"] - 1, 24)


@njit(cache=True)
def _insert_start(starts: NDArray[np.float64], start: float) -> bool:
    """Keep the starts sorted, dropping the oldest. Return whether this one is a visit of its own."""
    for index in range(_STARTS):
        if abs(start - starts[index]) < _VISIT:
            return False
    index = 0
    while index + 1 < _STARTS and starts[index + 1] < start:
        starts[index] = starts[index + 1]
        index += 1
    starts[index] = max(start, starts[index]) if index == 0 else start
    return True


@njit(cache=True)
def _rhythm(starts: NDArray[np.float64]) -> tuple[float, float]:
    """Return the gap that most others are within a quarter of, and the share of the others that are."""
    period, most = 0.0, -1
    for index in range(1, _STARTS):
        if starts[index - 1]:
            gap, alike = starts[index] - starts[index - 1], -1
            for other in range(1, _STARTS):
                alike += abs(starts[other] - starts[other - 1] - gap) <= gap / 4
            if alike > most:
                period, most = gap, alike
    return period, max(most, 0) / (_STARTS - 2)
