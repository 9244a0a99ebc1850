"""Zeek's JSON logs: one record on each line, perhaps mixed with records of other logs."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.columns import INTERIM_PATHS, USED, zeek_name
from zeekml.logs.damage import Damage

MAX_NESTING = 100
_NOT_JSON = "not a whole JSON record"


def parse_json(chunks: Iterable[pl.DataFrame], name: str, damage: Damage) -> Iterator[pl.DataFrame]:
    """Yield text cells under Zeek's column names."""
    for chunk in chunks:
        text = chunk["text"]
        whole = text.str.contains(r"^\s*\{") & text.str.contains(r"\}\s*$")
        # Of Zeek's logs, only conn has this field.
        conn = text.str.contains(r'(?i-u)"conn[_ -]?state *" *:|"_path" *: *"conn"')
        damage.skipped.add_lines(name, chunk["line"].filter(~whole).to_list(), _NOT_JSON)
        damage.other_records += int((whole & ~conn).sum())
        chunk = chunk.filter(whole & conn)
        _check_nesting(chunk, name)
        try:
            cells = _cells(chunk)
        except (pl.exceptions.PolarsError, ValueError):
            records = pl.Series([_rewritten(line) for line in chunk["text"]], dtype=pl.String)
            damage.skipped.add_lines(name, chunk["line"].filter(records.is_null()).to_list(), _NOT_JSON)
            cells = _cells(chunk.with_columns(text=records).drop_nulls())
        flows = cells.filter(~pl.col("_path").fill_null("conn").is_in(INTERIM_PATHS))
        damage.other_records += len(cells) - len(flows)
        if len(flows):
            yield flows.drop("_path")


def _cells(chunk: pl.DataFrame) -> pl.DataFrame:
    """Parse a chunk at once, which fails if any record is broken or spelled other than as Zeek spells it."""
    schema = dict.fromkeys((*USED, "_path"), pl.String)
    if chunk.is_empty():
        return pl.DataFrame(schema=schema)
    keys = json.loads(chunk["text"][0])
    if "ts" not in keys or not all(zeek_name(key) in (key, None) and key.lower() != "id" for key in keys):
        raise ValueError("other spellings")
    cells = pl.read_ndjson(io.BytesIO(chunk["text"].str.join("\n").item().encode()), schema=schema)
    return cells.hstack([chunk["line"]])


def _rewritten(line: str) -> str | None:
    """Return a record with Zeek's own keys and text values, or None if it is broken."""
    try:
        record = _unwrapped(json.loads(line, parse_int=str, parse_float=str, parse_constant=str))
        fields = {"_path": record.get("_path")}
        for key, value in record.items():
            for inner, item in value.items() if isinstance(value, dict) and key.lower() == "id" else [(key, value)]:
                if name := zeek_name(inner):
                    fields[name] = ",".join(map(str, item)) if isinstance(item, list) else item
        cells = {key: str(value) for key, value in fields.items() if value is not None}
        return json.dumps(cells, ensure_ascii=False).encode().decode()
    except ValueError:
        return None


def _unwrapped(record: dict[str, Any]) -> dict[str, Any]:
    """Search tools put Zeek's record under a key of their own, such as `result` or `_source`."""
    candidates = [record, *(value for value in record.values() if isinstance(value, dict))]
    return next((inner for inner in candidates if "conn_state" in map(zeek_name, inner)), record)


def _check_nesting(chunk: pl.DataFrame, name: str) -> None:
    text = pl.col("text")
    brackets = text.str.count_matches("{", literal=True) + text.str.count_matches("[", literal=True)
    suspects = chunk.filter(brackets > MAX_NESTING).with_columns(text.str.replace_all(r'"(?:[^"\\]|\\.)*"', ""))
    for line, structure in suspects.iter_rows():
        depths = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", structure))
        if max(depths, default=0) > MAX_NESTING:
            raise ZeekmlError(f"{name}:{line}: the record is nested deeper than the limit of {MAX_NESTING} levels")
