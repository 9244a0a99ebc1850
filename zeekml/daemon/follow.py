"""Following a conn.log that Zeek is writing, through rotation and restarts."""

import io
import os
import tempfile
import time
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

from zeekml.daemon.rotated import MARK_BYTES, find_rotated, mark
from zeekml.daemon.source import Delivery
from zeekml.errors import ZeekmlError
from zeekml.incidents.notice import Notice, status_notice
from zeekml.logs.columns import NAMES, Names
from zeekml.logs.damage import Damage
from zeekml.logs.formats import decompressed, parse_lines
from zeekml.logs.lines import MAX_LINE_BYTES
from zeekml.units import MINUTE, format_duration, format_time

TRAFFIC_TIMEOUT = 30 * MINUTE  # as in the Zeek scripts
_READ_BYTES = 2_500_000


class Follower:
    def __init__(self, path: Path, position: dict[str, Any], names: Names = NAMES) -> None:
        if path.is_dir():
            raise ZeekmlError(f"{path} is a folder; give --follow the conn.log in it")
        self._path, self._names, self._notices = path, names, list[Notice]()
        self._file: IO[bytes] | None = None
        self._name, self._changed, self._offset, self._line, self._mark = str(path), 0.0, 0, 1, mark(b"")
        self._position = position if position.get("path") == str(path.absolute()) else {}
        self._last_rows, self._stopped, self._is_conn_log = time.monotonic(), False, bool(self._position)
        self.fault: str | None = None
        self._unreadable = set[Path]()  # rotated files that a notice has named
        if self._position:
            self._resume()

    def receive(self, timeout: float) -> Delivery | None:
        delivery = self._read()
        self._watch_traffic(delivery is not None)
        if delivery is None:
            time.sleep(timeout)
        return delivery

    def finish(self, delivery: Delivery) -> None:
        """Do nothing: unlike Zeek, a file needs no acknowledgement."""

    def take_notices(self) -> list[Notice]:
        notices, self._notices = self._notices, []
        return notices

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._name, self._offset, self._line, self._mark = None, str(self._path), 0, 1, mark(b"")

    def _resume(self) -> None:
        """Continue from the saved position, even if that file has since been rotated."""
        if self._path.is_file() and os.access(self._path, os.R_OK) and self._goes_on_in(self._path.open("rb")):
            return
        same = find_rotated(self._path, self._position, self._names).same if self._path.parent.is_dir() else None
        if same and self._goes_on_in(self._copy(same)):
            return
        since = format_time(self._position["time"])
        message = (
            f"{self._path} was rotated to where the zeekml daemon cannot find it, so some flows since {since} were "
            f"not scored. Run zeekml score on the archive with --since '{since}'."
        )
        self._notices.append(status_notice("Flows_Dropped", message))

    def _goes_on_in(self, file: IO[bytes]) -> bool:
        self._file = file
        self._offset, self._line, self._mark = (self._position[key] for key in ("offset", "line", "mark"))
        if not (is_intact := self._is_intact(file)):
            self.close()
        return is_intact

    def _open_next(self) -> IO[bytes]:
        """The log may have been rotated any number of times since the last file was opened."""
        _, later, unreadable = find_rotated(self._path, self._position, self._names) if self._position else (0, [], [])
        for path in sorted(set(unreadable) - self._unreadable):
            self._notices.append(status_notice("Flows_Dropped", f"{path} cannot be read, so it was not scored."))
        self._unreadable = set(unreadable)
        return self._copy(later[0]) if later else self._path.open("rb")

    def _copy(self, rotated: Path) -> IO[bytes]:
        """Return a temporary file with the rotated log's decompressed text."""
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        with rotated.open("rb") as file, decompressed(file) as stream:
            self._name, self._changed = str(rotated), os.fstat(file.fileno()).st_mtime
            while piece := self._read_piece(stream):
                copy.write(piece)
        copy.flush()
        return copy

    def _read_piece(self, stream: io.BufferedIOBase) -> bytes:
        try:
            return stream.read1(2**16)
        except Exception as error:  # each decompressor raises errors of its own
            self._notices.append(status_notice("Flows_Dropped", f"{self._name} could not be read in full: {error}"))
            return b""

    def _read(self) -> Delivery | None:
        try:
            self._file = file = self._file or self._open_next()
        except OSError as error:
            self.close()
            self.fault = f"waiting for {self._path}: {error.strerror}"
            return None
        self.fault = None
        # Asked before reading, or the last rows could be written in between.
        rotated = not self._path.exists() or not os.path.samestat(self._path.stat(), os.fstat(file.fileno()))
        if not self._is_intact(file):
            self.close()
            return None
        data = os.pread(file.fileno(), _READ_BYTES, self._offset)
        unfinished = len(data) - data.rfind(b"\n") - 1
        if unfinished <= MAX_LINE_BYTES and not (rotated and len(data) < _READ_BYTES):
            data = data[: len(data) - unfinished]
        if not data:
            if rotated:
                self.close()
            return None
        first_line, start = self._line, os.pread(file.fileno(), MARK_BYTES, 0)
        header = takewhile(lambda line: line.startswith(b"#"), start[: self._offset].splitlines(keepends=True))
        texts = b"".join(header).decode(errors="replace"), data.decode(errors="replace")
        self._is_conn_log = self._is_conn_log or self._has_flows(*texts)
        self._offset, self._line = self._offset + len(data), self._line + data.count(b"\n")
        self._mark = mark(start[: self._offset])
        if self._name == str(self._path):
            self._changed = os.fstat(file.fileno()).st_mtime
        self._position = {
            "path": str(self._path.absolute()),
            "offset": self._offset,
            "line": self._line,
            "mark": self._mark,
            "time": time.time(),
            "changed": self._changed,
        }
        return Delivery(self._name, *texts, first_line, self._changed, self._position)

    def _has_flows(self, header: str, text: str) -> bool:
        """Refuse a log whose first rows are of another kind."""
        if len(parse_lines(header, text, "", 1, damage := Damage(), self._names)):
            return True
        causes = [problem.cause for problem in damage.skipped.examples if "conn log" in problem.cause]
        if causes or damage.other_records:
            raise ZeekmlError(f"{self._path}: {next(iter(causes), 'not a conn log, since no record has conn_state')}")
        return False

    def _is_intact(self, file: IO[bytes]) -> bool:
        """Return whether the file has been neither truncated nor rewritten since it was last read."""
        start = os.pread(file.fileno(), min(self._offset, MARK_BYTES), 0)
        return os.fstat(file.fileno()).st_size >= self._offset and mark(start) == self._mark

    def _watch_traffic(self, arrived: bool) -> None:
        if arrived:
            if self._stopped:
                self._notices.append(status_notice("Recovered", f"{self._path} is growing again."))
            self._last_rows, self._stopped = time.monotonic(), False
        elif not self._stopped and time.monotonic() - self._last_rows > TRAFFIC_TIMEOUT:
            message = f"{self._path} has not grown for {format_duration(TRAFFIC_TIMEOUT)}. Check that Zeek is running."
            self._notices.append(status_notice("Traffic_Stopped", message))
            self._stopped = True
