"""Making conn.log rows."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

_HISTORIES = {"SF": "ShADadFf", "RSTO": "ShADadR", "REJ": "Sr", "S0": "S"}


def connections(
    random: np.random.Generator,
    ts: NDArray[np.float64],
    orig_h: Any,
    resp_h: Any,
    port: Any,
    *,
    proto: str = "tcp",
    service: str | None = None,
    state: str = "SF",
    duration: Any = 0.0,
    sent: Any = 0,
    received: Any = 0,
) -> pl.DataFrame:
    """Each `Any` is one value for all the flows, or an array with one for each."""

    def each(value: Any) -> NDArray[Any]:
        return np.broadcast_to(value, len(ts))

    def text(value: Any) -> pl.Series:
        return pl.Series(each(value).tolist(), dtype=pl.String)

    tcp = proto == "tcp"
    handshake = 4 if tcp and state in ("SF", "RSTO") else 0
    sent, received = each(sent).astype(np.int64), each(received).astype(np.int64)
    orig_pkts = np.maximum(handshake + -(-sent // 1400) + received // 5600, 1)
    resp_pkts = handshake + -(-received // 1400) + sent // 5600 + (state == "REJ")
    header = 52 if tcp else 28
    return pl.DataFrame(
        {
            "ts": ts,
            "uid": "C" + pl.Series(random.integers(10**16, 10**17, len(ts))).cast(pl.String),
            "id.orig_h": text(orig_h),
            "id.orig_p": random.integers(32768, 61000, len(ts)),
            "id.resp_h": text(resp_h),
            "id.resp_p": each(port).astype(np.int64),
            "proto": text(proto),
            "service": text(service),
            "duration": each(duration).astype(np.float64),
            "orig_bytes": sent,
            "resp_bytes": received,
            "conn_state": text(state),
            "history": text(_HISTORIES[state] if tcp else "Dd" if state == "SF" else "D"),
            "orig_pkts": orig_pkts,
            "orig_ip_bytes": sent + header * orig_pkts,
            "resp_pkts": resp_pkts,
            "resp_ip_bytes": received + header * resp_pkts,
        }
    )


def public_addresses(random: np.random.Generator, count: int, networks: int = 16_000) -> NDArray[np.str_]:
    """Return made-up IPv4 addresses, spread over so many /16 networks from 23.0.0.0 up."""
    network, host = random.integers(networks, size=count), random.integers(1, 255, (2, count))
    octets = pl.DataFrame([23 + network % 64, network // 64, *host])
    return np.array(octets.select(pl.concat_str(pl.all(), separator=".")).to_series().to_list(), np.str_)
