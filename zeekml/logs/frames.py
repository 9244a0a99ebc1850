"""Conn logs that are tables already: Parquet files and data frames."""

from collections.abc import Iterator
from typing import IO

import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.columns import Names

_CHUNK_ROWS = 50_000


def parse_parquet(file: IO[bytes], name: str, names: Names) -> Iterator[pl.DataFrame]:
    try:
        yield from parse_frame(pl.scan_parquet(file), name, names)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ZeekmlError(f"{name}: the Parquet file is cut short or corrupt ({str(error).splitlines()[0]})") from None


def parse_frame(table: pl.LazyFrame, name: str, names: Names) -> Iterator[pl.DataFrame]:
    """Yield cells of text or numbers under Zeek's column names, so that one piece of code checks every form."""
    schema = table.collect_schema()
    if missing := names.missing(schema):
        raise ZeekmlError(f"{name}: not a conn log, or not a whole one: it lacks {', '.join(missing)}")
    columns = list(schema.items())
    cells = {zeek: plain(pl.col(columns[at][0]), columns[at][1]) for zeek, at in names.choose(tuple(schema)).items()}
    if "ts" in cells:
        cells["ts"] = cells["ts"].cast(pl.String)  # what an export has done to it shows in the text
    for start in range(0, table.select(pl.len()).collect().item(), _CHUNK_ROWS):
        yield table.slice(start, _CHUNK_ROWS).select(**cells).collect().with_row_index("line", start + 1)


def plain(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Datetime:
        return column.dt.round("1us").dt.epoch("us") / 1e6
    if dtype == pl.Duration:
        return column.dt.total_nanoseconds() / 1e9
    if dtype == pl.List:
        return column.cast(pl.List(pl.String)).list.join(",")
    if dtype.is_float():
        return column.fill_nan(None)
    return column if dtype.is_integer() else column.cast(pl.String)
