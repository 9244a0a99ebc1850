"""The state that each run of `score` leaves, so that a log which follows on carries on from it.

Each run has a file of its own and names the run that it carried on from, so scoring a log again harms nothing.
"""

import hashlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, fields
from itertools import chain
from pathlib import Path

import numpy as np

from zeekml.engine import Engine
from zeekml.logs.flows import Flows, ends
from zeekml.logs.reader import ConnLog
from zeekml.logs.repeats import fingerprints
from zeekml.state_files import read_record, restore_tables, save_state
from zeekml.tables import Table, merge_changes
from zeekml.units import DAY, HOUR, MINUTE, counted, format_time

MAX_RUNS, MAX_BYTES = 1000, 10**9
_LONGEST_GAP = 7 * DAY
_OPENING = 100_000  # flows that tell whether a log follows on
_ROTATION = 10 * MINUTE  # by so much the ends of flows in consecutive files overlap, and cron may be late
_LONGEST_TIMEOUT = HOUR + _ROTATION  # Zeek writes an idle SSH session an hour after it ended
_LEAST_STEP = HOUR / 2  # after a smaller step back, most of an hour's log is still later than the last
_REMEMBERED = 2**20  # flows of the last day


@dataclass(frozen=True)
class _Run:
    name: str
    model: str  # its folder, which stands for the network
    first_flow: int
    sample: list[int]  # the lowest fingerprints of its first flows, which another log of the same traffic shares
    parent: str  # the run that it carried on from, if any
    last: float  # when its flows ended
    until: float  # what Zeek had written by then was there to be read
    remembers_from: float
    remembered: int  # how many flows it and the runs before it have scored
    seed: int


class Continuation:
    """One attempt at scoring a log. Iterate over it, give each batch to its `engine`, and then `save` it."""

    def __init__(
        self,
        log: ConnLog,
        read: Callable[[], Iterable[Flows]],
        new_engine: Callable[[int | None], Engine],
        folder: Path | None,
        model: Path,
    ) -> None:
        """Without a `folder`, it starts afresh and saves nothing."""
        self._folder, self._model, self._until = folder, str(model.resolve()), min(log.until, time.time())
        self._runs, self.remarks, self._repeated = _runs_in(folder), list[str](), 0
        self._recent = np.zeros(_REMEMBERED, [("fingerprint", "u8"), ("end", "f8")])
        batches, opening = iter(read()), list[Flows]()
        while sum(map(len, opening)) < _OPENING and (flows := next(batches, None)) is not None:
            opening.append(flows)
        self._first_flow, self._batches = int(fingerprints(opening[0][:1])[0]), chain(iter(opening), batches)
        times, prints = (np.concatenate(list(map(each, opening)))[:_OPENING] for each in (ends, fingerprints))
        self._sample = np.sort(prints)[:16].tolist()
        self._parent = parent = self._choose(times, set(self._sample))
        self.engine, self._count = new_engine(parent.seed if parent else None), parent.remembered if parent else 0
        if parent and folder:
            self._restore(folder / parent.name)
            self.remarks.append(
                f"Carried on from the log that ended at {format_time(parent.last)}, so incidents that it raised are "
                "only reminded of; --afresh scores a log by itself."
            )
            if parent.until >= log.since - _ROTATION and parent.remembers_from < log.since:
                # These ended in the last run's period, but Zeek had not yet written them.
                log.since = max(log.since - _LONGEST_TIMEOUT, parent.remembers_from)
                self._batches = chain(read())
        self._scored = np.sort(self._recent["fingerprint"][self._recent["end"] > 0])
        self._worths = {name: table["worth"].copy() for name, table in self._shared(self.engine).items()}

    def __iter__(self) -> Iterator[Flows]:
        for batch in self._batches:
            flows, prints = batch, fingerprints(batch)
            if self._parent and len(self._scored) and ends(batch).min() <= self._parent.last + HOUR:
                is_new = self._scored.take(self._scored.searchsorted(prints), mode="clip") != prints
                flows, prints = batch.compress(is_new), prints[is_new]
                self._repeated += len(batch) - len(flows)
            slots = (self._count + np.arange(len(flows))) % _REMEMBERED
            self._recent["fingerprint"][slots], self._recent["end"][slots] = prints, ends(flows)
            self._count += len(flows)
            if len(flows):
                yield flows
        if self._repeated:
            self.remarks.append(f"Passed over {counted(self._repeated, 'flow')} that had been scored with that log.")

    def save(self) -> None:
        parent, times = self._parent.name if self._parent else "", self._recent["end"][self._recent["end"] > 0]
        last = float(min(times.max(), np.quantile(times, 0.99) + HOUR))  # a wild time must not end the chain
        digest = hashlib.sha256(f"{self._model} {self._first_flow} {parent} {self._count}".encode()).hexdigest()
        if not self._folder or (name := f"{last:.0f}-{digest[:12]}.safetensors") in self._runs:
            return
        self._recent[self._recent["end"] < last - DAY] = 0
        oldest, seed = float(times[times >= last - DAY].min()), self.engine.seed
        self._runs[name] = run = _Run(
            name, self._model, self._first_flow, self._sample, parent, last, self._until, oldest, self._count, seed
        )
        tables, *others = self.engine.summary_tables()
        for shard in others:
            for key, worths in self._worths.items():
                merge_changes(tables[key], shard[key], worths, np.uint64(seed))
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tables |= self._common_tables()
        save_state(self._folder / name, tables, asdict(run) | self.engine.triage.to_save())
        _prune(self._folder, self._runs.values(), keep=(name, parent))

    def _choose(self, opening: np.ndarray, sample: set[int]) -> _Run | None:
        runs = [run for run in self._runs.values() if run.model == self._model]
        if same := next((run for run in runs if run.first_flow == self._first_flow), None):
            if same.parent and same.parent not in self._runs:
                self.remarks.append("The state from before this log is no longer kept, so it is scored by itself.")
            return self._runs.get(same.parent)
        # Most of the opening must be later than the run, or a log of the same hours would be taken for the next.
        middle = float(np.median(opening)) + _ROTATION * (len(opening) == _OPENING)
        earlier = [run for run in runs if opening[0] - _LONGEST_GAP < run.last < middle]
        # After a clock was set back, the next log of a series has the same hour as the last, and other flows.
        series = [
            run
            for run in runs
            if run.parent and middle <= run.last < middle + _LONGEST_TIMEOUT and opening[0] < run.last - _LEAST_STEP
        ]
        earlier += series if all(sample.isdisjoint(run.sample) for run in series) else []
        return max(earlier, key=lambda run: (run.last, run.remembered), default=None)

    def _restore(self, path: Path) -> None:
        first, *others = self.engine.summary_tables()
        restore_tables(path, first | self._common_tables())
        for tables in others:  # each shard takes all, and touches only its own hosts' entries
            restore_tables(path, tables)
        self.engine.triage.restore(read_record(path))

    def _common_tables(self) -> dict[str, Table]:
        return self.engine.triage.tables() | self.engine.triage.ledger.tables() | {"recent": self._recent}

    @staticmethod
    def _shared(engine: Engine) -> dict[str, Table]:
        """The tables that several shards must merge."""
        first, *others = engine.summary_tables()
        return {name: table for name, table in first.items() if others and table is not others[0][name]}


def _runs_in(folder: Path | None) -> dict[str, _Run]:
    records = [read_record(path) for path in sorted(folder.glob("*.safetensors"))] if folder else []
    return {each["name"]: _Run(*(each[field.name] for field in fields(_Run))) for each in records if each}


def _prune(folder: Path, runs: Iterable[_Run], keep: tuple[str, ...]) -> None:
    size = 0
    for place, run in enumerate(sorted(runs, key=lambda run: -math.inf if run.name in keep else -run.last)):
        if (path := folder / run.name).exists():
            size += path.stat().st_size
            if place > len(keep) and (place >= MAX_RUNS or size > MAX_BYTES):
                path.unlink(missing_ok=True)
