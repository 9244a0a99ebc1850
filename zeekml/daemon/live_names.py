"""Names for flows as they come: from the rows that Zeek sends with them, or from the logs beside a followed one."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

from zeekml.errors import ZeekmlError
from zeekml.logs.damage import Damage, Problem
from zeekml.logs.flows import Flows, ends
from zeekml.logs.lines import MAX_LINE_BYTES, Block
from zeekml.names.facts import COLUMNS
from zeekml.names.namer import Namer
from zeekml.names.other_logs import AHEAD, Parser, time_reached
from zeekml.tables import Table

_READ_BYTES = 2 * MAX_LINE_BYTES
_ROW = re.compile(r"^@(\w+)\t(.*\n)", re.MULTILINE)  # as zeek_scripts/names.zeek marks them


def split_rows(text: str) -> tuple[str, list[tuple[str, str]]]:
    """Return a batch's flows, and each of its other rows with the name of its log."""
    return (_ROW.sub("", text), _ROW.findall(text)) if "@" in text else (text, [])


def _read_rows(rows: list[tuple[str, str]], name: str, damage: Damage) -> Iterator[Table]:
    for log, columns in COLUMNS.items() if rows else ():
        if text := "".join(row for kind, row in rows if kind == log):
            yield from Parser(log, name, damage).parse(
                Block("\t".join(["#fields", *columns]).encode() + f"\n{text}".encode(), 0)
            )


class LiveNames:
    """Gives flows their names. Given a `conn_log`, it also follows the logs beside it, each from its start."""

    def __init__(self, namer: Namer, conn_log: Path | None = None) -> None:
        before, word, after = conn_log.name.rpartition("conn") if conn_log else ("", "", "")
        paths = {log: conn_log.with_name(f"{before}{log}{after}") for log in COLUMNS if conn_log and word}
        self._namer, self._tails = namer, [_Tail(path, log) for log, path in paths.items()]
        self._has_facts = bool(namer.tables.texts["key"].any() or namer.tables.parties["key"].any())

    def name(self, flows: Flows, rows: list[tuple[str, str]], origin: str, damage: Damage) -> Flows:
        followed = (tail.until(float(ends(flows).max(initial=0)), damage) for tail in self._tails)
        for facts in chain(_read_rows(rows, origin, damage), *followed):
            self._namer.add(facts)
            self._has_facts = True
        return self._namer.name(flows) if self._has_facts else flows

    def close(self) -> None:
        for tail in self._tails:
            tail.close()


class _Tail:
    _reached: float
    _parser: Parser

    def __init__(self, path: Path, log: str) -> None:
        self._path, self._log, self._damage = path, log, Damage()
        self._file: IO[bytes] | None = None
        self.close()

    def until(self, time: float, damage: Damage) -> Iterator[Table]:
        try:
            while (self._reached <= time + AHEAD or self._has_ended()) and (block := self._read()):
                for facts in self._parser.parse(block):
                    self._reached = time_reached(facts, self._reached)
                    yield facts
        except (OSError, ZeekmlError) as error:
            damage.files.add(1, [Problem(str(self._path), 0, getattr(error, "strerror", None) or str(error))])
        damage.add(self._damage.take())

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._offset, self._line, self._reached = None, 0, 1, 0.0
        self._parser = Parser(self._log, str(self._path), self._damage)

    def _has_ended(self) -> bool:
        """Return whether the open file has been rotated or truncated."""
        if not self._file:
            return False
        own = os.fstat(self._file.fileno())
        return own.st_size < self._offset or not (self._path.exists() and os.path.samestat(self._path.stat(), own))

    def _read(self) -> Block | None:
        while self._file or self._path.exists():
            self._file, has_ended = self._file or self._path.open("rb"), self._has_ended()
            data = os.pread(self._file.fileno(), _READ_BYTES, self._offset)
            if size := data.rfind(b"\n") + 1 or len(data) * (len(data) == _READ_BYTES):
                text = data[:size].decode(errors="replace").replace("\r\n", "\n")
                block, self._offset = Block(text.encode(), self._line), self._offset + size
                self._line += block.size
                return block
            if not has_ended:
                break
            self.close()
        return None
