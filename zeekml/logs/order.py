"""Logs that are not in the order in which Zeek wrote them."""

import math
import tempfile
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from zeekml.logs.flows import Flows
from zeekml.units import HOUR

Numbered = tuple[Flows, NDArray[np.uint32]]  # flows, and the line of each

MAX_LATENESS = 3 * HOUR  # Zeek's longest idle timeout is an hour
_FALLS_TO_REVERSE = 10
_BLOCK = 64


def oldest_first(batches: Iterator[Numbered]) -> Iterator[Numbered]:
    """Search tools export the newest row first. Such a log is turned round in a temporary file."""
    first = next(batches)
    steps = np.diff(first[0]["ts"])
    if np.count_nonzero(steps < 0) < _FALLS_TO_REVERSE * (1 + np.count_nonzero(steps > 0)):
        yield from chain([first], batches)
        return
    with tempfile.TemporaryFile() as spool:
        starts, latest = [], math.inf
        for flows, lines in chain([first], batches):
            starts.append(spool.tell())
            np.save(spool, flows.view(np.uint8))
            np.save(spool, lines)
            latest = flows["ts"][-1]
        # Zeek too can begin with a falling run, when it expires many connections at once.
        falls = latest <= first[0]["ts"][-1]
        for start in reversed(starts) if falls else starts:
            spool.seek(start)
            rows, lines = np.load(spool), np.load(spool)
            step = -1 if falls else 1
            yield rows.reshape(len(lines), -1)[::step].copy().view(flows.dtype).ravel(), lines[::step]


class Lateness:
    """Finds rows that come hours after their time, as in a log sorted by another column."""

    def __init__(self) -> None:
        self._reached = -math.inf

    def find(self, flows: Flows) -> NDArray[np.bool_]:
        # Medians, so that one wild time does not make all later rows late.
        medians = np.median(flows["ts"][: len(flows) // _BLOCK * _BLOCK].reshape(-1, _BLOCK), axis=1)
        reached = np.maximum.accumulate([self._reached, *medians])
        self._reached = reached[-1]
        late: NDArray[np.bool_] = flows["ts"] + flows["duration"] < reached.repeat(_BLOCK)[: len(flows)] - MAX_LATENESS
        return late
