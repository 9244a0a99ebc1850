"""The identities of a flow. Addresses are only ever keys, never inputs to a model."""

import numpy as np
from numba import njit

from zeekml.features.tables import Key, Record, mix
from zeekml.logs.flows import Direction

KEYS = np.dtype(
    [
        ("host", "u8"),  # the local host, in one direction
        ("pair", "u8"),  # the host and its peer
        ("channel", "u8"),  # the pair, port and protocol
        ("route", "u8"),  # the responder, port and protocol, whoever calls
        ("area", "u8"),  # the responder's prefix, port and protocol
        ("service", "u8"),  # the port and protocol
        ("network", "u8"),  # all traffic that goes this way
        ("clock", "f8"),
        ("excess", "f4"),  # the highest excess feature
        ("lot", "u4"),  # a number that is as good as random, and the same however often the flow is read
        ("stride", "u2"),  # in a flood, the detectors see one flow in so many
        ("direction", "u1"),
        ("is_new_host", "?"),
        ("may_be_odd", "?"),  # it has ended, is no retry, and its channel is busier than any like it was
    ],
    align=True,
)


@njit(cache=True)
def fill_keys(flow: Record, direction: int, keys: Record) -> None:
    inbound = direction == Direction.INBOUND.value
    way = np.uint64(direction)
    originator = mix(mix(way, flow["orig_h"]["high"]), flow["orig_h"]["low"])
    responder = mix(mix(way, flow["resp_h"]["high"]), flow["resp_h"]["low"])
    port = np.uint64(flow["resp_p"]) << np.uint64(8) | np.uint64(flow["proto"])
    keys["direction"] = direction
    keys["host"] = responder if inbound else originator
    keys["pair"] = mix(originator, responder)
    keys["channel"] = mix(keys["pair"], port)
    keys["lot"] = mix(keys["channel"] + flow["orig_p"], np.uint64(flow["ts"] * 1e6)) >> np.uint64(32)
    keys["route"] = mix(responder, port)
    keys["area"] = mix(mix(way + np.uint64(16), _prefix(flow["resp_h"])), port)
    # A service looks the same from inside whether its server is local or not.
    side = np.uint64(Direction.OUTBOUND.value) if direction == Direction.INTERNAL.value else way
    keys["network"] = mix(np.uint64(32), side)
    keys["service"] = mix(keys["network"], port)


@njit(cache=True)
def _prefix(address: Record) -> Key:
    """Services move within their provider's range: about a /16 in IPv4 and a /32 in IPv6."""
    return address["low"] >> np.uint64(16) if address["high"] == 0 else address["high"] >> np.uint64(32)
