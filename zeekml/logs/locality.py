"""Which hosts are local, and so which way a flow goes."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop
from zeekml.errors import ZeekmlError
from zeekml.logs.addresses import Network, Ranges, is_within, ranges_of
from zeekml.logs.flows import UNSET, Direction, Flows, Proto
from zeekml.tables import Record


def parse_networks(text: str) -> tuple[Network, ...]:
    return tuple(map(ip_network, text.split()))


ON_LINK = parse_networks("0.0.0.0/32 127.0.0.0/8 169.254.0.0/16 ::/127 fe80::/10")
PRIVATE = parse_networks("10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 fc00::/7")
_MULTICAST = parse_networks("224.0.0.0/4 255.255.255.255/32 ff00::/8")
_IPV4 = parse_networks("0.0.0.0/0")
_FROM_LOCAL, _TO_LOCAL, _TO_MANY = 1, 2, 4  # bits, whose sum is a place in the next table
_DIRECTIONS = np.array(
    [*[Direction.OUTBOUND] * 2, Direction.INBOUND, Direction.INTERNAL, *[Direction.MULTICAST] * 4], "u1"
)
_UNKNOWN_MACHINES = 0x0100 << 48  # the high half of a range that is never routed


def own_address(machine: int) -> tuple[int, int]:
    """Return one to stand for a machine whose real address stands for another."""
    return _UNKNOWN_MACHINES, machine


@dataclass(frozen=True)
class Locality:
    """`networks` are local. Unless `exclusive`, so is what the log marks local or, where it is silent, is private."""

    networks: tuple[Network, ...] = ()
    exclusive: bool = False
    # These two are from a training log that had the other logs beside it.
    uses_names: bool = False
    machines: tuple[tuple[int, tuple[int, int]], ...] = ()  # each MAC address, and the address that stands for it

    def is_local(self, flows: Flows, end: str) -> NDArray[np.bool_]:
        """`end` is "orig" or "resp"."""
        return self._places(flows) & (_FROM_LOCAL if end == "orig" else _TO_LOCAL) > 0

    def directions(self, flows: Flows) -> NDArray[np.uint8]:
        """A flow with no local end counts as outbound: it most often comes from a local range that nobody listed."""
        return _DIRECTIONS.take(self._places(flows))

    def has_no_local_end(self, flows: Flows) -> NDArray[np.bool_]:
        is_stray: NDArray[np.bool_] = self._places(flows) == 0
        return is_stray

    def _places(self, flows: Flows) -> NDArray[np.uint8]:
        ranges = map(ranges_of, (self.networks + ON_LINK, PRIVATE, _MULTICAST, _IPV4))
        return _place_ends(flows, self.exclusive, *ranges)

    def describe(self) -> str:
        listed = ", ".join(map(str, self.networks))
        marked = "as the log marks them, else private ranges"
        return listed if self.exclusive else f"{listed}, and {marked}" if listed else marked


@loop
def _place_ends(
    flows: Flows, exclusive: bool, local: Ranges, private: Ranges, multicast: Ranges, ipv4: Ranges
) -> NDArray[np.uint8]:
    places = np.empty(len(flows), np.uint8)
    for row in range(len(flows)):
        flow, high, low = flows[row], flows[row]["resp_h"]["high"], flows[row]["resp_h"]["low"]
        from_local = _is_local(flow["orig_h"], 0 if exclusive else flow["local_orig"], local, private)
        to_local = _is_local(flow["resp_h"], 0 if exclusive else flow["local_resp"], local, private)
        # The log has no netmasks, so a subnet's broadcast address is told by its last byte and its silence.
        to_many = np.uint8(low) == 0xFF and from_local and to_local and is_within(high, low, ipv4)
        to_many = to_many and flow["proto"] == Proto.UDP.value and flow["resp_bytes"] == 0
        to_many = to_many or is_within(high, low, multicast)
        places[row] = _FROM_LOCAL * from_local + _TO_LOCAL * to_local + _TO_MANY * to_many
    return places


@inline
def _is_local(address: Record, mark: int, local: Ranges, private: Ranges) -> bool:
    high, low = address["high"], address["low"]
    return mark == 1 or is_within(high, low, local) or (mark == UNSET and is_within(high, low, private))


def parse_local_nets(values: Iterable[str]) -> Locality:
    """Read `--local-nets` values: networks separated by commas, or the path of zeekctl's networks.cfg."""
    networks: list[Network] = []
    for value in values:
        if Path(value).is_file():
            lines = Path(value).read_text("utf-8-sig", errors="replace").splitlines()
            for number, line in enumerate(lines, 1):
                networks += [_network(word, f"{value}:{number}") for word in line.partition("#")[0].split()[:1]]
            networks += PRIVATE  # as Zeek adds them to networks.cfg
        else:
            networks += [_network(word, "--local-nets") for word in value.replace(",", " ").split()]
    return Locality(tuple(dict.fromkeys(networks)), exclusive=bool(networks))


def _network(text: str, where: str) -> Network:
    try:
        return ip_network(text.replace("[", "").replace("]", ""), strict=False)
    except ValueError:
        raise ZeekmlError(f"{where}: {text!r} is not a network such as 10.0.0.0/8, nor a networks.cfg file") from None
