"""A text log as chunks of numbered lines."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO

import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.damage import Damage

MAX_LINE_CHARACTERS = 1_000_000
_CHUNK_CHARACTERS = 4_000_000
_CHUNK_LINES = 50_000
_FIRST_CHUNK_LINES = 256  # small, since putting files in order reads only this chunk


def read_lines(stream: IO[bytes], name: str, damage: Damage) -> Iterator[pl.DataFrame]:
    """Yield frames of `line` (its number) and `text`, without blank lines."""
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
    lines = iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), "")
    first, wanted, ended = 1, _FIRST_CHUNK_LINES, False
    while not ended:
        chunk: list[str] = []
        size = 0
        try:
            while not ended and size < _CHUNK_CHARACTERS and len(chunk) < wanted:
                before = len(chunk)
                chunk.extend(islice(lines, 64))
                size += sum(map(len, chunk[before:]))
                ended = len(chunk) == before
        except Exception as error:  # each decompressor raises errors of its own
            damage.skipped.add_lines(name, [first + len(chunk)], f"the file is cut short or corrupt here ({error})")
            ended = True
        frame = pl.DataFrame({"text": chunk}, {"text": pl.String}).with_row_index("line", first)
        frame = frame.with_columns(pl.col("text").str.strip_suffix("\n"))
        for line, content in frame.filter(pl.col("text").str.len_bytes() > MAX_LINE_CHARACTERS).iter_rows():
            if len(content) > MAX_LINE_CHARACTERS:
                raise ZeekmlError(
                    f"{name}:{line}: the line is over the limit of {MAX_LINE_CHARACTERS:,} characters; "
                    "a conn log has one short line for each flow"
                    + ("; convert a JSON array with: jq -c '.[]'" * (content[0] == "["))
                )
        if len(frame := frame.filter(pl.col("text").str.contains(r'[^\s,;|"]'))):
            yield frame
        first, wanted = first + len(chunk), _CHUNK_LINES
