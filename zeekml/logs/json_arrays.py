"""JSON that is not one record on each line: an array, indented records, or a search tool's whole response."""

import io
import re

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import loop
from zeekml.logs.lines import MAX_LINE_BYTES

_NOT_LINES = re.compile(rb"(?:\xef\xbb\xbf)?\s*(\[\s*[{\]]|\{[ \t]*[\r\n])")
# Elasticsearch's, Splunk's and Azure's names for the list of records.
_RESPONSE = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{(?:(?!state).)*?"(?:hits|results|value|records)"\s*:\s*\[', re.DOTALL)
_QUOTE, _BACKSLASH, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _SPACE, _LINE_FEED = b'"\\{}[] \n'


def as_lines(stream: io.BufferedIOBase, head: bytes) -> io.BufferedIOBase:
    """Return a stream that has one record on each line. `head` is how this one begins."""
    is_response = bool(_RESPONSE.match(head))
    return _RecordLines(stream, is_response) if is_response or _NOT_LINES.match(head) else stream


class _RecordLines(io.BufferedIOBase):
    def __init__(self, stream: io.BufferedIOBase, in_lists: bool) -> None:
        self._stream, self._in_lists, self._state = stream, in_lists, np.zeros(4, np.int64)
        self._unfinished = 0  # bytes of the latest record

    def read1(self, size: int = -1) -> bytes:
        while self._unfinished < MAX_LINE_BYTES / 2 and (piece := self._stream.read1(size)):
            if lines := _cut(np.frombuffer(piece, np.uint8), self._in_lists, self._state).tobytes():
                self._unfinished = len(lines) - lines.rfind(b"\n") - 1 + self._unfinished * (b"\n" not in lines)
                return lines
        if self._unfinished >= MAX_LINE_BYTES / 2:
            raise EOFError("the record does not end, as when a quote or a brace is lost, so the rest is not read")
        if self._state[1] and not self._state[0]:
            raise EOFError("the list of records is not closed")
        return b""


@loop
def _cut(text: NDArray[np.uint8], in_lists: bool, state: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Copy the outermost objects, or with `in_lists` the outermost ones within a list."""
    depth, lists, quoted, escaped = state
    out, size = np.empty(2 * len(text), np.uint8), 0
    for byte in text:
        was_inside = depth > 0
        if escaped:
            escaped = 0
        elif quoted:
            escaped, quoted = int(byte == _BACKSLASH), int(byte != _QUOTE)
        elif byte == _QUOTE:
            quoted = 1
        elif byte == _OPEN and (depth or lists or not in_lists):
            depth += 1
        elif byte == _CLOSE and depth:
            depth -= 1
        elif not depth:
            lists = max(lists + (byte == _OPEN_LIST) - (byte == _CLOSE_LIST), 0)
        if depth or was_inside or not byte:  # a hole of zeros must show
            out[size], size = max(byte, _SPACE) if byte else 0, size + 1
        if was_inside and not depth:
            out[size], size = _LINE_FEED, size + 1
    state[0], state[1], state[2], state[3] = depth, lists, quoted, escaped
    return out[:size]
