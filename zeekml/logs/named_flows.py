"""What the other logs add to a flow. A batch has this field only if there are such logs."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zeekml.logs.flows import FLOW, Flows

# Text is held as words of eight bytes, which compiled code copies quickly.
NAME_WORDS, HOST_NAME_WORDS = 8, 3


class Evidence(IntEnum):
    """Why a flow has its name."""

    NONE = 0
    CLAIMED = 1  # the client says so, and nothing bears it out
    RESOLVED = 2  # a resolver's answer for that name led to the address
    PROXIED = 3  # a proxy was asked for it
    QUERIED = 4  # the flow asks a resolver about it


# What a DNS flow asked. Only names that the host had not asked for lately count.
QUERY_AMOUNTS = ("new_names", "name_bytes", "odd_records", "failed_names", "dead_domains")
NAMING = np.dtype(
    [
        ("name", "u8", NAME_WORDS),
        ("domain", "u8"),  # a key for the registered domain
        *((f"{end}_name", "u8", HOST_NAME_WORDS) for end in ("orig", "resp")),  # from DHCP
        *((f"{end}_machine", "u8") for end in ("orig", "resp")),  # the MAC address that has the lease
        *((name, "f4") for name in QUERY_AMOUNTS),
        ("evidence", "u1"),
        ("is_routine", "?"),  # the lookups are of a kind that programs make in great numbers
        ("is_unresolved", "?"),  # no lookup led to the address, though the sensor sees the host's lookups
    ],
    align=True,
)
NAMED_FLOW = np.dtype([*((name, FLOW[name]) for name in FLOW.names or ()), ("named", NAMING)], align=True)
Namings = NDArray[np.void]


def has_names(flows: Flows) -> bool:
    return flows.dtype == NAMED_FLOW


def with_names(flows: Flows, namings: Namings) -> Flows:
    parts = [part.view(np.uint8).reshape(len(part), part.itemsize) for part in (np.ascontiguousarray(flows), namings)]
    return np.hstack(parts).view(NAMED_FLOW).ravel()


def without_names(flows: Flows) -> Flows:
    """Return a copy."""
    raw = np.ascontiguousarray(flows.view(f"V{flows.itemsize}")).view(np.uint8).reshape(len(flows), flows.itemsize)
    return raw[:, : FLOW.itemsize].copy().view(FLOW).ravel()


def namings_of(flows: Flows) -> Namings:
    """Return a copy."""
    return flows["named"].copy() if has_names(flows) else np.zeros(len(flows), NAMING)


def to_words(texts: list[bytes], words: int) -> NDArray[np.uint64]:
    return np.array(texts, f"S{8 * words}").view(np.uint64).reshape(len(texts), words)


def to_texts(words: NDArray[np.uint64]) -> NDArray[np.bytes_]:
    return np.ascontiguousarray(words).view(f"S{8 * words.shape[1]}").ravel()


def to_text(words: Any) -> str:
    return np.array(words, np.uint64).tobytes().rstrip(b"\0").decode()
