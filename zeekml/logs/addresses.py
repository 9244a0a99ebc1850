"""IPv4 and IPv6 addresses as pairs of 64-bit numbers."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from socket import AF_INET, AF_INET6, inet_pton
from struct import Struct

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop
from zeekml.logs.flows import Addresses

Network = IPv4Network | IPv6Network
Ranges = NDArray[np.uint64]  # for each network, the halves of its first address and of its mask

_IPV4_PREFIX = bytes(10) + b"\xff\xff"
_HALVES = Struct(">QQ")


def parse_address(text: str) -> tuple[int, ...]:
    try:
        return _HALVES.unpack(inet_pton(AF_INET6, text) if ":" in text else _IPV4_PREFIX + inet_pton(AF_INET, text))
    except OSError:
        raise ValueError(f"{text} is not an address") from None


def to_ip(high: int, low: int) -> IPv4Address | IPv6Address:
    address = IPv6Address(int(high) << 64 | int(low))
    return address.ipv4_mapped or address


def format_address(address: np.void) -> str:
    return str(to_ip(address["high"], address["low"]))


def within(addresses: Addresses, networks: Iterable[Network]) -> NDArray[np.bool_]:
    return _within(addresses["high"].copy(), addresses["low"].copy(), ranges_of(tuple(networks)))


@lru_cache(maxsize=4096)
def ranges_of(networks: tuple[Network, ...]) -> Ranges:
    rows = [(*parse_address(str(each[0])), *divmod(2**128 - each.num_addresses, 2**64)) for each in networks]
    return np.array(rows, np.uint64).reshape(-1, 4)


@loop
def _within(high: NDArray[np.uint64], low: NDArray[np.uint64], ranges: Ranges) -> NDArray[np.bool_]:
    inside = np.empty(len(high), np.bool_)
    for row in range(len(high)):
        inside[row] = is_within(high[row], low[row], ranges)
    return inside


@inline
def is_within(high: np.uint64, low: np.uint64, ranges: Ranges) -> bool:
    for row in range(len(ranges)):
        if low & ranges[row, 3] == ranges[row, 1] and high & ranges[row, 2] == ranges[row, 0]:
            return True
    return False
