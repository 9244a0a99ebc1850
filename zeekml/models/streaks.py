"""Evidence that adds up: a channel whose flows a detector keeps failing to rebuild, though no count is extreme."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.features.tables import Key, Table, claim, find, new_table
from zeekml.units import HOUR

_SPAN = 3 * HOUR


class Streaks:
    def __init__(self, seed: int) -> None:
        self._seed = np.uint64(seed)
        self.table = new_table(2**15, [("latest", "f8"), ("streak", "f4")])

    def add(self, keys: Table, odd: NDArray[np.bool_], weights: NDArray[np.int32]) -> NDArray[np.float32]:
        """Return, for each odd flow, its channel's odd flows less its ordinary ones. So being busy adds nothing."""
        return _count(self.table, self._seed, keys, odd, weights)


@njit(cache=True, nogil=True)
def _count(
    table: Table, seed: Key, keys: Table, odd: NDArray[np.bool_], weights: NDArray[np.int32]
) -> NDArray[np.float32]:
    streaks = np.zeros(len(odd), np.float32)
    for row in range(len(odd)):
        channel, clock = keys[row]["channel"], keys[row]["clock"]
        entry = table[claim(table, channel, seed, False) if odd[row] else find(table, channel, seed)]
        if entry["key"] != channel:
            continue
        faded = entry["streak"] * math.exp(-abs(clock - entry["latest"]) / _SPAN)
        entry["streak"], entry["latest"] = max(faded + (weights[row] if odd[row] else -weights[row]), 0), clock
        entry["worth"] = clock + entry["streak"]
        streaks[row] = entry["streak"] * odd[row]
    return streaks
