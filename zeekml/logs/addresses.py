"""IPv4 and IPv6 addresses as pairs of 64-bit numbers."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from socket import AF_INET, AF_INET6, inet_pton
from struct import Struct

import numpy as np
from numpy.typing import NDArray

from zeekml.logs.flows import Addresses

Network = IPv4Network | IPv6Network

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
    high, low = addresses["high"].copy(), addresses["low"].copy()
    inside, in_first_block = np.zeros(len(addresses), bool), high == 0  # where IPv4 lies
    for network in networks:
        first_high, first_low = parse_address(str(network.network_address))
        mask_high, mask_low = divmod(2**128 - network.num_addresses, 2**64)
        matches = high & np.uint64(mask_high) == first_high if first_high or not mask_low else in_first_block
        inside |= matches & (low & np.uint64(mask_low) == first_low) if mask_low else matches
    return inside
