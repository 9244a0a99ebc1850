"""What the whole network did in training: a table frozen in the model."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.features.catalog import PEAKS
from zeekml.features.tables import Key

ENTRY = np.dtype([(name, "f4") for name in ("flows", *PEAKS)])


class Knowledge(NamedTuple):
    keys: NDArray[np.uint64]  # sorted
    entries: NDArray[np.void]  # one for each key, then a blank one for all that is unknown
    buckets: NDArray[np.int32]  # where the keys with each value of the top bits start


_BUCKET_BITS = 18


def index_knowledge(keys: NDArray[np.uint64], values: NDArray[np.float32]) -> Knowledge:
    """`keys` are sorted, and `values` has a column for each field of ENTRY."""
    entries = np.vstack([values, np.zeros(values.shape[1], np.float32)]).view(ENTRY).ravel()
    sizes = np.bincount((keys >> np.uint64(64 - _BUCKET_BITS)).astype(np.int64), minlength=2**_BUCKET_BITS)
    return Knowledge(keys, entries, np.cumulative_sum(sizes, dtype=np.int32, include_initial=True))


def knowledge_values(knowledge: Knowledge) -> NDArray[np.float32]:
    return knowledge.entries[:-1].view(np.float32).reshape(-1, 1 + len(PEAKS))


def no_knowledge() -> Knowledge:
    return index_knowledge(np.empty(0, np.uint64), np.empty((0, 1 + len(PEAKS)), np.float32))


@njit(cache=True)
def look_up(keys: NDArray[np.uint64], buckets: NDArray[np.int32], key: Key) -> int:
    """Return the index of the key's entry."""
    bucket = np.int64(key >> np.uint64(64 - _BUCKET_BITS))
    for index in range(buckets[bucket], buckets[bucket + 1]):
        if keys[index] == key:
            return index
    return len(keys)
