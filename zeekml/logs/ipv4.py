"""A column of IPv4 addresses at once. A scan brings too many to parse one by one."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.compiled import inline, loop

_DOT, _ZERO = ord("."), ord("0")


def parse_ipv4(text: pl.Series) -> NDArray[np.uint64]:
    """Return the low half of each address, or 0 where a cell is anything but four plain octets."""
    characters = np.frombuffer(text.str.join().item().encode(), np.uint8)
    return _parse(characters, text.str.len_bytes().fill_null(0).to_numpy().astype(np.int64))


@loop
def _parse(characters: NDArray[np.uint8], lengths: NDArray[np.int64]) -> NDArray[np.uint64]:
    halves, end = np.zeros(len(lengths), np.uint64), 0
    for row, length in enumerate(lengths):
        halves[row], end = read_ipv4(characters, end, end + length), end + length
    return halves


@inline
def read_ipv4(characters: NDArray[np.uint8], start: Any, end: Any) -> int:
    address, octet, dots, sound = 0xFFFF, -1, 0, end - start <= 15
    for at in range(start, end if sound else start):
        digit = np.int64(characters[np.uint64(at)]) - _ZERO
        if digit == _DOT - _ZERO:
            sound &= octet >= 0
            address, octet, dots = address << 8 | octet, -1, dots + 1
        else:
            sound &= (digit >= 0) & (digit <= 9) & (octet != 0)  # a leading zero means octal to some
            octet = 10 * max(octet, 0) + int(digit)
            sound &= octet <= 255
    return address << 8 | octet if sound and dots == 3 and octet >= 0 else 0
