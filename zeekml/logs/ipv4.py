"""A column of IPv4 addresses at once. A scan brings too many to parse one by one."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.compiled import inline, loop
from zeekml.logs.plain_cells import Text, as_text, read_digits

_DOT, _ZERO = b".0"


def parse_ipv4(text: pl.Series) -> NDArray[np.uint64]:
    """Return the low half of each address, or 0 where a cell is anything but four plain octets."""
    joined = as_text(text.str.join().item().encode())
    return _parse(joined, text.str.len_bytes().fill_null(0).to_numpy().astype(np.int64))


@loop
def _parse(text: Text, lengths: NDArray[np.int64]) -> NDArray[np.uint64]:
    halves, end = np.zeros(len(lengths), np.uint64), 0
    for row, length in enumerate(lengths):
        halves[row], end = read_ipv4(text, end, end + length), end + length
    return halves


@inline
def read_ipv4(text: Text, start: Any, end: Any) -> int:
    address, at, is_sound = 0xFFFF, np.int64(start), True
    for place in range(4):
        octet, after = read_digits(text, min(at, np.int64(end)), end)
        has_leading_zero = (after > at + 1) & (text.characters[np.uint64(at)] == _ZERO)  # which means octal to some
        is_whole = after == end if place == 3 else text.characters[np.uint64(after)] == _DOT
        is_sound &= (after > at) & (octet <= 255) & is_whole & (not has_leading_zero)
        address, at = address << 8 | octet, after + 1
    return address * is_sound
