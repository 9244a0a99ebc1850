"""Working out a site's own public networks from flows in which neither end is marked local."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_network

from zeekml.logs.addresses import Network

Address = IPv4Address | IPv6Address
Pairs = Mapping[tuple[Address, Address], float]  # flows between two addresses

_SITE_PREFIX = {4: 16, 6: 48}
_SUBNET_PREFIX = {4: 24, 6: 64}
_MIN_PEERS = 3
_MAX_NETWORKS = 8
_MIN_SHARE = 0.02


def infer_networks(pairs: Pairs) -> tuple[list[Network], float]:
    """Return the site's networks, and the share of these flows that they leave unexplained.

    Every flow past a sensor has an end at its site. So the site's prefix is a hub: it talks to many prefixes, which
    talk to little else.
    """
    total = sum(pairs.values())
    left = [(a, b, _site(a), _site(b), flows) for (a, b), flows in pairs.items()]
    networks: list[Network] = []
    while left and len(networks) < _MAX_NETWORKS:
        peers: dict[int, set[int]] = defaultdict(set)
        traffic: Counter[int] = Counter()
        for _, _, site_a, site_b, flows in left:
            traffic.update(dict.fromkeys({site_a, site_b}, flows))
            if site_a != site_b:
                peers[site_a].add(site_b)
                peers[site_b].add(site_a)
        hub = max(traffic, key=lambda site: (len(peers[site]), traffic[site], site))
        spread = sum(len(peers[peer]) for peer in peers[hub]) / max(len(peers[hub]), 1)
        if len(peers[hub]) < _MIN_PEERS * max(spread, 1) or traffic[hub] < _MIN_SHARE * total:
            break
        hosts = {a if site_a == hub else b for a, b, site_a, site_b, _ in left if (site_a == hub) != (site_b == hub)}
        networks.append(network := _enclosing(hosts))
        left = [pair for pair in left if pair[0] not in network and pair[1] not in network]
    return networks, sum(pair[-1] for pair in left) / total


def _site(address: Address) -> int:
    return int(address) >> (address.max_prefixlen - _SITE_PREFIX[address.version]) << 1 | (address.version == 6)


def _enclosing(hosts: set[Address]) -> Network:
    """A lone IPv4 host is likely a rented server, whose neighbours are strangers."""
    first, last = min(hosts, key=int), max(hosts, key=int)
    shared = first.max_prefixlen - (int(first) ^ int(last)).bit_length()
    lone = len(hosts) == 1 and first.version == 4
    return ip_network((first, shared if lone else min(shared, _SUBNET_PREFIX[first.version])), strict=False)
