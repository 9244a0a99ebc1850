"""Each flow's scores, as CSV, JSON lines or Parquet."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.logs.flows import Flows


def names_json(name: Path) -> bool:
    """A further suffix may say how it is compressed."""
    return bool({".json", ".jsonl", ".ndjson"} & {suffix.lower() for suffix in name.suffixes[-2:]})


def score_table(flows: Flows, scores: Mapping[str, NDArray[np.float32]]) -> pl.DataFrame:
    uids = pl.Series(flows["uid"].tolist(), dtype=pl.Binary).cast(pl.String)
    return pl.DataFrame({"ts": flows["ts"], "uid": uids, **scores}).fill_nan(None)


@contextmanager
def scores_file(file: IO[bytes], name: Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that takes each batch's table. The form follows the name."""
    written = 0

    def as_csv(table: pl.DataFrame) -> None:
        nonlocal written
        # A spreadsheet would run a cell that starts like a formula.
        table = table.with_columns(pl.col("uid").str.replace(r"^[=+\-@\t\r]", "'$0"))
        written += file.write(table.write_csv(include_header=not written, float_precision=6).encode())

    def as_json(table: pl.DataFrame) -> None:
        file.write(table.write_ndjson().encode())

    if name.suffix.lower() != ".parquet":
        yield as_json if names_json(name) else as_csv
        return
    # Polars cannot add to a Parquet file, so the batches wait on disk.
    with TemporaryDirectory(prefix="zeekml-") as scratch:
        parts: list[Path] = []

        def as_part(table: pl.DataFrame) -> None:
            parts.append(Path(scratch, str(len(parts))))
            table.write_ipc(parts[-1], compression="lz4")

        yield as_part
        pl.scan_ipc(parts, glob=False).sink_parquet(file)
