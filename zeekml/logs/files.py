"""Reading several files side by side, so that those which cover the same hours are merged."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, groupby

import numpy as np

from zeekml.errors import ZeekmlError
from zeekml.logs.columns import Names
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.flows import Flows, ends
from zeekml.logs.formats import read_flows
from zeekml.logs.order import DisorderError, Records
from zeekml.logs.small_files import SMALL, read_small_files
from zeekml.logs.sources import Source, open_file

_MOST_OPEN = 8  # each takes about 60 MB; the rows of more are sorted on disk
_MOST_TOGETHER = 200

Stream = tuple[float, Iterator[Records]]  # when its records start, and their batches


@dataclass(frozen=True)
class Files:
    """One file, or small ones that are read together. Each is under the number that its flows get as their `file`."""

    sources: dict[int, Source]
    start: float
    size: int
    names: Names
    are_small: bool = False
    is_alone: bool = False  # the log has no other

    def read(self, damage: Damage, done: dict[int, int]) -> Iterator[Flows]:
        """`done` gets the bytes that have been read of each file."""
        for found in read_small_files(self.sources, self.names) if self.are_small else self.sources:
            if isinstance(found, int):
                yield from self._read(found, damage, done)
            else:
                done |= dict.fromkeys(np.unique(found["file"]).tolist(), self.size // len(self.sources))
                yield found

    def _read(self, number: int, all_damage: Damage, done: dict[int, int]) -> Iterator[Flows]:
        source, damage = self.sources[number], Damage()
        try:
            with open_file(source.path) as file:
                for flows in read_flows(file, source.name, damage, self.names, ahead=True):
                    flows["file"], done[number] = number, file.tell()
                    yield flows
        except (ZeekmlError, OSError) as error:
            # One bad file must not cost the user an archive.
            if self.is_alone:
                raise
            cause = getattr(error, "strerror", None) or str(error).removeprefix(source.name).lstrip(": ")
            damage.files.add(1, [Problem(source.name, 0, f"{cause}")])
        all_damage.add(damage)


def group_files(sources: Sequence[Source], starts: Sequence[float], names: Names) -> list[Files]:
    """The sources are in the order of their `starts`."""
    sizes, is_alone = list(map(_size, sources)), len(sources) == 1

    def is_small(file: int) -> bool:
        return sizes[file] <= SMALL and starts[file] < math.inf and not is_alone

    return [
        Files(
            {file: sources[file] for file in group},
            starts[group[0]],
            sum(sizes[file] for file in group),
            names,
            small,
            is_alone,
        )
        for small, files in groupby(range(len(sources)), is_small)
        for group in batched(files, _MOST_TOGETHER if small else 1, strict=False)
    ]


def side_by_side(streams: Iterable[Stream]) -> Iterator[tuple[Flows, int]]:
    """Always read on in the file that is furthest behind. Yield each batch with the number of open files."""
    queue, opened = [(start, place, False, stream) for place, (start, stream) in enumerate(streams)], 0
    while queue:
        _, place, is_open, stream = heapq.heappop(queue)
        if (flows := next(stream, None)) is None:
            opened -= is_open
            continue
        if (opened := opened + (not is_open)) > _MOST_OPEN:
            raise DisorderError("too many of these files cover the same hours")
        yield flows, opened
        heapq.heappush(queue, (float(np.median(ends(flows[-100:]))), place, True, stream))


def _size(source: Source) -> int:
    try:
        return source.path.stat().st_size
    except OSError:
        return 0
