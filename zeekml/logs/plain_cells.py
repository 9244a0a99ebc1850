"""Finding the cells of a row that is written as Zeek writes it, in compiled code."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from zeekml.compiled import WINDOW, inline, places_of
from zeekml.tables import Key, mix

Spans = NDArray[np.uint32]  # [cells, where each starts and ends]
_TAB, _NEWLINE, _QUOTE, _BACKSLASH, _COLON, _COMMA, _ZERO = b'\t\n"\\:,0'
_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _TRUE, _FALSE, _NULL = b"{}[]tfn"
_ONES, _HIGH_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_IN_TOKEN = np.isin(np.arange(256), list(b"0123456789.+-truefalsn"))
_MOST_DIGITS = 18  # that fit in 64 bits


class Text(NamedTuple):
    characters: NDArray[np.uint8]
    eights: NDArray[np.uint64]  # the eight bytes from each place on


def as_text(data: bytes) -> Text:
    padded = data + b"\n" * (WINDOW + 8)  # so that reading a little too far does no harm
    return Text(np.frombuffer(padded, np.uint8), np.ndarray(len(data) + WINDOW, np.uint64, padded, strides=(1,)))


@inline
def read_digits(text: Text, start: Any, end: Any) -> tuple[int, Any]:
    """Return the number that begins here, and where it ends."""
    value, at, end = 0, np.int64(start), min(np.int64(end), np.int64(start) + _MOST_DIGITS)
    while at < end and np.uint8(text.characters[np.uint64(at)] - _ZERO) <= 9:
        value, at = 10 * value + int(np.int64(text.characters[np.uint64(at)])) - _ZERO, at + 1
    return value, at


@inline
def copy_visible(text: Text, start: Any, size: Any, words: NDArray[np.uint64]) -> bool:
    """Copy as much of a cell as fits. Return whether it is whole, and is all visible ASCII."""
    others = np.uint64(0)
    for place in range(min((size + 7) >> 3, len(words))):
        wanted = ~np.uint64(0) >> np.uint64(8 * max(8 * place + 8 - size, 0))
        words[place] = eight = text.eights[np.uint64(start + 8 * place)] & wanted
        others |= (_below(eight, ord("!")) | (eight + _ONES | eight) & _HIGH_BITS) & wanted
    return bool(size <= 8 * len(words) and not others)


@inline
def hash_cell(text: Text, start: Any, end: Any, seed: Key) -> Key:
    key = np.uint64(seed) + np.uint64(end - start)
    for at in range(np.int64(start), np.int64(end), 8):
        key = mix(key, text.eights[np.uint64(at)] << np.uint64(8 * max(at + 8 - int(np.int64(end)), 0)))
    return key


@inline
def split_tsv(text: Text, start: int, columns: NDArray[np.uint64], cuts: NDArray[np.uint32], spans: Spans) -> int:
    """Return where the next row starts, or 0. `columns` has each cell's column.

    `cuts` is room for the start of each column and of the next row, and a WINDOW more.
    """
    count, last, window, cuts[0] = np.uint64(1), np.uint64(len(cuts) - WINDOW - 1), start - WINDOW, start
    line_feeds = np.uint64(0)
    while not line_feeds:
        window += WINDOW
        address = np.intp(text.characters.ctypes.data) + window
        line_feeds = places_of(address, _NEWLINE)  # type: ignore[call-arg]
        tabs = places_of(address, _TAB) & line_feeds - np.uint64(1) & ~line_feeds
        while tabs:
            cuts[count] = window + _lowest_bit(tabs) + 1
            count, tabs = count + np.uint64(1), tabs & tabs - np.uint64(1)
        if count > last:
            return 0
    at = window + _lowest_bit(line_feeds)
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
            end = at + _lowest_bit(stops) // 8
            return end + 1 if text.characters[end] == _QUOTE else 0
    return 0


@inline
def _lowest_bit(bits: Key) -> int:
    """Return its place, or 64 if none is set."""
    return int(np.int64(trailing_zeros(bits)))  # type: ignore[call-arg]


@inline
def _below(eight: Key, limit: int) -> Key:
    """The lowest bit that is set in the result lies in the first byte that is below the limit."""
    return (eight - _ONES * np.uint64(limit)) & ~eight & _HIGH_BITS
