"""A log that the daemon adds to."""

import os
import re
from pathlib import Path

from zeekml.errors import ZeekmlError

_MAX_HELD_CHARACTERS = 1_000_000


class Appender:
    """It opens the file for each write, so logrotate needs no signal. What cannot be written is tried again."""

    def __init__(self, path: Path, header: str) -> None:
        self.path, self._header, self._held = path, header, ""
        if path.is_file() and path.stat().st_size:
            expected = re.findall("#fields.*\n", header) or ['{"ts": ']  # JSON lines have no header
            with path.open("rb") as file:
                start = file.read(4096)
            if expected[0].encode() not in start or not (header or b'"note": ' in start):
                raise ZeekmlError(f"{path} holds another kind of log; choose a file of its own")
        path.open("ab").close()

    def write(self, text: str) -> None:
        """Append the text. On failure, remove any partly written line and raise OSError."""
        text = self._held + text
        self._held = text if len(text) <= _MAX_HELD_CHARACTERS else self._held
        if not text:
            return
        with self.path.open("ab", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            data = memoryview((text if size else self._header + text).encode())
            try:
                while data:
                    data = data[file.write(data) :]
            except OSError:
                if self.path.is_file():
                    file.truncate(size)
                raise
        self._held = ""
