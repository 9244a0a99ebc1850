"""Lines of a delimited file, as text cells."""

import csv
from dataclasses import dataclass

import polars as pl

from zeekml.logs.damage import Damage, Problem
from zeekml.logs.lines import Block

SEPARATORS = "\t,;|"
_CELL_END = "\x1f"  # stands in for the separator once quotes are resolved


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    quoted: bool = False  # Zeek never quotes


def split_cells(
    chunk: pl.DataFrame, layout: Layout, columns: dict[str, int], name: str, damage: Damage, unset: str = "-"
) -> pl.DataFrame:
    """Return `line` and the wanted `columns`. A row of the wrong width is skipped as damage."""
    text, separator, width = chunk["text"], layout.separator, len(layout.names)
    if layout.quoted and text.str.contains('"', literal=True).any():
        text, separator = pl.Series([_CELL_END.join(unquoted(line, separator)) for line in text]), _CELL_END
    widths = text.str.count_matches(separator, literal=True) + 1
    whole = widths == width
    if not whole.all():
        whole |= (widths > width) & (
            text.str.strip_chars_end(separator + " ").str.count_matches(separator, literal=True) < width
        )
        faults = zip(chunk["line"].filter(~whole), widths.filter(~whole), strict=True)
        problems = (Problem(name, line, f"{found} columns instead of {width}") for line, found in faults)
        damage.skipped.add(len(whole) - int(whole.sum()), problems)
    if not whole.any():
        return chunk.clear()
    body = text.filter(whole).str.join("\n").item().encode()
    cells = _scan(body, separator, width, dict.fromkeys(range(width), unset), columns)
    return cells.with_columns(chunk["line"].filter(whole))


def split_clean_block(block: Block, layout: Layout, columns: dict[str, int], unset: str) -> pl.DataFrame | None:
    """Return the same cells without first cutting the block into lines, if it holds nothing but sound rows."""
    last = len(layout.names) - 1
    if (
        b"#" in block.data
        or (layout.quoted and b'"' in block.data)
        or block.count(layout.separator) != block.size * last
    ):
        return None
    try:
        # With the right number of separators in all, no row is too long unless another lacks its last cell.
        cells = _scan(
            block.data, layout.separator, last + 1, dict.fromkeys(range(last), unset), columns | {"line": last}
        )
    except pl.exceptions.PolarsError:
        return None
    if len(cells) != block.size or cells["line"].has_nulls():
        return None
    return cells.with_columns(line=pl.int_range(block.first, block.first + block.size, dtype=pl.UInt32))


def _scan(body: bytes, separator: str, width: int, nulls: dict[int, str], columns: dict[str, int]) -> pl.DataFrame:
    return pl.scan_csv(
        body, has_header=False, separator=separator, quote_char=None, truncate_ragged_lines=True, encoding="utf8-lossy",
        schema={str(index): pl.String for index in range(width)}, extra_columns="ignore",
        null_values={str(index): text for index, text in nulls.items()},
    ).select(pl.col(str(index)).alias(column) for column, index in columns.items()).collect()  # fmt: skip


def unquoted(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell of absurd length: the row is then reported for its number of columns
        return [""]
