"""A text log as blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.damage import Damage

MAX_LINE_CHARACTERS = 1_000_000
_PIECE_BYTES = 2**17
_BLOCK_BYTES = 6_000_000
_BLOCK_LINES = 100_000
_FIRST_BLOCK_LINES = 256  # few, since putting files in order reads only this block


@dataclass(frozen=True)
class Block:
    data: bytes  # valid UTF-8, in which every line ends with a line feed
    first: int  # the number of its first line

    def count(self, character: str) -> int:
        return int(np.count_nonzero(np.frombuffer(self.data, np.uint8) == ord(character)))

    @cached_property
    def size(self) -> int:
        return self.count("\n")

    @cached_property
    def lines(self) -> pl.DataFrame:
        """`line` (its number) and `text`, without blank lines."""
        text = pl.Series("text", [self.data.decode()]).str.split("\n").explode()
        return text.to_frame().with_row_index("line", self.first).filter(pl.col("text").str.contains(r'[^\s,;|"]'))


def read_blocks(stream: io.BufferedIOBase, name: str, damage: Damage) -> Iterator[Block]:
    """The first block holds a line that is not blank."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True)
    parts, unfinished, first, line, started, ended = list[bytes](), "", 1, 1, False, False
    while not ended:
        try:
            ended = not (piece := stream.read1(_PIECE_BYTES))
            text = unfinished + decoder.decode(piece, ended)
        except Exception as error:  # each decompressor raises errors of its own
            damage.skipped.add_lines(name, [line], f"the file is cut short or corrupt here ({error})")
            text, ended = "", True
        if len(text) > MAX_LINE_CHARACTERS and text.find("\n", 0, MAX_LINE_CHARACTERS + 1) < 0:
            raise ZeekmlError(
                f"{name}:{line}: the line is over the limit of {MAX_LINE_CHARACTERS:,} characters; a conn log has "
                "one short line for each flow"
            )
        text += "\n" * (ended and bool(text))
        cut = text.rfind("\n") + 1
        parts.append(text[:cut].encode())
        unfinished, line = text[cut:], line + Block(parts[-1], line).size
        full = sum(map(len, parts)) >= _BLOCK_BYTES or line - first >= (_BLOCK_LINES if started else _FIRST_BLOCK_LINES)
        if ended or full:
            block, parts, first = Block(b"".join(parts), first), [], line
            if started := started or len(block.lines) > 0:
                yield block
