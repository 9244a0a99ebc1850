"""Which hosts are local, and so which way a flow goes."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_network
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zeekml.errors import ZeekmlError
from zeekml.logs.addresses import Network, within
from zeekml.logs.flows import UNSET, Direction, Flows, Proto


def parse_networks(text: str) -> tuple[Network, ...]:
    return tuple(map(ip_network, text.split()))


ON_LINK = parse_networks("0.0.0.0/32 127.0.0.0/8 169.254.0.0/16 ::/127 fe80::/10")
PRIVATE = parse_networks("10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 fc00::/7")
_MULTICAST = parse_networks("224.0.0.0/4 255.255.255.255/32 ff00::/8")
_IPV4 = parse_networks("0.0.0.0/0")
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
        addresses, marked = flows[f"{end}_h"], flows[f"local_{end}"]
        local = within(addresses, self.networks + ON_LINK)
        if not self.exclusive:
            local |= marked == 1
            if (unmarked := marked == UNSET).any():
                local |= unmarked & within(addresses, PRIVATE)
        return local

    def directions(self, flows: Flows) -> NDArray[np.uint8]:
        """A flow with no local end counts as outbound: it most often comes from a local range that nobody listed."""
        from_local, to_local = self.is_local(flows, "orig"), self.is_local(flows, "resp")
        # The log has no netmasks, so a subnet's broadcast address is told by its last byte and its silence.
        broadcast = from_local & to_local & (flows["resp_h"]["low"] & 0xFF == 0xFF) & within(flows["resp_h"], _IPV4)
        broadcast &= (flows["proto"] == Proto.UDP) & (flows["resp_bytes"] == 0)
        return np.select(
            [broadcast | within(flows["resp_h"], _MULTICAST), from_local & to_local, to_local],
            [Direction.MULTICAST, Direction.INTERNAL, Direction.INBOUND],
            Direction.OUTBOUND,
        ).astype(np.uint8)

    def has_no_local_end(self, flows: Flows) -> NDArray[np.bool_]:
        return ~(self.is_local(flows, "orig") | self.is_local(flows, "resp") | within(flows["resp_h"], _MULTICAST))

    def describe(self) -> str:
        listed = ", ".join(map(str, self.networks))
        marked = "as the log marks them, else private ranges"
        return listed if self.exclusive else f"{listed}, and {marked}" if listed else marked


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
