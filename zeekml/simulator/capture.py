"""Simulated flows as a packet capture, for a real Zeek to read with -C."""

import struct
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

_MAX_PAYLOAD = 64
_MAX_DURATION = 50.0  # within Zeek's idle timeouts, which would split the flow
_SYN, _FIN, _RST, _ACK = 2, 1, 4, 16
# Every frame is padded to one size, and IP's length says where the packet ends.
_FRAME = np.dtype(
    [
        ("seconds", "<u4"), ("microseconds", "<u4"), ("lengths", "<u4", 2),
        ("macs", "V12"), ("ethertype", ">u2"),
        ("version", ">u2"), ("ip_length", ">u2"), ("fragment", "V4"), ("ttl", "u1"), ("proto", "u1"),
        ("checksum", "V2"), ("addresses", ">u4", 2),
        ("ports", ">u2", 2), ("sequence", ">u4"), ("acknowledged", ">u4"), ("flags", ">u2"), ("window", ">u2"),
        ("rest", f"V{4 + _MAX_PAYLOAD}"),
    ]
)  # fmt: skip
# For each protocol and state, its packets: whether from the originator, the share of the duration gone, TCP's flags,
# and whether it has the payload.
_PACKETS = {
    ("tcp", "SF"): [
        (True, 0.0, _SYN, False), (False, 0.0, _SYN | _ACK, False), (True, 0.1, _ACK, True), (False, 0.5, _ACK, True),
        (True, 1.0, _FIN | _ACK, False), (False, 1.0, _FIN | _ACK, False),
    ],
    ("tcp", "REJ"): [(True, 0.0, _SYN, False), (False, 0.0, _RST | _ACK, False)],
    ("tcp", "S0"): [(True, 0.0, _SYN, False)],
    ("udp", "SF"): [(True, 0.0, 0, True), (False, 1.0, 0, True)],
    ("udp", "S0"): [(True, 0.0, 0, True)],
}  # fmt: skip


def write_capture(path: Path, flows: pl.DataFrame) -> int:
    """Return the number of flows written: those of IPv4, each with its payloads cut to a few bytes."""
    flows = flows.filter(~pl.col("id.orig_h").str.contains(":"))
    # Zeek takes flows with the same ends for one, which only a source port below 1024 is meant to ask for.
    port, fresh = pl.col("id.orig_p"), 32768 + pl.int_range(pl.len()).over("id.orig_h") % 28000
    flows = flows.sort("ts").with_columns(pl.when(port < 1024).then(port).otherwise(fresh))
    parts = [
        _frames(group, str(proto), str(state))
        for (proto, state), group in flows.group_by("proto", "conn_state", maintain_order=True)
    ]
    frames = np.concatenate(parts, dtype=_FRAME)
    with path.open("wb") as file:
        file.write(struct.pack("<IHHQII", 0xA1B2C3D4, 2, 4, 0, 65535, 1))
        frames[np.lexsort([frames["microseconds"], frames["seconds"]])].tofile(file)
    return len(flows)


def _frames(flows: pl.DataFrame, proto: str, state: str) -> NDArray[np.void]:
    def addresses(column: pl.Series) -> NDArray[Any]:
        return column.replace_strict({text: int(IPv4Address(text)) for text in column.unique()}).to_numpy()

    hosts = np.stack([addresses(flows["id.orig_h"]), addresses(flows["id.resp_h"])], 1)
    ports = flows.select("id.orig_p", "id.resp_p").to_numpy()
    payloads = 1 + flows.select("orig_bytes", "resp_bytes").to_numpy() % _MAX_PAYLOAD
    sent = np.full((len(flows), 2), 1000)
    frames = np.zeros((len(_PACKETS[proto, state]), len(flows)), _FRAME)
    for step, (packet, (forward, share, flags, has_payload)) in enumerate(
        zip(frames, _PACKETS[proto, state], strict=True)
    ):
        side, way = int(not forward), 1 if forward else -1
        payload = payloads[:, side] * has_payload
        when = ((flows["ts"] + share * flows["duration"].clip(0, _MAX_DURATION)).to_numpy() * 1e6).astype(
            np.int64
        ) + 100 * step
        packet["seconds"], packet["microseconds"] = np.divmod(when, 10**6)
        packet["lengths"], packet["ethertype"], packet["version"], packet["ttl"] = (
            _FRAME.itemsize - 16,
            0x800,
            0x4500,
            64,
        )
        packet["addresses"], packet["ports"] = hosts[:, ::way], ports[:, ::way]
        if proto == "udp":
            packet["proto"], packet["ip_length"], packet["sequence"] = 17, 28 + payload, (8 + payload) << 16
            continue
        packet["proto"], packet["ip_length"], packet["flags"], packet["window"] = 6, 40 + payload, 0x5000 | flags, 65535
        packet["sequence"], packet["acknowledged"] = sent[:, side], sent[:, 1 - side] * bool(flags & _ACK)
        sent[:, side] += payload + bool(flags & (_SYN | _FIN))
    return frames.ravel()
