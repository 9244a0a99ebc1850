"""Following a conn.log that Zeek is writing, through rotation and restarts."""

import hashlib
import os
import time
from itertools import takewhile
from pathlib import Path
from typing import IO, Any

from zeekml.daemon.source import Delivery
from zeekml.errors import ZeekmlError
from zeekml.incidents.notice import Notice, status_notice
from zeekml.logs.lines import MAX_LINE_CHARACTERS
from zeekml.units import MINUTE, format_duration, format_time

TRAFFIC_TIMEOUT = 30 * MINUTE  # as in the Zeek scripts
_READ_BYTES = 2_500_000
_MARK_BYTES = 4096  # a file is known by how it begins, since inodes are reused


class Follower:
    def __init__(self, path: Path, position: dict[str, Any]) -> None:
        if path.is_dir():
            raise ZeekmlError(f"{path} is a folder; give --follow the conn.log in it")
        self._path, self._notices = path, list[Notice]()
        self._file: IO[bytes] | None = None
        self._offset, self._line, self._mark = 0, 1, _mark(b"")
        self._last_rows, self._stopped = time.monotonic(), False
        self.fault: str | None = None
        if position.get("path") == str(path.absolute()):
            self._resume(position)

    def receive(self, timeout: float) -> Delivery | None:
        delivery = self._read()
        self._watch_traffic(delivery is not None)
        if delivery is None:
            time.sleep(timeout)
        return delivery

    def finish(self, delivery: Delivery) -> None:
        """Nobody waits for an acknowledgement."""

    def take_notices(self) -> list[Notice]:
        notices, self._notices = self._notices, []
        return notices

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._offset, self._line, self._mark = None, 0, 1, _mark(b"")

    def _resume(self, position: dict[str, Any]) -> None:
        """Zeek renames the log that it rotates, so the rest of it may lie beside the new one."""
        for path in (self._path, *self._path.parent.glob(f"{self._path.stem}*")):
            if path.is_file() and os.access(path, os.R_OK):
                self._file = path.open("rb")
                self._offset, self._line, self._mark = position["offset"], position["line"], position["mark"]
                if self._is_intact(self._file):
                    return
                self.close()
        since = format_time(position["time"])
        message = (
            f"{self._path} was rotated while the zeekml daemon was stopped, so some flows since {since} were not "
            f"scored. Run zeekml score on the archive with --since '{since}'."
        )
        self._notices.append(status_notice("Flows_Dropped", message))

    def _read(self) -> Delivery | None:
        try:
            self._file = file = self._file or self._path.open("rb")
        except OSError as error:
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
        if unfinished <= MAX_LINE_CHARACTERS and not (rotated and len(data) < _READ_BYTES):
            data = data[: len(data) - unfinished]
        if not data:
            if rotated:
                self.close()
            return None
        first_line, start = self._line, os.pread(file.fileno(), _MARK_BYTES, 0)
        header = takewhile(lambda line: line.startswith(b"#"), start[: self._offset].splitlines(keepends=True))
        self._offset, self._line = self._offset + len(data), self._line + data.count(b"\n")
        self._mark = _mark(start[: self._offset])
        position = {
            "path": str(self._path.absolute()),
            "offset": self._offset,
            "line": self._line,
            "mark": self._mark,
            "time": time.time(),
        }
        texts = b"".join(header).decode(errors="replace"), data.decode(errors="replace")
        return Delivery(str(self._path), *texts, first_line, os.fstat(file.fileno()).st_mtime, position)

    def _is_intact(self, file: IO[bytes]) -> bool:
        """It is not once it has been cut short or written anew."""
        start = os.pread(file.fileno(), min(self._offset, _MARK_BYTES), 0)
        return os.fstat(file.fileno()).st_size >= self._offset and _mark(start) == self._mark

    def _watch_traffic(self, arrived: bool) -> None:
        if arrived:
            if self._stopped:
                self._notices.append(status_notice("Recovered", f"{self._path} is growing again."))
            self._last_rows, self._stopped = time.monotonic(), False
        elif not self._stopped and time.monotonic() - self._last_rows > TRAFFIC_TIMEOUT:
            message = f"{self._path} has not grown for {format_duration(TRAFFIC_TIMEOUT)}. Check that Zeek is running."
            self._notices.append(status_notice("Traffic_Stopped", message))
            self._stopped = True


def _mark(start: bytes) -> str:
    return hashlib.sha256(start).hexdigest()[:16]
