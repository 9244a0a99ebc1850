"""Hash tables of fixed size, for state that must not grow with the traffic."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Table = NDArray[np.void]
Record = Any  # one row of a structured array, inside compiled code
Key = Any  # an unsigned 64-bit hash

_WAYS = 4
_SCRATCH, _BLANK = -2, -1


def new_table(slots: int, fields: list[tuple[Any, ...]]) -> Table:
    """`slots` is a power of two. When a bucket is full, its entry with the lowest `worth` gives way."""
    return np.zeros(slots + 2, np.dtype([("key", "u8"), ("worth", "f8"), *fields], align=True))


@njit(cache=True)
def mix(key: Key, value: Key) -> Key:
    """Fold a value into a key, with SplitMix64's finaliser. Stored models hold these keys, so it cannot change."""
    x = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(value) + np.uint64(1)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@njit(cache=True)
def find(table: Table, key: Key, seed: Key) -> int:
    """Return the slot that holds the key, or else the one that it would take."""
    first = np.int64(mix(seed, key) & np.uint64(len(table) - 2 - _WAYS))
    weakest = first
    for slot in range(first, first + _WAYS):
        if table[slot]["key"] == key:
            return slot
        if table[slot]["worth"] < table[weakest]["worth"]:
            weakest = np.int64(slot)
    return int(weakest)


@njit(cache=True)
def claim(table: Table, key: Key, seed: Key, copy: bool) -> int:
    """Return the key's slot, blank if the key is new. With `copy`, changes to the slot do not last."""
    slot = find(table, key, seed)
    target = len(table) + _SCRATCH if copy else slot
    if table[slot]["key"] != key:
        table[target] = table[_BLANK]
        table[target]["key"] = key
    elif copy:
        table[target] = table[slot]
    return target


@njit(cache=True)
def merge_changes(table: Table, other: Table, worths: NDArray[np.float64], seed: Key) -> None:
    """Take in what has changed in another table since both had these `worths`."""
    for slot in range(len(other) - 2):
        if other[slot]["worth"] != worths[slot]:
            target = find(table, other[slot]["key"], seed)
            if table[target]["key"] == other[slot]["key"] or table[target]["worth"] < other[slot]["worth"]:
                table[target] = other[slot]
