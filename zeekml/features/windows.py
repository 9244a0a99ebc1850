"""Windows of one local host's flows in one direction. They do not overlap, and they outlast batches."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.features.extract import Measured, columns
from zeekml.features.tables import Key, Table, claim, new_table

WINDOW = 8
_HOSTS = 2**14


@dataclass(frozen=True)
class FullWindows:
    """The windows that one batch filled. Their flows, WINDOW at a time, are in it or were held from before it.

    They can be read until the next batch is added, which overwrites what is held.
    """

    batch: Measured
    held: Measured
    rows: NDArray[np.int64]  # into the batch, or as ~place into `held`

    @property
    def last_rows(self) -> NDArray[np.int64]:
        return self.rows[WINDOW - 1 :: WINDOW]

    def columns(self, names: tuple[str, ...]) -> NDArray[np.float32]:
        return columns(_gather(self.batch.measures, self.held.measures, self.rows), names).reshape(
            -1, WINDOW, len(names)
        )

    def keys(self) -> Table:
        return _gather(self.batch.keys, self.held.keys, self.rows)

    def steps(self, steps: NDArray[np.int64]) -> Measured:
        return self.take(self.rows[steps])

    def take(self, rows: NDArray[np.int64]) -> Measured:
        return Measured(*(_gather(recent, held, rows) for recent, held in zip(self.batch, self.held, strict=True)))


class Windows:
    def __init__(self, seed: int) -> None:
        self._seed = np.uint64(seed)
        self._hosts = new_table(_HOSTS, [("count", "i8"), ("rows", "i8", WINDOW)])
        self._held = Measured.blank(_HOSTS * WINDOW)
        self._due: list[tuple[Table, Table, NDArray[np.int64], NDArray[np.int64]]] = []

    def add(self, batch: Measured) -> FullWindows:
        for copy in self._due:
            _hold(*copy)
        rows, waiting, places = _fill(self._hosts, self._seed, batch.keys, batch.flows["interim"].copy())
        self._due = [(recent, held, waiting, places) for recent, held in zip(batch, self._held, strict=True)]
        return FullWindows(batch, self._held, rows)


@njit(cache=True, nogil=True)
def _gather(recent: Table, held: Table, rows: NDArray[np.int64]) -> Table:
    out = np.empty(len(rows), recent.dtype)
    for index, row in enumerate(rows):
        out[index] = recent[row] if row >= 0 else held[~row]
    return out


@njit(cache=True, nogil=True)
def _hold(recent: Table, held: Table, rows: NDArray[np.int64], places: NDArray[np.int64]) -> None:
    for index in range(len(rows)):
        held[places[index]] = recent[rows[index]]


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
