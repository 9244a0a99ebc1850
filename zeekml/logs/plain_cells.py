"""Finding the cells of a row that is written as Zeek writes it, in compiled code."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from zeekml.compiled import inline
from zeekml.tables import Key, mix

Spans = NDArray[np.uint32]  # [cells, where each starts and ends]
_TAB, _NEWLINE, _QUOTE, _BACKSLASH, _COLON, _COMMA = b'\t\n"\\:,'
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _TRUE, _FALSE, _NULL = b"{}[]tfn"
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_IN_TOKEN = np.isin(np.arange(256), list(b"0123456789.+-truefalsn"))
PADDING = 8  # line feeds that follow the text, so that reading a little too far does no harm


class Text(NamedTuple):
    characters: NDArray[np.uint8]
    eights: NDArray[np.uint64]  # the eight bytes from each place on


def as_text(data: bytes) -> Text:
    padded = data + b"\n" * 2 * PADDING
    return Text(np.frombuffer(padded, np.uint8), np.ndarray(len(data) + PADDING, np.uint64, padded, strides=(1,)))


@inline
def hash_cell(text: Text, start: Any, end: Any, seed: Key) -> Key:
    key = np.uint64(seed) + np.uint64(end - start)
    for at in range(np.int64(start), np.int64(end), 8):
        key = mix(key, text.eights[np.uint64(at)] << np.uint64(8 * max(at + 8 - int(np.int64(end)), 0)))
    return key


@inline
def split_tsv(text: Text, start: int, columns: NDArray[np.uint64], cuts: NDArray[np.uint32], spans: Spans) -> int:
    """`columns` has each cell's column, and `cuts` is room for the row's. Return where the next row starts, or 0."""
    count, last, at, cuts[0] = np.uint64(1), np.uint64(len(cuts) - 1), start, start
    while text.characters[np.uint64(at)] != _NEWLINE:
        cuts[count] = at + 1
        count, at = count + np.uint64(text.characters[np.uint64(at)] == _TAB), at + 1
        if count > last:
            return 0
    cuts[count] = at + 1
    for cell in range(len(columns)):
        if columns[cell] < last:
            spans[cell, 0], spans[cell, 1] = cuts[columns[cell]], cuts[columns[cell] + np.uint64(1)] - 1
    return at + 1 if count == last else 0


@inline
def split_json(text: Text, row: int, keys: NDArray[np.uint64], numbers: int, spans: Spans) -> int:
    """`keys` has the hash of each cell's name, the `numbers` first. Return where the next row starts, or 0."""
    characters, before, at = text.characters, _OPEN, row
    spans[:] = 0
    while characters[at] == before and characters[at + 1] == _QUOTE:
        colon = _after_value(text, at + 1)
        if not colon or characters[colon] != _COLON:
            return 0
        key, start, before = hash_cell(text, at + 2, colon - 1, np.uint64(0)), colon + 1, _COMMA
        at = _after_list(text, start) if characters[start] == _OPEN_LIST else _after_value(text, start)
        cell, is_quoted = 0, characters[start] == _QUOTE
        for place in range(len(keys)):
            cell += (place + 1) * (keys[place] == key)
        is_text = is_quoted or characters[start] == _TRUE or characters[start] == _FALSE
        cell *= not (characters[start] == _NULL and at == start + 4)  # as if the key were absent
        if not at or (cell > numbers and not is_text):
            return 0
        if cell:
            spans[cell - 1, 0], spans[cell - 1, 1] = start + is_quoted, at - is_quoted
    return at + 2 if characters[at] == _CLOSE and characters[at + 1] == _NEWLINE else 0


@inline
def _after_list(text: Text, start: int) -> int:
    at = _after_value(text, start + 1)
    while at and text.characters[at] == _COMMA:
        at = _after_value(text, at + 1)
    return at + 1 if at and text.characters[at] == _CLOSE_LIST else 0


@inline
def _after_value(text: Text, start: int) -> int:
    """Return the place after a number, a Boolean, null or a string without escapes, or else 0."""
    if text.characters[start] != _QUOTE:
        for at in range(start, len(text.characters)):
            if not _IN_TOKEN[text.characters[np.uint64(at)]]:
                return at if at > start else 0
    for at in range(start + 1, len(text.eights), 8):
        eight = text.eights[np.uint64(at)]
        quotes, backslashes = eight ^ _ONES * np.uint64(_QUOTE), eight ^ _ONES * np.uint64(_BACKSLASH)
        stops = _below(quotes, 1) | _below(backslashes, 1) | _below(eight, 32)
        if stops:
            end = at + int(np.int64(trailing_zeros(stops))) // 8  # type: ignore[call-arg]
            return end + 1 if text.characters[end] == _QUOTE else 0
    return 0


@inline
def _below(eight: Key, limit: int) -> Key:
    """The lowest bit that is set in the result lies in the first byte that is below the limit."""
    return (eight - _ONES * np.uint64(limit)) & ~eight & _HIGH_BITS
