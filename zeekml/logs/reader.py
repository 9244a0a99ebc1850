"""The one reader that every command shares. Whatever it is handed, it gives each connection once, in time order."""

import math
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.bundles import unpack
from zeekml.logs.columns import NAMES, Names
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.exclusions import Exclusion
from zeekml.logs.files import Stream, group_files, side_by_side
from zeekml.logs.flows import Flows, ends, join
from zeekml.logs.formats import check_tables, read_head
from zeekml.logs.frames import parse_frame
from zeekml.logs.order import DisorderError, Spool, break_ties, in_order
from zeekml.logs.repeats import CAUSES, Repeats
from zeekml.logs.small_files import start_times
from zeekml.logs.sources import Source, find_sources, other_log_of, others_beside
from zeekml.units import DAY, format_time


@dataclass
class Reading:
    """What one reading has met so far."""

    damage: Damage = field(default_factory=Damage)
    excluded: Counter[str] = field(default_factory=Counter)  # flows, by exclusion
    rows: int = 0
    given: int = 0

    def add(self, other: Reading) -> None:
        self.damage.add(other.damage)
        self.excluded.update(other.excluded)
        self.rows, self.given = self.rows + other.rows, self.given + other.given


class ConnLog:
    """Conn logs as batches of the flows that ended from `since` until `until`. Each iteration reads them afresh."""

    def __init__(self, sources: Sequence[Source], since: float, until: float, names: Names, unpacking: Damage) -> None:
        conn = [source for source in sources if not _gives_names(source)] or sources
        others = {each.path.resolve(): each for each in (*sources, *others_beside(conn)) if _gives_names(each)}
        self.others, sources = [] if conn is sources else list(others.values()), conn
        self.annotate: Callable[[Iterable[Flows], Damage], Iterable[Flows]] | None = None
        starts = start_times(sources, names) if len(sources) > 1 else [0.0]
        *earlier, last = sorted(zip(starts, sources, strict=True), key=lambda file: file[0])
        # A file that began and was last written well before `since` has no later flow, so an archive's past is spared.
        wanted = [(at, each) for at, each in earlier if at >= since - DAY or each.path.stat().st_mtime >= since - DAY]
        kept_starts, self._sources = zip(*wanted, last, strict=True)
        self.files, self.unpacking, self._done = (
            group_files(self._sources, kept_starts, names),
            unpacking,
            dict[int, int](),
        )
        self.streams: Callable[[Damage], Iterable[Stream]] | None = None  # in place of the files
        self._is_disordered, self._sorted = False, list[tuple[Spool, Damage]]()
        self.since, self.until, self.reading = since, until, Reading()
        self.exclusions: Sequence[Exclusion] = ()

    @property
    def damage(self) -> Damage:
        return self.reading.damage

    @property
    def paths(self) -> list[Path]:
        return [source.path for source in (*self._sources, *self.others)]

    @property
    def copies(self) -> list[str]:
        """The names of the sources that only this process can read."""
        return [source.name for source in self._sources if source.is_copy]

    @property
    def share_read(self) -> float:
        return sum(self._done.copy().values()) / max(sum(files.size for files in self.files), 1)

    def read_with[Result](self, work: Callable[[], Result]) -> Result:
        """Run the work of a first reading. If the rows turn out to need sorting, it is run again from the start."""
        try:
            return work()
        except DisorderError:
            self._is_disordered = True
        return work()

    def __iter__(self) -> Iterator[Flows]:
        yield from self.batches()
        self.check_not_empty()

    def batches(self) -> Iterator[Flows]:
        self.reading = reading = Reading(excluded=Counter({exclusion.text: 0 for exclusion in self.exclusions}))
        self.damage.add(Damage() if self.streams else self.unpacking)
        batches = _once_each(self._ordered(), [source.name for source in self._sources], self.damage)
        for flows in self.annotate(batches, self.damage) if self.annotate else batches:
            wanted = ends(flows) >= self.since if math.isfinite(self.since) else np.ones(len(flows), bool)
            for exclusion in self.exclusions:
                covered = wanted & exclusion.covers(flows)
                reading.excluded[exclusion.text] += int(covered.sum())
                wanted &= ~covered
            if count := np.count_nonzero(wanted):
                reading.given += int(count)
                yield flows if count == len(flows) else flows.compress(wanted)

    def check_not_empty(self) -> None:
        if not self.reading.given:
            raise ZeekmlError(self._why_empty())

    def close(self) -> None:
        for spool, _ in self._sorted:
            spool.close()

    def _streams(self, damage: Damage) -> Iterable[Stream]:
        self._done.clear()
        return (
            self.streams(damage)
            if self.streams
            else [(each.start, each.read(damage, self._done)) for each in self.files]
        )

    def _ordered(self) -> Iterator[Flows]:
        if not self._is_disordered:
            batches = ((self._in_period(flows), files) for flows, files in side_by_side(self._streams(self.damage)))
            yield from in_order(batch for batch in batches if len(batch[0]))
            return
        if not self._sorted:  # later readings need not parse the text again
            self._sorted = [(spool := Spool(ends), damage := Damage())]
            for flows in chain.from_iterable(stream for _, stream in self._streams(damage)):
                spool.add(self._in_period(flows))
        [(spool, damage)] = self._sorted
        self.damage.add(damage)
        for flows in spool:
            yield from break_ties(flows)

    def _in_period(self, flows: Flows) -> Flows:
        self.reading.rows += len(flows)
        if math.isinf(self.since) and math.isinf(self.until):
            return flows
        # `score` may yet ask for the flows that Zeek wrote just after the last run.
        wanted = ((times := ends(flows)) >= self.since - DAY * self._is_disordered) & (times < self.until)
        return flows if wanted.all() else flows.compress(wanted)

    def _why_empty(self) -> str:
        if any(self.reading.excluded.values()):
            return f"no flow is left without these: {', '.join(self.reading.excluded)}"
        if not self.reading.rows:
            return "\n".join(["no flows in any of these files", *self.damage.describe()])
        bounds = (("at or after --since", self.since), ("before --until", self.until))
        asked = " and ".join(f"{name} ({format_time(time)})" for name, time in bounds if math.isfinite(time))
        return f"none of the {self.reading.rows:,} flows ends {asked}; zeekml inspect gives the log's period"


class FrameLog:
    """A data frame as batches of flows."""

    def __init__(self, frame: pl.DataFrame, names: Names) -> None:
        self.damage, name = Damage(), "the data frame"
        flows = join(list(check_tables(parse_frame(frame.lazy(), name, names), name, self.damage, names)))
        batches = break_ties(flows.take(ends(flows).argsort(kind="stable")))
        self._batches = list(_once_each(batches, [name], self.damage))

    def read_with[Result](self, work: Callable[[], Result]) -> Result:
        return work()

    def __iter__(self) -> Iterator[Flows]:
        return iter(self._batches)


def _gives_names(source: Source) -> bool:
    """A conn log may have any name, such as simda-http.log."""
    return bool(other_log_of(source.name)[0]) and not re.search(rb"(?i)conn.?state", read_head(source.path, 4096))


def _once_each(batches: Iterable[Flows], names: Sequence[str], damage: Damage) -> Iterator[Flows]:
    repeats = Repeats()
    for flows in batches:
        causes = repeats.find(flows)
        if len(rows := np.flatnonzero(causes)):
            rows = rows[np.lexsort((flows["line"][rows], flows["file"][rows]))]
            problems = (Problem(names[flows["file"][at]], int(flows["line"][at]), CAUSES[causes[at]]) for at in rows)
            damage.repeated.add(len(rows), problems)
        if len(rows) < len(flows):
            yield flows.compress(causes == 0) if len(rows) else flows


@contextmanager
def open_log(
    arguments: Sequence[str], since: float = -math.inf, until: float = math.inf, names: Names = NAMES
) -> Iterator[ConnLog]:
    """Pipes are first copied to a temporary file, and so are the logs in bundles."""
    found, sources, damage = find_sources(arguments), list[Source](), Damage()
    with tempfile.TemporaryDirectory(prefix="zeekml-") as scratch:
        for number, given in enumerate(found):
            source = given
            if not given.path.is_file() and given.path.exists():
                source = replace(given, path=Path(scratch, str(number)), is_copy=True)
                with given.path.open("rb") as pipe, source.path.open("wb") as copy:
                    shutil.copyfileobj(pipe, copy)
            try:
                sources += unpack(source, Path(scratch), damage)
            except ZeekmlError as error:
                if len(found) == 1:
                    raise
                damage.files.add(1, [Problem(source.name, 0, str(error).removeprefix(f"{source.name}: "))])
        if not sources:
            raise ZeekmlError("\n".join(["no flows in any of these files", *damage.describe()]))
        with closing(ConnLog(sources, since, until, names, damage)) as log:
            yield log


def is_conn_log(path: Path) -> bool:
    return path.is_file() and start_times([Source(path, str(path))], NAMES)[0] < math.inf
