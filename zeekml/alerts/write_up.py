"""From an episode that crossed the threshold to its notice."""

from collections.abc import Callable

import numpy as np

from zeekml.alerts.notice import Notice
from zeekml.alerts.wording import SENTENCES, Seen
from zeekml.logs.addresses import format_address
from zeekml.logs.flows import Proto, port_name
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.units import format_duration, format_size, format_time

FIRING = np.dtype(
    [("kind", "i8"), ("score", "f8"), ("peaks", "f4", 2), ("incident", "u8"), ("began", "f8"), ("number", "i8")]
)

_count = "{:,.0f}".format
# For each excess feature: what it counts, the measure that holds that, and how to show it.
_DRIVERS: dict[str, tuple[str, str, Callable[[float], str]]] = {
    "probed_hosts": ("hosts probed", "probed_hosts", _count),
    "probed_ports": ("ports probed", "probed_ports", _count),
    "new_services": ("new ports", "new_services", _count),
    "burst": ("calls in 10 s", "burst", _count),
    "flows_minute": ("calls in a minute", "channel_flows_minute", _count),
    "flows_hour": ("calls in an hour", "channel_flows_hour", _count),
    "route_flows": ("calls from anyone in a minute", "route_flows", _count),
    "route_failures": ("failed calls from anyone in a minute", "route_failures", _count),
    "visits": ("separate calls", "visits", _count),
    "beats": ("calls at a steady pace", "beats", _count),
    "repeats": ("calls of one size", "repeats", _count),
    "spells": ("5-minute spells with a call", "spells", _count),
    "busy_seconds": ("busy time", "busy_seconds", format_duration),
    "sent_hour": ("sent in an hour", "channel_sent_hour", format_size),
}


def write_up(firing: np.void, flow: np.void, measures: np.void, clock: float) -> Notice:
    behaviour, incident = BEHAVIOURS[firing["kind"]], f"Z{firing['incident'] >> 24:010x}"
    src, dst = format_address(flow["orig_h"]), format_address(flow["resp_h"])
    values = dict(zip(measures.dtype.names or (), measures.item(), strict=True))
    drivers = []
    for feature in sorted(behaviour.features, key=lambda name: -values[name]):
        label, observed, show = _DRIVERS[name := feature.removeprefix("excess_")]
        if values[feature] >= 0.5:
            drivers.append([label, show(values[observed]), show(values[f"usual_{name}"])])
    msg = SENTENCES[behaviour.name](Seen(src, dst, port_name(flow["resp_p"], flow["proto"]), values))
    if firing["number"] > 1:
        msg = f"Still going on since {format_time(firing['began'])}: {msg}"
    reasons = ", ".join(f"{label} {observed} (usual {usual})" for label, observed, usual in drivers)
    return Notice(
        ts=float(clock),
        note=f"ZeekML::{behaviour.note}",
        msg=msg,
        incident=incident,
        number=int(firing["number"]),
        sub=f"incident {incident}, score {firing['score']:.2f}: {reasons}",
        uid=bytes(flow["uid"]),
        src=src,
        src_port=int(flow["orig_p"]),
        dst=dst,
        dst_port=int(flow["resp_p"]),
        proto=Proto(flow["proto"]).name.lower(),
        evidence={
            "behaviour": behaviour.name,
            "host": dst if values["is_inbound"] else src,
            "began": float(firing["began"]),
            "score": float(firing["score"]),
            "detectors": dict(zip(("SOVAE", "CNN-BiLSTM-AE"), firing["peaks"].tolist(), strict=True)),
            "drivers": drivers,
            "measures": values,
        },
    )
