"""Windows of one local host's flows in one direction. They do not overlap, and they outlast batches."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.features.extract import Measured
from zeekml.features.tables import Key, Table, claim, new_table
from zeekml.logs.flows import join

WINDOW = 8
_HOSTS = 2**14


@dataclass(frozen=True)
class FullWindows:
    """The windows that one batch filled. Their flows, WINDOW at a time, are in it or were held from before it."""

    batch: Measured
    held: Measured
    rows: NDArray[np.int64]  # into the batch and then on into `held`

    @property
    def last_rows(self) -> NDArray[np.int64]:
        return self.rows[WINDOW - 1 :: WINDOW]

    def columns(self, names: tuple[str, ...]) -> NDArray[np.float32]:
        pool = np.concatenate([self.batch.columns(names), self.held.columns(names)])
        return pool.take(self.rows, axis=0).reshape(-1, WINDOW, len(names))

    def keys(self) -> Table:
        return join([self.batch.keys, self.held.keys]).take(self.rows)

    def take(self, rows: NDArray[np.int64]) -> Measured:
        taken = self.batch.take(np.minimum(rows, len(self.batch) - 1))
        earlier = np.flatnonzero(rows >= len(self.batch))
        taken.put(earlier, self.held.take(rows[earlier] - len(self.batch)))
        return taken


class Windows:
    def __init__(self, seed: int) -> None:
        self._seed = np.uint64(seed)
        self._hosts = new_table(_HOSTS, [("count", "i8"), ("rows", "i8", WINDOW)])
        self._held = Measured.blank(_HOSTS * WINDOW)

    def add(self, batch: Measured) -> FullWindows:
        rows, waiting, places = _fill(self._hosts, self._seed, batch.keys, batch.flows["interim"].copy())
        earlier = np.flatnonzero(rows < 0)
        held = self._held.take(~rows[earlier])
        rows[earlier] = len(batch) + np.arange(len(earlier))
        self._held.put(places, batch.take(waiting))
        return FullWindows(batch, held, rows)


@njit(cache=True, nogil=True)
def _fill(
    hosts: Table, seed: Key, keys: Table, interim: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """Return the rows of full windows (~place for a held flow), and the rows to hold with their places."""
    full, filled = np.empty(WINDOW * len(keys), np.int64), 0
    places = np.full(len(keys), -1)
    for row in range(len(keys)):
        if interim[row]:
            continue
        slot = claim(hosts, keys[row]["host"], seed, False)
        host = hosts[slot]
        host["worth"] = keys[row]["clock"] + 1
        host["rows"][host["count"]] = row
        places[row] = slot * WINDOW + host["count"]
        host["count"] = (host["count"] + 1) % WINDOW
        if host["count"] == 0:
            for index in range(WINDOW):
                full[filled + index] = host["rows"][index]
            filled += WINDOW
    for row in range(len(keys)):
        host, index = hosts[max(places[row], 0) // WINDOW], places[row] % WINDOW
        if places[row] >= 0 and index < host["count"] and host["rows"][index] == row:
            host["rows"][index] = ~places[row]
        else:
            places[row] = -1
    waiting = np.flatnonzero(places >= 0)
    return full[:filled], waiting, places[waiting]
