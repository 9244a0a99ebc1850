"""Reading dns, ssl, http and dhcp logs, as far as the flows have come."""

import heapq
import io
import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import pairwise

import numpy as np
import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.cells import SEPARATORS, Layout, split_cells, split_clean_block, unquoted
from zeekml.logs.columns import letters
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.files import Stream
from zeekml.logs.formats import decompressed, read_head
from zeekml.logs.frames import plain
from zeekml.logs.json_arrays import as_lines
from zeekml.logs.lines import Block, read_blocks
from zeekml.logs.sources import Source, open_file, other_log_of
from zeekml.names.facts import COLUMNS, REQUIRED, read_facts
from zeekml.tables import Table
from zeekml.units import DAY, HOUR, MINUTE

AHEAD = 10 * MINUTE  # rows are written when their answer comes, so they are only nearly in order
# How long before the first flow a fact may matter.
_MEMORY = {"dns": 6 * HOUR, "ssl": 6 * HOUR, "http": 6 * HOUR, "dhcp": 8 * DAY}
_PARQUET_ROWS = 50_000


class Parser:
    """Turns one file's lines into facts, following each header that it meets."""

    def __init__(self, log: str, name: str, damage: Damage) -> None:
        self._log, self._name, self._damage = log, name, damage
        self._layout: Layout | None = None

    def parse(self, block: Block) -> Iterator[Table]:
        if (cells := self._clean_cells(block)) is not None:
            yield read_facts(self._log, cells, self._name, self._damage)
            return
        lines = block.lines
        if not self._layout and lines["text"].head(1).str.contains(r"^\s*\{").any():
            yield read_facts(self._log, self._json_cells(lines), self._name, self._damage)
            return
        start, is_heading = 0, lines["text"].str.contains(r'(?i)^#|(^|[,;|\t])[ "]*ts[ "]*([,;|\t]|$)')
        for index in [*is_heading.arg_true(), len(lines)]:
            if index > start and (self._layout or index == len(lines)):  # what stands above a header is a title
                yield from self._rows(lines[start:index])
            if index < len(lines):
                self._follow(lines["text"][index])
            start = index + 1

    def _clean_cells(self, block: Block) -> pl.DataFrame | None:
        if not (self._layout and block.data) or self._layout.quoted:
            return None
        return split_clean_block(block, self._layout, choose_columns(self._log, self._layout.names, self._name), "-")

    def _follow(self, text: str) -> None:
        if text.startswith("#fields") and len(text) > 8:
            self._layout = Layout(text[7], text[8:].split(text[7]))
        elif not (text.startswith("#") or self._layout):
            separator = max(SEPARATORS, key=text.count)
            self._layout = Layout(separator, unquoted(text, separator), quoted=True)

    def _rows(self, lines: pl.DataFrame) -> Iterator[Table]:
        columns = choose_columns(self._log, self._layout.names if self._layout else (), self._name)
        assert self._layout
        if len(cells := split_cells(lines, self._layout, columns, self._name, self._damage)):
            yield read_facts(self._log, cells, self._name, self._damage)

    def _json_cells(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Patterns take a key with dots, with underscores or nested, and no record's shape can upset them."""

        def cell(column: str) -> pl.Expr:
            key = column.replace("id.", "(?:id[._])?")
            value = rf'"{key}"\s*:\s*("(?:[^"\\]|\\.)*"|\[[^\]]*|[-+\d.eE]+)'
            return pl.col("text").str.extract(value).str.strip_chars('["').alias(column)

        is_whole = lines["text"].str.contains(r"^\s*\{.*\}\s*$")
        self._damage.skipped.add_lines(self._name, lines["line"].filter(~is_whole).to_list(), "not a whole JSON record")
        return lines.filter(is_whole).select("line", *map(cell, COLUMNS[self._log]))


def choose_columns(log: str, names: Sequence[str], name: str) -> dict[str, int]:
    places = {letters(column): place for place, column in enumerate(names)}
    if missing := [column for column in REQUIRED[log] if letters(column) not in places]:
        raise ZeekmlError(f"{name}: it lacks the columns of Zeek's {log} log: {', '.join(missing)}")
    return {column: places[letters(column)] for column in COLUMNS[log] if letters(column) in places}


def choose_files(sources: Sequence[Source], since: float) -> list[tuple[float, Source]]:
    """Return those that may tell of flows from this time on, each with the time of its first rows."""
    # An archive's past is spared, unless the files' own times cannot be believed.
    recent = [each for each in sources if _changed(each) >= since - _MEMORY[other_log_of(each.name)[0]] - DAY]
    series, chosen = defaultdict[tuple[str, ...], list[tuple[float, Source]]](list), []
    for source in recent or sources:
        series[other_log_of(source.name)].append((_start(source), source))
    for (log, _), files in series.items():
        files.sort(key=lambda file: file[0])
        for (start, source), (end, _) in pairwise([*files, (math.inf, files[0][1])]):
            if end > since - _MEMORY[log] or end < start + MINUTE:  # the next may be a second logger's
                chosen.append((start, source))
    return chosen


class OtherLogs:
    """One reading of them all, in time order."""

    def __init__(self, streams: Iterable[Stream]) -> None:
        self._queue = sorted((start, place, stream) for place, (start, stream) in enumerate(streams))

    def until(self, time: float) -> Iterator[Table]:
        """Yield the facts that have not been given yet, up to this time and a little beyond."""
        while self._queue and self._queue[0][0] <= time + AHEAD:
            reached, place, stream = heapq.heappop(self._queue)
            if (facts := next(stream, None)) is not None:
                heapq.heappush(self._queue, (time_reached(facts, reached), place, stream))
                yield facts


def time_reached(facts: Table, otherwise: float) -> float:
    return float(np.median(facts["ts"][-100:])) if len(facts) else otherwise


def _changed(source: Source) -> float:
    return source.path.stat().st_mtime if source.path.exists() else math.inf


def _start(source: Source) -> float:
    """A file that cannot be read comes first, so that it is reported."""
    with closing(read_other_log(source, Damage())) as stream:
        first = next((facts["ts"][:15] for facts in stream if len(facts)), None)
    return -math.inf if first is None else float(np.median(first))


def read_other_log(source: Source, damage: Damage) -> Generator[Table]:
    log, _ = other_log_of(source.name)
    try:
        with open_file(source.path) as file:
            if file.peek(4).startswith(b"PAR1"):
                yield from _read_parquet(file, log, source.name, damage)
                return
            parser = Parser(log, source.name, damage)
            with decompressed(file) as stream:
                for block in read_blocks(as_lines(stream, read_head(source.path, 4096)), source.name, damage):
                    yield from parser.parse(block)
    except (ZeekmlError, OSError, pl.exceptions.PolarsError) as error:
        # Flows are still scored, by their addresses.
        cause = getattr(error, "strerror", None) or str(error).removeprefix(source.name).lstrip(": ").splitlines()[0]
        damage.files.add(1, [Problem(source.name, 0, cause)])


def _read_parquet(file: io.BufferedReader, log: str, name: str, damage: Damage) -> Iterator[Table]:
    table = pl.scan_parquet(file)
    schema = list(table.collect_schema().items())
    places = choose_columns(log, [column for column, _ in schema], name)
    cells = {zeek: plain(pl.col(schema[at][0]), schema[at][1]).cast(pl.String) for zeek, at in places.items()}
    for start in range(0, table.select(pl.len()).collect().item(), _PARQUET_ROWS):
        part = table.slice(start, _PARQUET_ROWS).select(**cells).collect().with_row_index("line", start + 1)
        yield read_facts(log, part, name, damage)
