"""Writing simulated flows as Zeek would."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from zeekml.logs.columns import ZEEK_TYPES
from zeekml.logs.zeek_tsv import UNSET_FIELD, footer, header
from zeekml.simulator.office import MONDAY

_END = pl.col("ts") + pl.col("duration")
_OPENED = datetime.fromtimestamp(MONDAY, UTC)


def conn_rows(periods: Iterable[pl.DataFrame], extra: Sequence[pl.DataFrame] = ()) -> Iterator[pl.DataFrame]:
    """Yield rows with all of Zeek's columns, in the order in which the connections end."""
    waiting = list(extra)
    for period in periods:
        flows = pl.concat([*waiting, period]).sort(_END, maintain_order=True)
        ended = _END.le(period["ts"].max())
        yield _complete(flows.filter(ended))
        waiting = [flows.filter(~ended)]
    yield from map(_complete, waiting)


def write_conn_log(
    path: Path, periods: Iterable[pl.DataFrame], extra: Sequence[pl.DataFrame] = (), *, as_json: bool = False
) -> None:
    with path.open("wb") as file:
        if as_json:
            for rows in conn_rows(periods, extra):
                rows.drop("tunnel_parents").write_ndjson(file)
            return
        file.write(header("conn", ZEEK_TYPES, _OPENED).encode())
        for rows in conn_rows(periods, extra):
            rows = rows.with_columns(pl.col(pl.Boolean).replace_strict({True: "T", False: "F"}))
            rows.write_csv(file, include_header=False, separator="\t", null_value=UNSET_FIELD, float_precision=6)
        file.write(footer(_OPENED).encode())


def _complete(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.with_columns(
        pl.col("ts", "duration").round(6),
        local_orig=pl.col("id.orig_h").str.contains(r"^(10\.|fd)"),
        local_resp=pl.col("id.resp_h").str.contains(r"^(10\.|fd)"),
        missed_bytes=0,
        tunnel_parents=pl.lit(None, pl.String),
        ip_proto=pl.col("proto").replace_strict({"tcp": 6, "udp": 17}, return_dtype=pl.Int64),
    ).select(list(ZEEK_TYPES))
