"""Telling a file's form from its content, and reading its flows."""

import gzip
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import cast

import polars as pl
from xopen import xopen

from zeekml.errors import ZeekmlError
from zeekml.logs.ahead import read_ahead
from zeekml.logs.columns import NAMES, Names
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.delimited import DelimitedParser
from zeekml.logs.exports import restore_cells
from zeekml.logs.flows import Flows, join
from zeekml.logs.frames import parse_parquet
from zeekml.logs.json_arrays import as_lines
from zeekml.logs.json_lines import parse_json
from zeekml.logs.lines import Block, read_blocks
from zeekml.logs.plain_rows import read_json
from zeekml.logs.rows import check_rows
from zeekml.logs.sources import open_file
from zeekml.logs.times import find_mangling

Cells = pl.DataFrame | Flows  # rows that are yet to be checked, or plain ones that have been

_CAPTURE = "this is a packet capture (pcap), not a conn log; make one with: zeek -r FILE"
_CAPTURE_STARTS = tuple(map(bytes.fromhex, ("d4c3b2a1", "a1b2c3d4", "4d3cb2a1", "a1b23c4d", "0a0d0d0a")))
_NO_CONN_RECORD = "; it is not a conn log, since no record has conn_state. If it has another name, give --columns"
_AZURE_ROWS = ".tables[0] | [.columns[].name] as $k | .rows[] | [$k, .] | transpose | map({(.[0]): .[1]}) | add"
_JSON_RECORD = r'^\s*\{\s*".*\}\s*$'
_GIVE_UP_AFTER = 10_000  # damaged lines, when they outnumber the good ones


def read_flows(
    file: io.BufferedReader, name: str, damage: Damage, names: Names, *, ahead: bool = False
) -> Iterator[Flows]:
    """A file that holds no flows, or is mostly unreadable, is an error."""
    return check_tables((_read_cells_ahead if ahead else _read_cells)(file, name, damage, names), name, damage, names)


def _read_cells_ahead(file: io.BufferedReader, name: str, damage: Damage, names: Names) -> Iterator[Cells]:
    """Damage travels with the cells, so that it is counted in order however far ahead the parser is."""
    found = Damage()
    try:
        for cells, so_far in read_ahead((cells, found.take()) for cells in _read_cells(file, name, found, names)):
            damage.add(so_far)
            yield cells
    finally:
        damage.add(found)


def check_tables(tables: Iterable[Cells], name: str, damage: Damage, names: Names) -> Iterator[Flows]:
    count = 0
    for cells in _restored(tables, name, damage, names):
        flows = _checked(cells, name, damage)
        if isinstance(cells, pl.DataFrame):
            if "ts" in cells and cells["ts"].dtype == pl.String and (cause := find_mangling(cells["ts"], flows)):
                raise ZeekmlError(f"{name}: {cause}")
            if not count and len(flows) and not ("orig_pkts" in cells and cells["orig_pkts"].count()):
                damage.partial.add(1, [Problem(name, 0, "without orig_pkts, long busy connections go unnoticed")])
        count += len(flows)
        if damage.skipped.count > max(count, _GIVE_UP_AFTER):
            break
        if len(flows):
            yield flows
    if damage.skipped.count > count:
        raise ZeekmlError(
            f"{damage.skipped.examples[0]}. The log is mostly unreadable: "
            f"{damage.skipped.count:,} of {damage.skipped.count + count:,} rows"
        )
    if not count:
        others = _NO_CONN_RECORD if damage.other_records else ""
        raise ZeekmlError(f"{name}: no flows in this file{others}")


def parse_lines(header: str, text: str, name: str, first_line: int, damage: Damage, names: Names = NAMES) -> Flows:
    """Read part of a growing log. Nothing here is an error: what cannot be read is counted as skipped."""
    heading = Block(header.encode(), 1)
    rows = Block((text.replace("\r\n", "\n") + "\n" * (not text.endswith("\n"))).encode(), first_line)
    found = Damage()
    is_json = not header and rows.lines["text"].str.contains(_JSON_RECORD).any()
    try:
        parser = DelimitedParser(name, found, names)
        tables = [_json_cells(rows, name, found, names)] if is_json else parser.parse([heading, rows])
        parts = [_checked(cells, name, found) for cells in _restored(tables, name, found, names)]
        if found.other_records and not parts and not is_json:
            raise ZeekmlError("not a conn log")
    except ZeekmlError as error:
        if unread := int((~rows.lines["text"].str.starts_with("#")).sum()):
            damage.skipped.add(unread, [Problem(name, first_line, str(error).removeprefix(name).lstrip(": "))])
        return join([])
    damage.add(found)
    return parts[0] if len(parts) == 1 else join(parts)


def decompressed(file: io.BufferedReader) -> io.BufferedIOBase:
    # xopen's faster gzip reader drops the last whole rows of a file that is cut short.
    if file.peek(2).startswith(b"\x1f\x8b"):
        return gzip.open(file)
    # It would go by the name's suffix, if it saw one.
    return cast(io.BufferedIOBase, xopen(_Nameless(file), "rb", threads=0))


class _Nameless(io.BufferedReader):
    name = ""

    def close(self) -> None:
        """The file is left to its owner, who may be asking from another thread how much of it has been read."""


def read_head(path: Path, size: int, *, whole: bool = False) -> bytes:
    """Return as much of the content as can be read, up to `size` bytes. With `whole`, it is all or nothing."""
    head = b""
    # Each decompressor raises errors of its own, and a full reading reports them.
    with suppress(Exception), open_file(path, min(size, 2**18)) as file, decompressed(file) as stream:
        while len(head) < size:
            if not (piece := stream.read1(min(size - len(head), 2**18))):
                return head
            head += piece
    return b"" if whole else head


def is_bundle(head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar"


def _checked(cells: Cells, name: str, damage: Damage) -> Flows:
    return check_rows(cells, name, damage) if isinstance(cells, pl.DataFrame) else cells


def _json_cells(block: Block, name: str, damage: Damage, names: Names) -> Cells:
    flows = read_json(block) if names.is_plain else None
    return parse_json(block.lines, name, damage, names) if flows is None else flows


def _restored(tables: Iterable[Cells], name: str, damage: Damage, names: Names) -> Iterator[Cells]:
    for table in tables:
        if not isinstance(table, pl.DataFrame):
            yield table
        elif len(table) and len(
            cells := restore_cells(table, damage, lambda raw: parse_json(raw, name, damage, names))
        ):
            yield cells


def _read_cells(file: io.BufferedReader, name: str, damage: Damage, names: Names) -> Iterator[Cells]:
    if file.peek(4).startswith(b"PAR1"):
        yield from parse_parquet(file, name, names)
        return
    with decompressed(file) as stream:
        try:
            start = stream.peek(4096)[:4096]  # type: ignore[attr-defined]
        except Exception as error:  # each decompressor raises errors of its own
            raise ZeekmlError(f"{name}: the file is cut short or corrupt ({error})") from None
        if start.startswith(_CAPTURE_STARTS):
            raise ZeekmlError(f"{name}: {_CAPTURE}")
        if is_bundle(start):
            raise ZeekmlError(f"{name}: this is a bundle within a bundle; unpack the outer one")
        if re.match(rb'\s*\{\s*"tables"\s*:', start):
            raise ZeekmlError(f"{name}: this is a table from Azure's query API; convert it with: jq -c '{_AZURE_ROWS}'")
        blocks = read_blocks(as_lines(stream, start), name, damage)
        if (first := next(blocks, None)) is None:
            if damage.skipped.count:
                return
            raise ZeekmlError(f"{name}: the file is empty")
        head = first.lines
        if head["text"].str.contains(_JSON_RECORD).any() or head["text"][0].lstrip().startswith('{"'):
            yield parse_json(head, name, damage, names)  # its cells show what the log lacks
            yield from (_json_cells(block, name, damage, names) for block in blocks)
        elif head["text"].str.contains(r'^[^{]+[ \t]\{"(ts|_path)":.*\}\s*$').all():
            raise ZeekmlError(f"{name}: text stands before each record, as from syslog; remove it: sed 's/^[^{{]*//'")
        else:
            yield from DelimitedParser(name, damage, names).parse(chain([first], blocks))
