"""Conn logs saved as Parquet."""

from collections.abc import Iterator
from typing import IO

import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.columns import missing_columns, zeek_name

_CHUNK_ROWS = 100_000


def parse_parquet(file: IO[bytes], name: str) -> Iterator[pl.DataFrame]:
    """Yield text cells under Zeek's column names, so that one piece of code judges every form."""
    if not file.seekable():
        raise ZeekmlError(f"{name}: Parquet cannot be read from a pipe; give the file's path")
    try:
        table = pl.scan_parquet(file)
        schema = table.collect_schema()
        if missing := missing_columns(schema):
            raise ZeekmlError(f"{name}: not a conn log, or not a whole one: it lacks {', '.join(missing)}")
        cells = {
            zeek: _as_text(pl.col(column), dtype) for column, dtype in schema.items() if (zeek := zeek_name(column))
        }
        for start in range(0, table.select(pl.len()).collect().item(), _CHUNK_ROWS):
            yield table.slice(start, _CHUNK_ROWS).select(**cells).collect().with_row_index("line", start + 1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ZeekmlError(f"{name}: the Parquet file is cut short or corrupt ({str(error).splitlines()[0]})") from None


def _as_text(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Datetime:
        column = column.dt.round("1us").dt.epoch("us") / 1e6
    elif dtype == pl.Duration:
        column = column.dt.total_nanoseconds() / 1e9
    elif dtype == pl.List:
        column = column.cast(pl.List(pl.String)).list.join(",")
    elif dtype.is_float():
        column = column.fill_nan(None)
    return column.cast(pl.String)
