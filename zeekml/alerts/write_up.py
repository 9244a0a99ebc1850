"""From an episode that crossed the threshold to its notice."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from zeekml.alerts.evidence import Evidence
from zeekml.alerts.notice import Notice
from zeekml.alerts.wording import SENTENCES, Seen
from zeekml.features.catalog import STREAK_FEATURES
from zeekml.logs.addresses import format_address
from zeekml.logs.flows import Proto, port_name
from zeekml.models.behaviours import BEHAVIOURS, Behaviour
from zeekml.models.kinds import DETECTORS, TITLES
from zeekml.units import format_duration, format_size, format_time

FIRING = np.dtype(
    [
        ("kind", "i8"),
        ("score", "f8"),
        ("incident", "u8"),
        ("began", "f8"),
        ("number", "i8"),
        ("peaks", "f4", len(DETECTORS)),
    ]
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
_share = "{:.0%}".format
_CONTEXT: dict[str, tuple[str, Callable[[float], str]]] = {
    "host_flows_minute": ("the host's calls in a minute", _count),
    "host_flows_hour": ("the host's calls in an hour", _count),
    "host_failures_minute": ("the host's failed calls in a minute", _count),
    "host_failures_hour": ("the host's failed calls in an hour", _count),
    "channel_flows_minute": ("calls in a minute", _count),
    "channel_flows_hour": ("calls in an hour", _count),
    "channel_sent_hour": ("sent in an hour", format_size),
    "gap_regularity": ("steadiness of pace", _share),
    "size_regularity": ("sameness of size", _share),
}


def write_up(firing: np.void, evidence: Evidence, row: int, threshold: float) -> Notice:
    flow, measures = evidence.rows.flows[row], evidence.rows.measures[row]
    behaviour, incident = BEHAVIOURS[firing["kind"]], f"Z{firing['incident'] >> 24:010x}"
    src, dst = format_address(flow["orig_h"]), format_address(flow["resp_h"])
    values = dict(zip(measures.dtype.names or (), measures.item(), strict=True))
    values["streak"] = float(evidence.streaks[row])
    drivers = _excesses(behaviour, values) if behaviour.features else _misfits(evidence.errors[row], values)
    msg = SENTENCES[behaviour.name](Seen(src, dst, port_name(flow["resp_p"], flow["proto"]), values))
    if firing["number"] > 1:
        msg = f"Still going on since {format_time(firing['began'])}: {msg}"
    score, peaks = float(firing["score"]) / threshold, (firing["peaks"] / threshold).tolist()
    reasons = ", ".join(f"{label} {observed} (usual {usual})" for label, observed, usual in drivers)
    return Notice(
        ts=float(evidence.clocks[row]),
        note=f"ZeekML::{behaviour.note}",
        msg=msg,
        incident=incident,
        number=int(firing["number"]),
        sub=f"incident {incident}, score {score:.2f}: {reasons}",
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
            "owner": f"{evidence.owners[row, firing['kind']]:x}",
            "score": score,
            "detectors": {TITLES[name]: peaks[DETECTORS.index(name)] for name in evidence.detectors},
            "drivers": drivers,
            "measures": values,
        },
    )


def _excesses(behaviour: Behaviour, values: dict[str, float]) -> list[list[str]]:
    """Return each driver's label, its value, and the most that training saw."""
    drivers = []
    for feature in sorted(behaviour.features, key=lambda name: -values[name]):
        label, observed, show = _DRIVERS[name := feature.removeprefix("excess_")]
        if values[feature] >= 0.5:
            drivers.append([label, show(values[observed]), show(values[f"usual_{name}"])])
    return drivers


def _misfits(errors: NDArray[np.float32], values: dict[str, float]) -> list[list[str]]:
    """Return the label and value of the features that the detector missed by most, and what it expected."""
    drivers = []
    for column in np.argsort(-errors)[:3]:
        label, show = _CONTEXT[name := STREAK_FEATURES[column]]
        if errors[column] >= errors.max() / 3:
            expected = max(np.expm1(np.log1p(values[name]) - errors[column]), 0)
            drivers.append([label, show(values[name]), show(expected)])
    return drivers
