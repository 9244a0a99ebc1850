"""The dns, ssl, http and dhcp logs that go with simulated flows."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from zeekml.logs.zeek_tsv import UNSET_FIELD, footer, header
from zeekml.simulator.office import RESOLVER

_ENDS = ("ts", "uid", "id.orig_h", "id.resp_h")


def site_names(flows: pl.DataFrame) -> pl.DataFrame:
    """Return the outbound TLS flows, each with a `name` that its address gives."""
    address = pl.col("id.resp_h")
    outbound = flows.filter(pl.col("service") == "ssl", ~address.str.contains(r"^(10\.|fd)"))
    return outbound.with_columns(name="www.site-" + address.str.replace_all(r"[.:]+", "-") + ".com")


def handshakes(named: pl.DataFrame) -> pl.DataFrame:
    return named.select(*_ENDS, server_name="name")


def lookups(named: pl.DataFrame) -> pl.DataFrame:
    """Return a lookup of each flow's name, just before it, that the resolver answers with the flow's address."""
    return named.select(
        pl.col("ts") - 0.05,
        pl.col("uid") + "L",
        "id.orig_h",
        pl.lit(RESOLVER).alias("id.resp_h"),
        query="name",
        qtype=1,
        rcode=0,
        answers="id.resp_h",
    )


def proxy_requests(named: pl.DataFrame) -> pl.DataFrame:
    return named.select(*_ENDS, host="name", method=pl.lit("CONNECT"), uri=pl.col("name") + ":443")


def write_other_log(path: Path, parts: Iterable[pl.DataFrame], *, as_json: bool = False) -> None:
    """Its kind is the first word of its name."""
    rows, now = pl.concat(parts, how="diagonal_relaxed").sort("ts"), datetime.now(UTC)
    with path.open("wb") as file:
        if as_json:
            rows.with_columns(pl.col("^answers$").str.split(",")).write_ndjson(file)
            return
        file.write(header(path.name.partition(".")[0], dict.fromkeys(rows.columns, "string"), now).encode())
        rows.write_csv(
            file, include_header=False, separator="\t", null_value=UNSET_FIELD, float_precision=6, quote_style="never"
        )
        file.write(footer(now).encode())
