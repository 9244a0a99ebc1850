"""What training saw of each relation, service and host: tables that are frozen in the model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, prefetch_row

# `members` are the distinct callers of a shared key, or the distinct prefixes and services of a host's own.
SEEN = np.dtype([("flows", "f4"), ("hours", "f4"), ("members", "f4")])
_BUCKET_BITS = 18


class Baseline(NamedTuple):
    """`seen` and `usual` have a row for each key, and then a blank one for all that is unknown."""

    keys: NDArray[np.uint64]  # sorted
    buckets: NDArray[np.int32]  # where the keys with each value of the top bits start
    seen: NDArray[np.void]
    usual: NDArray[np.float32]  # [keys + 1, relation measures]


class HostBaseline(NamedTuple):
    """What each host does in an ordinary interval. The last row stands for hosts that training never saw."""

    hosts: NDArray[np.uint64]  # sorted
    usual: NDArray[np.float32]  # [hosts + 1, host measures]

    def of(self, hosts: NDArray[np.uint64]) -> NDArray[np.float32]:
        return self.usual.take(find_sorted(self.hosts, hosts), axis=0)


def make_baseline(keys: NDArray[np.uint64], seen: NDArray[np.floating], usual: NDArray[np.floating]) -> Baseline:
    """`keys` are sorted, and `seen` has a column for each field of SEEN."""
    sizes = np.bincount((keys >> np.uint64(64 - _BUCKET_BITS)).astype(np.int64), minlength=2**_BUCKET_BITS)
    buckets = np.cumulative_sum(sizes, dtype=np.int32, include_initial=True)
    seen, usual = (np.pad(values, [(0, 1), (0, 0)]).astype(np.float32, "C") for values in (seen, usual))
    return Baseline(keys.copy(), buckets, seen.view(SEEN).ravel(), usual)


def find_sorted(keys: NDArray[np.uint64], wanted: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Return each wanted key's index, or len(keys) if it is not there."""
    places = keys.searchsorted(wanted)
    return np.where(np.append(keys, np.uint64(0))[places] == wanted, places, len(keys))


@inline
def expect_row(baseline: Baseline, soon: np.uint64, later: np.uint64) -> None:
    """Start loading what will be needed of these keys. A bucket seldom has more than one."""
    prefetch_row(baseline.buckets, np.int64(later >> np.uint64(64 - _BUCKET_BITS)), 4)
    row = baseline.buckets[soon >> np.uint64(64 - _BUCKET_BITS)]
    prefetch_row(baseline.keys, row, 8)
    prefetch_row(baseline.seen, row, 8)
    prefetch_row(baseline.usual, row, baseline.usual.strides[0])


@inline
def look_up(keys: NDArray[np.uint64], buckets: NDArray[np.int32], key: np.uint64) -> int:
    """Return the key's row."""
    bucket = np.int64(key >> np.uint64(64 - _BUCKET_BITS))
    for index in range(buckets[bucket], buckets[bucket + 1]):
        if keys[index] == key:
            return index
    return len(keys)
