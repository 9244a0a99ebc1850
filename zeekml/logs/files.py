"""Reading several files side by side, so that those which cover the same hours are merged."""

import heapq
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np

from zeekml.errors import ZeekmlError
from zeekml.logs.columns import Names
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.flows import Flows, ends
from zeekml.logs.formats import read_flows
from zeekml.logs.order import DisorderError
from zeekml.logs.small_files import SMALL, read_small_files
from zeekml.logs.sources import Source

_MOST_OPEN = 8  # each takes about 60 MB; the rows of more are sorted on disk


class Files:
    """One reading. The sources are in the order of their `starts`, and each flow's `file` is a place among them."""

    def __init__(self, sources: Sequence[Source], starts: Sequence[float], names: Names, damage: Damage) -> None:
        self._sources, self._starts, self._names, self._damage = sources, starts, names, damage
        self._done, self._sizes = np.zeros(len(sources)), [_size(source) for source in sources]

    @property
    def share_read(self) -> float:
        return float(self._done.sum() / max(sum(self._sizes), 1))

    def one_by_one(self) -> Iterator[Flows]:
        for _, stream in self._streams():
            yield from stream

    def side_by_side(self) -> Iterator[tuple[Flows, int]]:
        """Always read on in the file that is furthest behind. Yield each batch with the number of open files."""
        queue = [(start, place, False, stream) for place, (start, stream) in enumerate(self._streams())]
        opened = 0
        while queue:
            _, place, is_open, stream = heapq.heappop(queue)
            if (flows := next(stream, None)) is None:
                opened -= is_open
                continue
            if (opened := opened + (not is_open)) > _MOST_OPEN:
                raise DisorderError("too many of these files cover the same hours")
            yield flows, opened
            heapq.heappush(queue, (float(np.median(ends(flows[-100:]))), place, True, stream))

    def _streams(self) -> Iterator[tuple[float, Iterator[Flows]]]:
        def is_small(file: int) -> bool:
            return self._sizes[file] <= SMALL and self._starts[file] < math.inf and len(self._sources) > 1

        for small, group in groupby(range(len(self._sources)), is_small):
            files = list(group)
            if small:
                yield self._starts[files[0]], self._read_small(files)
            else:
                yield from ((self._starts[file], self._read(file)) for file in files)

    def _read_small(self, files: list[int]) -> Iterator[Flows]:
        for found in read_small_files({file: self._sources[file] for file in files}, self._names):
            if isinstance(found, int):
                yield from self._read(found)
            else:
                read = np.unique(found["file"])
                self._done[read] = np.take(self._sizes, read)
                yield found

    def _read(self, number: int) -> Iterator[Flows]:
        source, damage = self._sources[number], Damage()
        try:
            with source.path.open("rb") as file:
                for flows in read_flows(file, source.name, damage, self._names, ahead=True):
                    with suppress(ValueError):  # the parser may have closed it
                        self._done[number] = file.tell()
                    flows["file"] = number
                    yield flows
        except (ZeekmlError, OSError) as error:
            # One bad file must not cost the user an archive.
            if len(self._sources) == 1:
                raise
            cause = error.strerror if isinstance(error, OSError) else str(error).removeprefix(source.name).lstrip(": ")
            damage.files.add(1, [Problem(source.name, 0, f"{cause}")])
        self._damage.add(damage)


def _size(source: Source) -> int:
    try:
        return os.stat(source.path).st_size  # noqa: PTH116
    except OSError:
        return 0
