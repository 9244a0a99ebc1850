"""What SIEMs and spreadsheets do to a conn log's cells, undone."""

from collections.abc import Callable

import polars as pl

from zeekml.logs.columns import DEFAULT_ROW, ELASTIC, ICMP_PORTS, NUMBERS, RAW, ZEEK_COLUMNS
from zeekml.logs.damage import Damage

# Only conn has conn_state, and 20 columns is what every Zeek has written. Zeros are a hole, to be reported.
_RAW_JSON, _RAW_COLUMNS = r'^\s*\{.*"conn_state"|\x00', ZEEK_COLUMNS[:20]


def restore_cells(cells: pl.DataFrame, damage: Damage, parse: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """Return cells as Zeek has them. `parse` takes lines of Zeek's JSON."""
    cells = _from_elastic(cells) if ELASTIC in cells else cells
    if not (sources := [name for name in RAW if name in cells]):
        return cells
    # Zeek's own record is better than what a SIEM made of it.
    texts = [pl.col(name).cast(pl.String).str.strip_chars() for name in sources]
    cells = cells.with_columns(
        json=pl.coalesce(pl.when(text.str.contains(_RAW_JSON)).then(text) for text in texts),
        tsv=pl.coalesce(pl.when(text.str.contains(f"^{DEFAULT_ROW}")).then(text) for text in texts),
    )
    is_json, is_tsv = pl.col("json").is_not_null(), pl.col("json").is_null() & pl.col("tsv").is_not_null()
    rest = cells.filter(~is_json & ~is_tsv).drop("json", "tsv", *sources)
    is_flow = (
        pl.col("conn_state").cast(pl.String).str.contains(r"\w").fill_null(False) if "conn_state" in rest else False
    )
    fields = pl.col("tsv").str.split_exact("\t", len(_RAW_COLUMNS) - 1).struct.rename_fields(_RAW_COLUMNS)
    parts = [
        parse(cells.filter(is_json).select("line", text="json")),
        cells.filter(is_tsv).select("line", fields.struct.unnest()),
        rest.filter(is_flow),
    ]
    damage.other_records += len(rest) - len(parts[-1])
    return pl.concat(parts, how="diagonal_relaxed").sort("line")


def _from_elastic(cells: pl.DataFrame) -> pl.DataFrame:
    """Elastic keeps nanoseconds and IP bytes, and moves ICMP's type and code. Kibana's CSV groups digits."""

    def column(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.String) if name in cells else pl.lit(None, pl.String)

    def number(name: str) -> pl.Expr:
        return column(name).str.replace_all(",", "").replace(["-", ""], None)

    # Where Kibana has formatted the date, it shows a duration as milliseconds with a decimal.
    is_formatted = column("ts").str.contains(" @ ") & number("duration").str.contains(".", literal=True)
    seconds = number("duration").cast(pl.Float64, strict=False) / pl.when(is_formatted).then(1e3).otherwise(1e9)
    changes = {name: number(name) for name in NUMBERS if name != "ts"}
    changes["duration"] = seconds.cast(pl.String).fill_null(number("duration"))
    changes |= {port: number(moved).fill_null(number(port)) for moved, port in ICMP_PORTS.items()}
    # The payload is gone. Where it equals the IP bytes, summaries take the headers off.
    changes |= {f"{end}_bytes": number(f"{end}_ip_bytes") for end in ("orig", "resp")}
    is_elastic = column(ELASTIC).str.contains(r"\w")
    changes["conn_state"] = column(ELASTIC)
    return cells.with_columns(
        pl.when(is_elastic).then(value).otherwise(column(name)).alias(name) for name, value in changes.items()
    ).drop(ELASTIC, *ICMP_PORTS, strict=False)


def has_decimal_commas(cells: pl.DataFrame, separator: str) -> bool:
    """Between semicolons a comma in a time is decimal. Elsewhere it must not look like a thousands separator."""
    decimal = r"^\s*[\d.]+,\d+\s*$" if separator == ";" else r"^\s*(\d{4,},\d+|0,\d+|\d+,(\d\d?|\d{4,}))\s*$"
    times = [cells[name] for name in ("ts", "duration") if name in cells and cells[name].dtype == pl.String]
    return any(column.str.contains(decimal).any() for column in times)


def with_decimal_points(cells: pl.DataFrame) -> pl.DataFrame:
    def converted(text: pl.Expr) -> pl.Expr:
        is_grouped = text.str.contains(r"^\s*[1-9]\d{0,2}(\.\d{3})+(,\d+)?\s*$")
        return pl.when(is_grouped).then(text.str.replace_all(".", "", literal=True)).otherwise(text)

    names = [name for name in NUMBERS if name in cells and cells[name].dtype == pl.String]
    return cells.with_columns(converted(pl.col(name)).str.replace(r"(\d),(\d)", "$1.$2") for name in names)
