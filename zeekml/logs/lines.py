"""A text log as blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.damage import Damage

MAX_LINE_BYTES = 1_000_000
_PIECE_BYTES = 2**17
_BLOCK_BYTES = 6_000_000
_BLOCK_LINES = 100_000
_FIRST_BLOCK_LINES = 256  # few, since putting files in order reads only this block


class Block:
    def __init__(self, data: bytes, first: int, size: int | None = None) -> None:
        """Every line of `data` ends with a line feed. `first` is the first one's number, and `size` counts them."""
        self.data, self.first = data, first
        self.size = self.count("\n") if size is None else size

    def count(self, character: str) -> int:
        return _count(self.data, character)

    @cached_property
    def lines(self) -> pl.DataFrame:
        """`line` (its number) and `text`, without blank lines."""
        text = pl.Series("text", [self.data.decode(errors="replace")]).str.split("\n").explode()
        return text.to_frame().with_row_index("line", self.first).filter(pl.col("text").str.contains(r'[^\s,;|"]'))


def read_blocks(stream: io.BufferedIOBase, name: str, damage: Damage) -> Iterator[Block]:
    """The first block holds a line that is not blank."""
    parts, size, unfinished, first, line, started, ended = list[memoryview](), 0, b"", 1, 1, False, False
    while not ended:
        try:
            ended = not (piece := stream.read1(_PIECE_BYTES))
            text = unfinished + piece
        except Exception as error:  # each decompressor raises errors of its own
            damage.skipped.add_lines(name, [line], f"the file is cut short or corrupt here ({error})")
            text, ended = b"", True
        held = b"\r" * (text.endswith(b"\r") and not ended)  # its line feed may follow
        if b"\r" in text:
            text = text.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if len(text) > MAX_LINE_BYTES and text.find(b"\n", 0, MAX_LINE_BYTES + 1) < 0:
            raise ZeekmlError(
                f"{name}:{line}: the line is over the limit of {MAX_LINE_BYTES:,} bytes; a conn log has "
                "one short line for each flow"
            )
        text = (text.removeprefix(codecs.BOM_UTF8) if line == 1 else text) + b"\n" * (ended and bool(text))
        parts.append(memoryview(text)[: (cut := text.rfind(b"\n") + 1)])
        unfinished, size, line = text[cut:] + held, size + cut, line + _count(text, "\n")
        if ended or size >= _BLOCK_BYTES or line - first >= (_BLOCK_LINES if started else _FIRST_BLOCK_LINES):
            block = Block(b"".join(parts), first, line - first)
            parts, size, first = [], 0, line
            if started := started or len(block.lines) > 0:
                yield block


def _count(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))
