"""Putting flows in the order in which they ended, in memory that does not grow with the log."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zeekml.errors import ZeekmlError
from zeekml.logs.flows import Flows, ends, join
from zeekml.logs.repeats import fingerprints
from zeekml.units import HOUR

Records = NDArray[np.void]
KeyOf = Callable[[Records], NDArray[Any]]

# Zeek writes a row when the connection closes or times out, so its own logs are only nearly in order.
HELD = 200_000  # rows that wait for earlier ones
_MOST_LATE = 3 * HOUR  # its longest timeout is an hour
BATCH = 50_000
RUN, _BLOCK = 300_000, 512  # rows that are sorted at once on disk, and read back at once
_PLACE = np.dtype([("key", "f8"), ("offset", "i8"), ("size", "i8")])  # of a block


class DisorderError(ZeekmlError):
    """Rows came too late to be put in their place."""


def in_order(batches: Iterable[tuple[Flows, int]]) -> Iterator[Flows]:
    """Each batch comes with the number of files that are open, each of which may be a batch ahead of the others."""
    waiting, released = _Waiting(ends), -math.inf
    for flows, files in batches:
        # On a busy link more than HELD rows end within a timeout. Those that it delayed go on as they do live.
        late = released - waiting.add(flows)
        if late.max() > _MOST_LATE or np.count_nonzero(late > 0) > max(len(flows), BATCH // 10) / 2:
            raise DisorderError("the log changed while it was being read; use a copy of it")
        if (spare := len(waiting) - HELD - (files - 1) * BATCH) >= BATCH // 2:
            released = max(released, waiting.key_at(spare))
            yield from break_ties(waiting.take_below(released))
    yield from break_ties(waiting.take_below(math.inf))


def break_ties(flows: Flows) -> Iterator[Flows]:
    """Flows that ended together are ordered by their content, and copies by their place. Yield them in batches."""
    tied = np.diff(times := ends(flows)) == 0
    if len(rows := np.flatnonzero(np.append(tied, False) | np.append(False, tied)) if tied.any() else ()):
        ties = flows.take(rows)
        flows[rows] = ties.take(np.lexsort((ties["line"], ties["file"], fingerprints(ties), times[rows])))
    for start in range(0, len(flows), 2 * BATCH):
        yield flows[start : start + 2 * BATCH]


class Spool:
    """Sorts records of any number. Those that do not fit in one run wait in a temporary file."""

    def __init__(self, key_of: KeyOf) -> None:
        self._key_of, self._waiting = key_of, _Waiting(key_of)
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._blocks: list[NDArray[np.void]] = []
        self._dtype: np.dtype[Any] = np.dtype(np.void)

    def add(self, records: Records) -> None:
        self._waiting.add(records)
        self._dtype = records.dtype
        if len(self._waiting) >= RUN:
            self._write_run()

    def __iter__(self) -> Iterator[Records]:
        if not self._blocks:
            if len(self._waiting):
                self._waiting.add(whole := self._waiting.take_below(math.inf))
                yield whole
            return
        self._write_run()
        # Blocks are read in the order of their first keys, so all that is below the next one's has been seen.
        blocks, waiting = np.sort(np.concatenate(self._blocks), order="key"), _Waiting(self._key_of)
        for start in range(0, len(blocks), step := max(BATCH // _BLOCK, 1)):
            data = b"".join(self._read(offset, size) for _, offset, size in blocks[start : start + step].tolist())
            waiting.add(np.frombuffer(data, self._dtype))
            bound = blocks["key"][start + step] if start + step < len(blocks) else math.inf
            if len(records := waiting.take_below(bound)):
                yield records

    def close(self) -> None:
        self._file.close()

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _write_run(self) -> None:
        if not len(self._waiting):
            return
        run = self._waiting.take_below(math.inf)
        starts = np.arange(0, len(run), _BLOCK)
        places = self._file.tell() + starts * run.itemsize, np.diff(starts, append=len(run)) * run.itemsize
        self._blocks.append(np.rec.fromarrays([self._key_of(run)[starts], *places], dtype=_PLACE))
        try:
            run.tofile(self._file)
        except OSError:
            raise ZeekmlError(
                f"there is no room in {tempfile.gettempdir()} to sort the rows; set TMPDIR to a larger folder"
            ) from None


class _Waiting:
    """Records that are given out in the order of their keys."""

    def __init__(self, key_of: KeyOf) -> None:
        self._key_of, self._parts = key_of, list[tuple[Records, NDArray[Any]]]()

    def __len__(self) -> int:
        return sum(len(keys) for _, keys in self._parts)

    def add(self, records: Records) -> NDArray[Any]:
        """Return their keys."""
        self._parts.append((records, keys := self._key_of(records)))
        return keys

    def key_at(self, rank: int) -> float:
        return float(np.partition(np.concatenate([keys for _, keys in self._parts]), rank)[rank])

    def take_below(self, bound: float) -> Records:
        """Equal keys stay together, unless they alone are more than can be held."""
        if not any((keys < bound).any() for _, keys in self._parts) and len(self) > 4 * HELD:
            bound = math.nextafter(bound, math.inf)
        taken, kept = list[tuple[Records, NDArray[Any]]](), list[tuple[Records, NDArray[Any]]]()
        rests = []
        for records, keys in self._parts:
            if (below := keys < bound).all():
                taken.append((records, keys))
            elif not below.any():
                kept.append((records, keys))
            else:
                taken.append((records.compress(below), keys[below]))
                rests.append(records.compress(~below))
        if not taken:
            return self._parts[0][0][:0] if self._parts else join([])
        self._parts = kept
        if rests:
            self.add(rests[0] if len(rests) == 1 else join(rests))
        return _merged(taken)


def _merged(parts: list[tuple[Records, NDArray[Any]]]) -> Records:
    """Each record is copied once, straight to its place."""
    order = np.concatenate([keys for _, keys in parts]).argsort(kind="stable")
    whole, places, start = np.empty(len(order), parts[0][0].dtype), np.empty_like(order), 0
    places[order] = np.arange(len(order))
    for records, _ in parts:
        whole.put(places[start : (start := start + len(records))], records)
    return whole
