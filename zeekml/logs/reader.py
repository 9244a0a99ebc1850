"""The one reader that every command shares."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.errors import ZeekmlError
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.exclusions import Exclusion
from zeekml.logs.flows import Flows
from zeekml.logs.formats import judge_cells, read_flows
from zeekml.logs.frames import parse_frame
from zeekml.logs.order import Lateness, oldest_first
from zeekml.logs.repeats import Repeats
from zeekml.logs.sources import Source, find_sources
from zeekml.units import DAY, format_time


class ConnLog:
    """Conn logs as batches of flows, file after file in time order. Each iteration reads them afresh."""

    def __init__(self, sources: Sequence[Source], since: float = -math.inf, until: float = math.inf) -> None:
        self._starts = {source: _start_time(source) if len(sources) > 1 else 0.0 for source in sources}
        *earlier, last = sorted(sources, key=self._starts.__getitem__)
        # A file that began and was last written well before `since` has no later flow, so an archive's past is spared.
        wanted = (
            each for each in earlier if self._starts[each] >= since - DAY or each.path.stat().st_mtime >= since - DAY
        )
        self._sources = [*wanted, last]
        self._since, self._until = since, until
        self.exclusions: Sequence[Exclusion] = ()
        self.damage, self.excluded = Damage(), dict[str, int]()  # of the latest reading
        self.share_read = 0.0

    @property
    def paths(self) -> list[Path]:
        return [source.path for source in self._sources]

    def __iter__(self) -> Iterator[Flows]:
        self.damage, self.excluded = Damage(), {exclusion.text: 0 for exclusion in self.exclusions}
        read, useful, repeats = 0, set(), Repeats()
        for index, source in enumerate(self._sources):
            repeats.begin_file(
                any(self._starts[later] == self._starts[source] for later in self._sources[index + 1 : index + 2])
            )
            for flows in self._read(index, source, repeats):
                read += len(flows)
                wanted = (flows["ts"] >= self._since) & (flows["ts"] < self._until)
                for exclusion in self.exclusions:
                    covered = wanted & exclusion.covers(flows)
                    self.excluded[exclusion.text] += int(covered.sum())
                    wanted &= ~covered
                if not wanted.all():
                    flows = flows[wanted]
                if len(flows):
                    useful.add(source)
                    yield flows
        if not read:
            raise ZeekmlError("\n".join(["no flows in any of these files", *self.damage.describe()]))
        if not useful and any(self.excluded.values()):
            raise ZeekmlError(f"no flow is left without these: {', '.join(self.excluded)}")
        if not useful:
            bounds = (("at or after --since", self._since), ("before --until", self._until))
            asked = " and ".join(f"{name} ({format_time(time)})" for name, time in bounds if math.isfinite(time))
            raise ZeekmlError(f"none of the {read:,} flows starts {asked}; zeekml inspect gives the log's period")
        self._sources = [source for source in self._sources if source in useful]  # spares later readings

    def _read(self, index: int, source: Source, repeats: Repeats) -> Iterator[Flows]:
        damage, lateness = Damage(), Lateness()
        try:
            with source.path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                for flows, lines in oldest_first(read_flows(file, source.name, damage, ahead=True)):
                    with suppress(ValueError):  # the parser may have closed it
                        self.share_read = (index + (size and file.tell() / size)) / len(self._sources)
                    yield _screen(flows, lines, source.name, repeats, lateness, damage)
        except (ZeekmlError, OSError) as error:
            # One bad file must not cost the user an archive.
            if len(self._sources) == 1:
                raise
            cause = error.strerror if isinstance(error, OSError) else str(error).removeprefix(source.name).lstrip(": ")
            damage.files.add(1, [Problem(source.name, 0, f"{cause}")])
        self.damage.add(damage)


class FrameLog:
    """A data frame as batches of flows. Each iteration reads it afresh."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame, self.damage = frame, Damage()

    def __iter__(self) -> Iterator[Flows]:
        self.damage, name, repeats, lateness = Damage(), "the data frame", Repeats(), Lateness()
        for flows, lines in oldest_first(judge_cells(parse_frame(self._frame.lazy(), name), name, self.damage)):
            if len(flows := _screen(flows, lines, name, repeats, lateness, self.damage)):
                yield flows


def _screen(
    flows: Flows, lines: NDArray[np.uint32], name: str, repeats: Repeats, lateness: Lateness, damage: Damage
) -> Flows:
    repeated = repeats.find(flows)
    damage.repeated.add_lines(name, lines[repeated].tolist(), "a copy of an earlier row")
    late = lines[lateness.find(flows) & ~repeated].tolist()
    damage.late.add_lines(
        name, late, "hours older than the rows above it; put the log in Zeek's order, by ts + duration"
    )
    return flows[~repeated] if repeated.any() else flows


@contextmanager
def open_log(
    arguments: Sequence[str], since: float = -math.inf, until: float = math.inf, *, reread: bool = False
) -> Iterator[ConnLog]:
    """With `reread`, or several files to put in order, pipes are first copied to a temporary file."""
    sources = find_sources(arguments)
    with tempfile.TemporaryDirectory(prefix="zeekml-") as scratch:
        for index, source in enumerate(sources):
            if (reread or len(sources) > 1) and not source.path.is_file() and source.path.exists():
                sources[index] = replace(source, path=Path(scratch, str(index)))
                with source.path.open("rb") as pipe, sources[index].path.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
        yield ConnLog(sources, since, until)


def is_conn_log(path: Path) -> bool:
    return path.is_file() and _start_time(Source(path, str(path))) < math.inf


def _start_time(source: Source) -> float:
    """Names cannot be trusted for order, and rows are written as connections end: take the first rows' ends."""
    try:
        with source.path.open("rb") as file:
            flows = next(read_flows(file, source.name, Damage()))[0][:15]
    except (ZeekmlError, OSError):
        return math.inf  # reported when its turn comes
    return float(np.median(flows["ts"] + flows["duration"]))
