"""The flow record that every stage shares."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Proto(IntEnum):
    UNKNOWN_TRANSPORT = 0
    TCP = 1
    UDP = 2
    ICMP = 3


class State(IntEnum):
    """Zeek's conn_state."""

    OTH = 0
    S0 = 1
    S1 = 2
    SF = 3
    REJ = 4
    S2 = 5
    S3 = 6
    RSTO = 7
    RSTR = 8
    RSTOS0 = 9
    RSTRH = 10
    SH = 11
    SHR = 12


class Direction(IntEnum):
    OUTBOUND = 0
    INTERNAL = 1
    INBOUND = 2
    MULTICAST = 3  # and broadcast


UNSET = -1
MAX_UID_BYTES = 40

# Every address is 128 bits: IPv4 is held in ::ffff:0:0/96, as Zeek holds it.
ADDRESS = np.dtype([("high", "u8"), ("low", "u8")], align=True)

FLOW = np.dtype(
    [
        ("ts", "f8"),
        ("duration", "f8"),  # this and the counts are 0 where the log has none
        ("orig_bytes", "f8"),
        ("resp_bytes", "f8"),
        ("orig_pkts", "f8"),
        ("resp_pkts", "f8"),
        ("orig_ip_bytes", "f8"),
        ("resp_ip_bytes", "f8"),
        ("missed_bytes", "f8"),
        ("orig_h", ADDRESS),
        ("resp_h", ADDRESS),
        ("orig_p", "u2"),
        ("resp_p", "u2"),
        ("proto", "u1"),
        ("conn_state", "u1"),
        ("local_orig", "i1"),  # 1, 0 or UNSET
        ("local_resp", "i1"),
        ("interim", "?"),  # a report on a connection that is still open
        ("service", "S15"),  # the first in alphabetical order, if Zeek names several
        ("history", "S24"),  # its start, if it is longer
        ("uid", f"S{MAX_UID_BYTES}"),
        ("line", "u4"),  # these two say where it was read, and are no part of its content
        ("file", "u4"),
    ],
    align=True,
)

Flows = NDArray[np.void]
Addresses = NDArray[np.void]


def ends(flows: Flows) -> NDArray[np.float64]:
    times: NDArray[np.float64] = flows["ts"] + flows["duration"]
    return times


def places(records: NDArray[np.void]) -> NDArray[np.float64]:
    """Return numbers that rise in the order in which the rows were filed."""
    numbers: NDArray[np.float64] = records["file"] * 2.0**32 + records["line"]
    return numbers


def join(parts: Sequence[NDArray[np.void]]) -> NDArray[np.void]:
    """Concatenate records as plain bytes, which is several times faster than field by field."""
    if not parts:
        return np.empty(0, FLOW)
    raw = np.dtype((np.void, parts[0].itemsize))
    return np.concatenate([part.view(raw) for part in parts]).view(parts[0].dtype)


def port_name(port: int, proto: int) -> str:
    # For ICMP, Zeek puts a type or a code where the port would be.
    return "ICMP" if proto == Proto.ICMP else f"{port}/{Proto(proto).name.lower()}"
