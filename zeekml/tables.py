"""Hash tables of fixed size, for state that must not grow with the traffic."""

import math
import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop, prefetch_row

Table = NDArray[np.void]
Record = Any  # one row of a structured array, inside compiled code
Key = Any  # an unsigned 64-bit hash

_WAYS = 4
AHEAD = 8  # rows by which a loop asks for an entry before it needs it
_SMALL_ENTRY = 64  # bytes; a bucket of these is loaded whole
_SCRATCH, _BLANK = -2, -1
_SECRET = np.uint64(secrets.randbits(64))  # so that no log can be made to collide


def new_table(slots: int, fields: list[tuple[Any, ...]]) -> Table:
    """`slots` is a power of two. When a bucket is full, its entry with the lowest `worth` gives way."""
    return np.zeros(slots + 2, np.dtype([("key", "u8"), ("worth", "f8"), *fields], align=True))


@inline
def mix(key: Key, value: Key) -> Key:
    """Fold a value into a key, with SplitMix64's finaliser. Stored models hold these keys, so it cannot change."""
    x = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(value) + np.uint64(1)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inline
def _bucket(table: Table, key: Key, seed: Key) -> Key:
    return np.int64(mix(seed, key) & np.uint64(len(table) - 2 - _WAYS))


@inline
def expect(table: Table, soon: Key, later: Key, seed: Key) -> None:
    """Waiting for memory takes longer than any arithmetic, so load one key's entry and a later one's bucket."""
    first = _bucket(table, later, seed)
    if table.itemsize <= _SMALL_ENTRY:
        prefetch_row(table, first, _WAYS * table.itemsize)
        return
    for slot in range(first, first + _WAYS):
        prefetch_row(table, slot, 8)
    prefetch_row(table, find(table, soon, seed), table.itemsize)


@inline
def find(table: Table, key: Key, seed: Key) -> int:
    """Return the slot that holds the key, or else the one that it would take."""
    weakest = first = _bucket(table, key, seed)
    for slot in range(first, first + _WAYS):
        if table[slot]["key"] == key:
            return slot
        if table[slot]["worth"] < table[weakest]["worth"]:
            weakest = np.int64(slot)
    return int(weakest)


@inline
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


@loop
def merge_changes(table: Table, other: Table, worths: NDArray[np.float64], seed: Key) -> None:
    """Take in what has changed in another table since both had these `worths`."""
    for slot in range(len(other) - 2):
        if other[slot]["worth"] != worths[slot]:
            target = find(table, other[slot]["key"], seed)
            if table[target]["key"] == other[slot]["key"] or table[target]["worth"] < other[slot]["worth"]:
                table[target] = other[slot]


@loop
def distinct(keys: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the first row of each key, and each row's place among those. Unlike np.unique, it does not sort."""
    size, count = 2 * len(keys) + 1, 0
    slots, firsts, places = np.zeros(size, np.int32), np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        slot = np.int64((mix(_SECRET, keys[row]) >> np.uint64(32)) * np.uint64(size) >> np.uint64(32))
        while slots[slot] and keys[firsts[slots[slot] - 1]] != keys[row]:
            slot = np.int64(slot + 1 if slot + 1 < size else 0)
        if not slots[slot]:
            firsts[count], count = row, count + 1
            slots[slot] = count
        places[row] = slots[slot] - 1
    return firsts[:count], places


@loop
def weigh(words: NDArray[np.unsignedinteger], weights: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return a hash of each row's first words, given an odd random weight for each."""
    sums = np.empty(len(words), np.uint64)
    for row in range(len(words)):
        sums[row] = weigh_row(words, row, weights)
    return sums


@inline
def weigh_row(words: NDArray[np.unsignedinteger], row: int, weights: NDArray[np.uint64]) -> Key:
    total = np.uint64(0)
    for place in range(len(weights)):
        total += np.uint64(words[row, place]) * weights[place]
    return total


def hash_weights(count: int, seed: int) -> NDArray[np.uint64]:
    return np.random.default_rng(seed).integers(2**63, size=count, dtype=np.uint64) * np.uint64(2) + np.uint64(1)


def hash_rows(rows: NDArray[np.float32]) -> NDArray[np.uint64]:
    # A round number has only high bits, and as one word it would lose most of a product off the top.
    halves = rows.reshape(len(rows), math.prod(rows.shape[1:])).view(np.uint16)
    return weigh(halves, hash_weights(halves.shape[1], seed=0))
