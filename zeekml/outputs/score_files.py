"""Each flow's scores, as CSV, JSON lines or Parquet."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.logs.flows import FLOW, Flows
from zeekml.logs.order import Records

_OF_FLOW = ("ts", "uid", "line", "file")


def names_json(name: Path) -> bool:
    """A further suffix may say how it is compressed."""
    return bool({".json", ".jsonl", ".ndjson"} & {suffix.lower() for suffix in name.suffixes[-2:]})


def score_records(flows: Flows, scores: Mapping[str, NDArray[np.float32]]) -> Records:
    """They keep each flow's place, so that they can be put back in the log's own order."""
    records = np.empty(len(flows), [*((name, FLOW[name]) for name in _OF_FLOW), *((name, "f4") for name in scores)])
    for name, values in {**{name: flows[name] for name in _OF_FLOW}, **scores}.items():
        records[name] = values
    return records


def score_table(records: Records) -> pl.DataFrame:
    scores = {name: records[name] for name in (records.dtype.names or ())[len(_OF_FLOW) :]}
    uids = pl.Series(records["uid"].tolist(), dtype=pl.Binary).cast(pl.String)
    return pl.DataFrame({"ts": records["ts"], "uid": uids, **scores}).fill_nan(None)


def write_scores(batches: Iterable[Records], file: IO[bytes], name: Path) -> None:
    """The form follows the name."""
    tables = enumerate(map(score_table, batches))
    if name.suffix.lower() == ".parquet":
        # Polars cannot add to a Parquet file, so the batches wait on disk.
        with TemporaryDirectory(prefix="zeekml-") as scratch:
            for number, table in tables:
                table.write_ipc(Path(scratch, f"{number:012}"))
            try:
                pl.scan_ipc(sorted(Path(scratch).iterdir()), glob=False).sink_parquet(file, compression="snappy")
            except pl.exceptions.ComputeError as error:  # how it reports a failed write
                raise OSError(f"{name}: {str(error).rpartition('IO error: ')[2]}") from None
    elif names_json(name):
        file.writelines(table.write_ndjson().encode() for _, table in tables)
    else:
        for number, table in tables:
            # A spreadsheet would run a cell that starts like a formula.
            safe = table.with_columns(pl.col("uid").str.replace(r"^[=+\-@\t\r]", "'$0"))
            file.write(safe.write_csv(include_header=not number, float_precision=6).encode())
