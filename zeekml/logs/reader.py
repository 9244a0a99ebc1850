"""The one reader that every command shares."""

import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.errors import ZeekmlError
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.flows import FLOW, Flows
from zeekml.logs.formats import read_flows
from zeekml.logs.sources import Source, find_sources

REPEAT_WINDOW = 50_000  # rows within which a copy is recognised
_FINGERPRINT_WEIGHTS = np.random.default_rng(0).integers(2**63, size=FLOW.itemsize // 4, dtype=np.uint64) * 2 + 1


class ConnLog:
    """Conn logs as batches of flows, file after file in time order. Each iteration reads them afresh."""

    def __init__(self, sources: Sequence[Source], since: float = -math.inf, until: float = math.inf) -> None:
        self._sources = sorted(sources, key=_start_time) if len(sources) > 1 else sources
        self._since, self._until = since, until
        self.damage = Damage()  # of the latest reading
        self.share_read = 0.0

    @property
    def paths(self) -> list[Path]:
        return [source.path for source in self._sources]

    def __iter__(self) -> Iterator[Flows]:
        self.damage = Damage()
        self._recent = np.empty(0, np.uint64)
        read, useful = 0, set()
        for index, source in enumerate(self._sources):
            for flows in self._read(index, source):
                read += len(flows)
                if not (wanted := (flows["ts"] >= self._since) & (flows["ts"] < self._until)).all():
                    flows = flows[wanted]
                if len(flows):
                    useful.add(source)
                    yield flows
        if not read:
            raise ZeekmlError("\n".join(["no flows in any of these files", *self.damage.describe()]))
        if not useful:
            raise ZeekmlError(f"none of the {read:,} flows is in the period that --since and --until choose")
        self._sources = [source for source in self._sources if source in useful]  # spares later readings

    def _read(self, index: int, source: Source) -> Iterator[Flows]:
        damage = Damage()
        try:
            with source.path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                for flows, lines in read_flows(file, source.name, damage):
                    self.share_read = (index + (file.tell() / size if size and not file.closed else 0)) / len(
                        self._sources
                    )
                    repeated = self._repeats(flows)
                    damage.repeated.add_lines(source.name, lines[repeated].tolist(), "a copy of an earlier row")
                    yield flows[~repeated] if repeated.any() else flows
        except (ZeekmlError, OSError) as error:
            # One bad file must not cost the user an archive.
            if len(self._sources) == 1:
                raise
            cause = error.strerror if isinstance(error, OSError) else str(error).removeprefix(source.name).lstrip(": ")
            damage.files.add(1, [Problem(source.name, 0, f"{cause}")])
        self.damage.add(damage)

    def _repeats(self, flows: Flows) -> NDArray[np.bool_]:
        words = flows.view(np.uint32).reshape(len(flows), -1)
        prints = np.concatenate([self._recent, np.einsum("ij,j->i", words, _FINGERPRINT_WEIGHTS)])
        self._recent = prints[-REPEAT_WINDOW:]
        repeated = ~pl.Series(prints).is_first_distinct().to_numpy()[-len(flows) :]
        # Without a uid, equal rows may be separate connections.
        return repeated & (flows["uid"] != b"") if repeated.any() else repeated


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


def _start_time(source: Source) -> float:
    """Names cannot be trusted for order, and rows are written as connections end: take the first rows' ends."""
    try:
        with source.path.open("rb") as file:
            flows = next(read_flows(file, source.name, Damage()))[0][:15]
    except (ZeekmlError, OSError):
        return math.inf  # reported when its turn comes
    return float(np.median(flows["ts"] + flows["duration"]))
