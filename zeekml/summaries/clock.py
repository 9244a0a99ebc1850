"""Time as the log tells it: the running maximum of ts + duration, which one wild value does not move."""

import math

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop
from zeekml.logs.flows import Flows
from zeekml.tables import Record, Table
from zeekml.units import HOUR, MINUTE

MAX_STEP = HOUR  # a longer step forward needs a second flow to confirm it
_LATE, _LATE_FLOWS_TO_REWIND = 6 * MINUTE, 32  # Zeek holds most idle connections for 5 minutes


def new_clock(is_shard: bool = False) -> Table:
    """A shard's hosts may be silent for hours while others are not, so its clock believes any step."""
    return np.array(
        [(0, 0, 0, is_shard)], [("now", "f8"), ("previous_end", "f8"), ("late_flows", "i8"), ("trusts", "i8")]
    )


@loop
def tick(clock: Table, flows: Flows) -> NDArray[np.float64]:
    """Return the time after each flow."""
    times = np.empty(len(flows))
    for row in range(len(flows)):
        times[row] = advance(clock[0], flows[row]["ts"] + flows[row]["duration"])
    return times


@inline
def advance(clock: Record, end: float) -> float:
    if clock["now"] == 0 or clock["trusts"] or end <= clock["now"] + MAX_STEP:
        clock["now"] = max(clock["now"], end)
    else:
        clock["now"] = max(clock["now"], min(end, clock["previous_end"]))
    clock["previous_end"] = end
    # A sensor whose time was set back would otherwise stop the clock until it caught up.
    clock["late_flows"] = clock["late_flows"] + 1 if end < clock["now"] - _LATE else 0
    if clock["late_flows"] >= _LATE_FLOWS_TO_REWIND:
        clock["now"], clock["late_flows"] = end, 0
    return float(clock["now"])


@inline
def elapse(entry: Record, start: float, clock: float) -> float:
    """Return the time since the entry's latest flow, which is negative for a row that comes late."""
    if entry["latest"] > clock:  # the clock was set back
        entry["latest"] = start
    elapsed: float = start - entry["latest"]
    entry["latest"] = max(entry["latest"], start)
    entry["worth"] = clock + 1
    return elapsed


@inline
def fading(elapsed: float, span: float) -> tuple[float, float]:
    """Return the weights of a count so far and of what is added to it."""
    weight = math.exp(-abs(elapsed) / span) if abs(elapsed) < 30 * span else 0.0
    return (weight, 1.0) if elapsed >= 0 else (1.0, weight)
