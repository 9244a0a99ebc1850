"""Zeek's JSON logs: one record on each line, perhaps mixed with records of other logs."""

import io
import json
import re
from itertools import accumulate
from typing import Any

import polars as pl

from zeekml.errors import ZeekmlError
from zeekml.logs.columns import ELASTIC, INTERIM_PATHS, RAW, USED, Names
from zeekml.logs.damage import Damage

MAX_NESTING = 100
_NOT_JSON = "not a whole JSON record"
_ZEEKS_OWN = (*USED, "_path")
# Of Zeek's logs, only conn has a state. SIEMs rename it, or keep the record as text.
_ZEEK_CONN = r'"conn_state" *:|"_path" *: *"conn"'
_ANY_CONN = r'(?i-u)conn[_ -]?state|"(zeek\.)?connection(\.state)?"|"_path" *: *"conn"|\\t[A-Z0-9]{2,6}\\t'
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode


def parse_json(chunk: pl.DataFrame, name: str, damage: Damage, names: Names) -> pl.DataFrame:
    """Return text cells under our names for the columns."""
    text = chunk["text"]
    whole = text.str.contains(r"^\s*\{") & text.str.contains(r"\}\s*$") & ~text.str.contains("\0", literal=True)
    wanted = whole & text.str.contains(_ANY_CONN if names.is_plain else "")
    damage.skipped.add_lines(name, chunk["line"].filter(~whole).to_list(), _NOT_JSON)
    damage.other_records += int((whole & ~wanted).sum())
    chunk = chunk.filter(wanted)
    _check_nesting(chunk, name)
    cells = _as_zeek_wrote_it(chunk, names)
    cells = _one_by_one(chunk, name, damage, names) if cells is None else cells
    flows = cells.filter(~pl.col("_path").fill_null("conn").is_in(INTERIM_PATHS))
    damage.other_records += len(cells) - len(flows)
    return flows.drop("_path")


def _as_zeek_wrote_it(chunk: pl.DataFrame, names: Names) -> pl.DataFrame | None:
    """Parse a chunk at once, unless any record is broken or is spelled other than as Zeek spells it."""
    schema, text = dict.fromkeys(_ZEEKS_OWN, pl.String), chunk["text"]
    if chunk.is_empty():
        return pl.DataFrame(schema=schema).hstack([chunk["line"]])
    if not (names.is_plain and text.str.contains(_ZEEK_CONN).all() and '"id.orig_h"' in text[0]):
        return None
    try:
        cells = pl.read_ndjson(io.BytesIO(text.str.join("\n").item().encode()), schema=schema)
        return None if cells["ts"].has_nulls() or cells["id.orig_h"].has_nulls() else cells.hstack([chunk["line"]])
    except pl.exceptions.PolarsError:
        return None


def _one_by_one(chunk: pl.DataFrame, name: str, damage: Damage, names: Names) -> pl.DataFrame:
    records = []
    for line, text in chunk.iter_rows():
        try:
            fields = _record(text, names)
            "".join(fields.values()).encode()  # half a surrogate pair is no text
        except ValueError, RecursionError:
            damage.skipped.add_lines(name, [line], _NOT_JSON)
            continue
        if _is_flow(fields) or fields.keys() & RAW:
            records.append(fields | {"line": line})
        else:
            damage.other_records += 1
    columns = dict.fromkeys([*_ZEEKS_OWN, *sorted(set().union(*records))], pl.String)
    return pl.DataFrame(records, columns | {"line": pl.UInt32})


def _record(text: str, names: Names) -> dict[str, str]:
    """Search tools put Zeek's record under a key of their own, such as `result` or `_source`."""
    record = _decode(text)
    fields = _chosen(record, names)
    for inner in () if _is_flow(fields) else record.values():
        if isinstance(inner, dict) and _is_flow(unwrapped := _chosen(inner, names)):
            return unwrapped
    return fields


def _is_flow(fields: dict[str, str]) -> bool:
    return "conn_state" in fields or ELASTIC in fields or fields.get("_path") == "conn"


def _chosen(record: dict[str, Any], names: Names) -> dict[str, str]:
    _flatten(record, "", keys := list[str](), values := list[Any]())
    return {
        name: ",".join(map(str, value)) if isinstance(value := values[place], list) else str(value)
        for name, place in names.choose(tuple(keys)).items()
    }


def _flatten(record: dict[str, Any], prefix: str, keys: list[str], values: list[Any]) -> None:
    for key, value in record.items():
        if isinstance(value, dict):
            _flatten(value, f"{prefix}{key}.", keys, values)
        elif value is not None and value != "":
            keys.append(prefix + key)
            values.append(value)


def _check_nesting(chunk: pl.DataFrame, name: str) -> None:
    text = pl.col("text")
    brackets = text.str.count_matches("{", literal=True) + text.str.count_matches("[", literal=True)
    suspects = chunk.filter(brackets > MAX_NESTING).with_columns(text.str.replace_all(r'"(?:[^"\\]|\\.)*"', ""))
    for line, structure in suspects.iter_rows():
        depths = accumulate(1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", structure))
        if max(depths, default=0) > MAX_NESTING:
            raise ZeekmlError(f"{name}:{line}: the record is nested deeper than the limit of {MAX_NESTING} levels")
