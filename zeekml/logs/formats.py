"""Telling a file's form from its content, and reading its flows."""

import gzip
import io
from collections.abc import Iterator
from itertools import chain
from typing import cast

import numpy as np
import polars as pl
from xopen import xopen

from zeekml.errors import ZeekmlError
from zeekml.logs.ahead import read_ahead
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.delimited import DelimitedParser
from zeekml.logs.flows import FLOW, Flows, join
from zeekml.logs.frames import parse_parquet
from zeekml.logs.json_lines import parse_json
from zeekml.logs.lines import Block, read_blocks
from zeekml.logs.order import Numbered
from zeekml.logs.rows import judge_rows
from zeekml.logs.times import find_mangling

_CAPTURE = "this is a packet capture (pcap), not a conn log; make one with: zeek -r FILE"
_REFUSED_STARTS = {
    **dict.fromkeys(map(bytes.fromhex, ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d", "0a0d0d0a")), _CAPTURE),
    b"PK\x03\x04": "this is a zip archive or a spreadsheet, not a conn log; unpack it, or save it as CSV",
}
_NO_CONN_RECORD = (
    "; it is not a conn log, since no record has conn_state. If records hold Zeek's line as text, "
    "take it out, as with: jq -r .message"
)
_JSON_RECORD = r'^\s*\{\s*".*\}\s*$'
_GIVE_UP_AFTER = 10_000  # damaged lines, when they outnumber the good ones


def read_flows(file: io.BufferedReader, name: str, damage: Damage, *, ahead: bool = False) -> Iterator[Numbered]:
    """Yield a file's flows with their line numbers. A file that holds none, or is mostly unreadable, is an error."""
    return judge_cells((_read_cells_ahead if ahead else _read_cells)(file, name, damage), name, damage)


def _read_cells_ahead(file: io.BufferedReader, name: str, damage: Damage) -> Iterator[pl.DataFrame]:
    """Damage travels with the cells, so that it is counted in order however far ahead the parser is."""
    found = Damage()
    try:
        for cells, so_far in read_ahead((cells, found.take()) for cells in _read_cells(file, name, found)):
            damage.add(so_far)
            yield cells
    finally:
        damage.add(found)


def judge_cells(tables: Iterator[pl.DataFrame], name: str, damage: Damage) -> Iterator[Numbered]:
    count = 0
    for cells in tables:
        flows, lines = judge_rows(cells, name, damage)
        if cells["ts"].dtype == pl.String and (cause := find_mangling(cells["ts"], flows)):
            raise ZeekmlError(f"{name}: {cause}")
        if not count and len(flows) and not ("orig_pkts" in cells and cells["orig_pkts"].count()):
            damage.partial.add(1, [Problem(name, 0, "without orig_pkts, long busy connections go unnoticed")])
        count += len(flows)
        if damage.skipped.count > max(count, _GIVE_UP_AFTER):
            break
        if len(flows):
            yield flows, lines
    if damage.skipped.count > count:
        raise ZeekmlError(
            f"{damage.skipped.examples[0]}. The log is mostly unreadable: "
            f"{damage.skipped.count:,} of {damage.skipped.count + count:,} rows"
        )
    if not count:
        others = _NO_CONN_RECORD if damage.other_records else ""
        raise ZeekmlError(f"{name}: no flows in this file{others}")


def parse_lines(header: str, text: str, name: str, first_line: int, damage: Damage) -> Flows:
    """Read part of a growing log. Nothing here is an error: what cannot be read is counted as skipped."""
    heading = Block(header.encode(), 1)
    rows = Block((text.replace("\r\n", "\n") + "\n" * (not text.endswith("\n"))).encode(), first_line)
    found = Damage()
    is_json = not header and rows.lines["text"].str.contains(_JSON_RECORD).any()
    try:
        tables = (
            parse_json([rows.lines], name, found) if is_json else DelimitedParser(name, found).parse([heading, rows])
        )
        parts = [judge_rows(cells, name, found)[0] for cells in tables]
        if found.other_records and not parts and not is_json:
            raise ZeekmlError("not a conn log")
    except ZeekmlError as error:
        if unread := int((~rows.lines["text"].str.starts_with("#")).sum()):
            damage.skipped.add(unread, [Problem(name, first_line, str(error).removeprefix(name).lstrip(": "))])
        return np.empty(0, FLOW)
    damage.add(found)
    return parts[0] if len(parts) == 1 else join([np.empty(0, FLOW), *parts])


def decompressed(file: io.BufferedReader) -> io.BufferedIOBase:
    # xopen's faster gzip reader drops the last whole rows of a file that is cut short.
    stream = gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else xopen(file, "rb", threads=0)  # noqa: SIM115
    return cast(io.BufferedIOBase, stream)


def _read_cells(file: io.BufferedReader, name: str, damage: Damage) -> Iterator[pl.DataFrame]:
    if file.peek(4).startswith(b"PAR1"):
        yield from parse_parquet(file, name)
        return
    for start, cause in _REFUSED_STARTS.items():
        if file.peek(4).startswith(start):
            raise ZeekmlError(f"{name}: {cause}")
    with decompressed(file) as stream:
        blocks = read_blocks(stream, name, damage)
        if (first := next(blocks, None)) is None:
            if damage.skipped.count:
                return
            raise ZeekmlError(f"{name}: the file is empty")
        head, blocks = first.lines, chain([first], blocks)
        if head["text"][0][257:262] == "ustar":
            raise ZeekmlError(f"{name}: this is a tar archive; unpack it, and give the folder")
        if head["text"].str.contains(_JSON_RECORD).any():
            yield from parse_json((block.lines for block in blocks), name, damage)
        elif head["text"].str.contains(r'^\s*(\[\s*(\{|$)|\{\s*("|$))')[0]:
            raise ZeekmlError(
                f"{name}: the JSON is cut short, or is not one record on each line; "
                "convert an array with: jq -c '.[]', and indented records with: jq -c ."
            )
        elif head["text"].str.contains(r'^[^{]+[ \t]\{"(ts|_path)":.*\}\s*$').all():
            raise ZeekmlError(f"{name}: text stands before each record, as from syslog; remove it: sed 's/^[^{{]*//'")
        else:
            yield from DelimitedParser(name, damage).parse(blocks)
