"""The short way from Zeek's own rows to flows. If any row of a block is unusual, all are left to rows.py."""

import secrets
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import WINDOW, inline, loop
from zeekml.logs.addresses import parse_address
from zeekml.logs.columns import INTERIM_PATHS
from zeekml.logs.flows import FLOW, Flows
from zeekml.logs.ipv4 import read_ipv4
from zeekml.logs.lines import Block
from zeekml.logs.plain_cells import Spans, Text, as_text, copy_visible, hash_cell, read_digits, split_json, split_tsv
from zeekml.logs.rows import COUNTS, MAX_COUNT, MAX_DURATION, WORDS, YEAR_1990, YEAR_2200, parse_word
from zeekml.tables import Key, Record

# The amounts are in FLOW's order, and come first there too.
_CELLS = ("ts", "duration", *COUNTS, "id.orig_p", "id.resp_p", "uid", "id.orig_h", "id.resp_h", *WORDS, "_path")
_ORIG_P, _RESP_P, _UID, _ORIG_H, _RESP_H, _PATH = map(
    _CELLS.index, ("id.orig_p", "id.resp_p", "uid", "id.orig_h", "id.resp_h", "_path")
)
_WORD_CELLS = len(_CELLS) - _ORIG_H  # an address that is not IPv4 is a word too
_FIELDS = ("orig_h", "resp_h", *(word.field for word in WORDS.values()))
# A flow is written eight bytes at a time. These are places in it, and the most that one of _FIELDS spans.
_PLACES = np.array([FLOW.fields[name][1] // 8 for name in _FIELDS], np.uint64)  # type: ignore[index]
_UID_AT, _LINE_AT = (FLOW.fields[name][1] // 8 for name in ("uid", "line"))  # type: ignore[index]
_SPAN = 3
_NO_VALUE = bytes(8 * _SPAN)
_MOST_WORDS = 2**16 - 1  # different ones in a block
_LONGEST_CACHED = 100  # bytes
_SEED = np.uint64(secrets.randbits(63))  # so that no log can be made to collide
_ZERO, _DOT, _DASH, _EXPONENT, _HASH = b"0.-e#"
_POWERS = 10.0 ** np.arange(23)


def read_tsv(block: Block, columns: Mapping[str, int], width: int) -> tuple[Flows, Block] | None:
    """Return the flows up to any comment, and the rest of the block."""
    return _read(block, np.array([columns.get(name, width) for name in _CELLS], np.uint64), width)


def read_json(block: Block) -> Flows | None:
    found = _read(block, _json_keys(), 0)
    return found[0] if found and not found[1].data else None


@cache
def _json_keys() -> NDArray[np.uint64]:
    return np.array([hash_cell(as_text(name.encode()), 0, len(name), np.uint64(0)) for name in _CELLS], np.uint64)


def _read(block: Block, cells: NDArray[np.uint64], width: int) -> tuple[Flows, Block] | None:
    flows, codes = np.zeros(block.size, FLOW), np.zeros((block.size, _WORD_CELLS), np.uint16)
    raw = flows.view(np.uint64).reshape(-1, FLOW.itemsize // 8)
    views = flows, raw, raw.view(np.float64)
    count, end, words = _read_rows(as_text(block.data), cells, width, _SEED, block.first, *views, codes)
    if not count or block.data[end : end + 1] not in (b"", b"#"):
        return None
    try:
        values = b"".join([_value(cell, block.data[start:stop]) for cell, start, stop in words.tolist()])
    except KeyError, ValueError:
        return None
    _fill_words(raw[:count], codes, np.frombuffer(_NO_VALUE + values, np.uint64).reshape(-1, _SPAN))
    return flows[:count], Block(block.data[end:], block.first + count)


def _value(cell: int, text: bytes) -> bytes:
    """Return the bytes at this word's place in a flow that has nothing else."""
    return (_parse if len(text) < _LONGEST_CACHED else _parse.__wrapped__)(cell, text)


@lru_cache(maxsize=2**15)
def _parse(cell: int, text: bytes) -> bytes:
    word = text.decode(errors="replace")
    if cell == _PATH:
        if word in INTERIM_PATHS:
            raise ValueError(word)
        return _NO_VALUE
    flow = np.zeros((), FLOW)
    flow[_FIELDS[cell - _ORIG_H]] = parse_word(WORDS[_CELLS[cell]].parse if cell > _RESP_H else parse_address, word)
    return flow.tobytes()[8 * _PLACES[cell - _ORIG_H] :][: 8 * _SPAN]


@loop
def _read_rows(
    text: Text,
    cells: NDArray[np.uint64],
    width: int,
    seed: Key,
    line: int,
    flows: Flows,
    raw: NDArray[np.uint64],
    amounts: NDArray[np.float64],
    codes: NDArray[np.uint16],
) -> tuple[int, int, NDArray[np.uint32]]:
    """Return how many rows were plain, where they end, and the cell and span of each different word.

    With a `width`, `cells` are columns of TSV, and without it the keys of JSON.
    """
    spans, cuts = np.zeros((len(cells), 2), np.uint32), np.zeros(width + 1 + WINDOW, np.uint32)
    slots, keys = np.zeros(2 * (_MOST_WORDS + 1), np.uint16), np.empty(_MOST_WORDS + 1, np.uint64)
    words, count, at = np.empty((_MOST_WORDS + 1, 3), np.uint32), 0, 0
    for row in range(len(flows)):
        flow = flows[row]
        end = split_tsv(text, at, cells, cuts, spans) if width else split_json(text, at, cells, _UID, spans)
        is_plain = end > 0 and text.characters[at] != _HASH and count + _WORD_CELLS <= _MOST_WORDS
        if not (is_plain and _read_numbers(text, spans, flow, amounts[row]) and _read_uid(text, spans, raw[row])):
            return row, at, words[1 : count + 1]
        for cell in range(_ORIG_H, len(spans)):
            start, stop = spans[cell, 0], spans[cell, 1]
            low = read_ipv4(text, start, stop) if cell <= _RESP_H else 0
            if low:
                (flow["orig_h"] if cell == _ORIG_H else flow["resp_h"])["low"] = low
                continue
            key = hash_cell(text, start, stop, seed + np.uint64(cell << 32)) * np.uint64(0x9E3779B97F4A7C15)
            slot = key >> np.uint64(47)
            while slots[slot] and keys[slots[slot]] != key:
                slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
            if not slots[slot]:
                slots[slot], count = count + 1, count + 1
                keys[count], words[count, 0], words[count, 1], words[count, 2] = key, cell, start, stop
            codes[row, cell - _ORIG_H] = slots[slot]
        flow["line"], at = line + row, end
    return len(flows), at, words[1 : count + 1]


@loop
def _fill_words(raw: NDArray[np.uint64], codes: NDArray[np.uint16], values: NDArray[np.uint64]) -> None:
    for row in range(len(raw)):
        for cell in range(len(_PLACES)):
            for place in range(_SPAN):
                raw[row, _PLACES[cell] + np.uint64(place)] |= values[codes[row, cell], place]


@inline
def _read_numbers(text: Text, spans: Spans, flow: Record, amounts: NDArray[np.float64]) -> bool:
    is_plain = True
    for cell in range(_UID):
        start, end = np.int64(spans[cell, 0]), np.int64(spans[cell, 1])
        whole, at = read_digits(text, start, end)
        value, first = float(whole), text.characters[np.uint64(start)]
        is_plain &= (at <= start + 1) | (first != _ZERO)
        if cell < 2 and start < at < end:
            value, at = _with_decimals(text, value, at, end)
        is_unset = (end == start + 1) & (first == _DASH) & (cell != _RESP_P)
        is_plain &= ((at == end) | is_unset) & (value <= (MAX_COUNT if cell < _ORIG_P else 65535))
        if cell < _ORIG_P:
            amounts[cell] = value
        elif cell == _ORIG_P:
            flow["orig_p"] = whole
        else:
            flow["resp_p"], is_plain = whole, is_plain and bool(end > start)
    return bool(is_plain and YEAR_1990 <= flow["ts"] < YEAR_2200 and flow["duration"] <= MAX_DURATION)


@inline
def _with_decimals(text: Text, value: float, at: Any, end: Any) -> tuple[float, Any]:
    """Read on in a number such as 1.5 or 9.5e-7, and round it to microseconds."""
    if text.characters[at] == _DOT and at + 1 < end:
        decimals, after = read_digits(text, at + 1, end)
        value, at = value + decimals / _POWERS[after - at - 1], read_digits(text, after, end)[1]
    if at + 2 < end and text.characters[at] == _EXPONENT and text.characters[at + 1] == _DASH:
        power, at = read_digits(text, at + 2, min(end, at + 4))
        value /= 10.0 ** float(power)
    return float(np.rint(value * 1e6) / 1e6), at


@inline
def _read_uid(text: Text, spans: Spans, raw: NDArray[np.uint64]) -> bool:
    start, size = np.int64(spans[_UID, 0]), np.int64(spans[_UID, 1] - spans[_UID, 0])
    is_unset = size == 1 and text.characters[start] == _DASH
    return bool(is_unset or copy_visible(text, start, size, raw[_UID_AT:_LINE_AT]))
