"""From an incident that crossed the threshold to its notice."""

from collections.abc import Iterable

import numpy as np

from zeekml.incidents.naming import Named, Type
from zeekml.incidents.notice import Notice
from zeekml.incidents.wording import Reason, Seen, sentence
from zeekml.logs.addresses import format_address
from zeekml.logs.flows import Direction, Proto, port_name
from zeekml.models.kinds import SCORERS, TITLES
from zeekml.summaries.measures import MEASURES
from zeekml.units import counted, format_time

_FLOW_MEASURES = ("sent", "received", "sent_packets", "is_failed", "is_turned")


def incident_id(incident: int) -> str:
    return f"Z{incident >> 24:010x}"


def write_up(step: np.void, named: Named, row: int, threshold: float, scorers: Iterable[str]) -> Notice:
    found, flow, call, facts = (part[row] for part in named.findings)
    kind, incident, is_spread = Type(named.types[row]), incident_id(step["incident"]), bool(named.is_spread[row])
    src, dst, inbound = (
        format_address(flow["orig_h"]),
        format_address(flow["resp_h"]),
        call["direction"] == Direction.INBOUND,
    )
    reasons = [
        Reason(MEASURES[place], observed, usual)
        for place, observed, usual in zip(
            *(found[name].tolist() for name in ("measures", "observed", "usual")), strict=True
        )
        if place >= 0
    ]
    measures = {name: float(facts[name]) for name in facts.dtype.names or () if name not in ("row", "fed")}
    measures |= {name: float(call[name]) for name in _FLOW_MEASURES}
    measures |= {"duration": float(flow["duration"]), "is_inbound": float(inbound)}
    seen = Seen(src, dst, port_name(flow["resp_p"], flow["proto"]), measures, reasons)
    msg = sentence(kind, is_spread, seen)
    if step["number"] > 1:
        msg = f"Still going on since {format_time(step['began'])}: {msg}"
    drivers = [
        [each.measure.label, each.measure.show(each.observed), each.measure.show(each.usual)] for each in reasons
    ]
    told = [f"{label} {observed} (usual {usual})" for label, observed, usual in drivers]
    told += [f"with {counted(step['supporters'], 'other finding')} about this host"] * bool(step["supporters"])
    score, peaks = float(step["score"]) / threshold, (step["peaks"] / threshold).tolist()
    return Notice(
        ts=float(call["clock"]),
        note=f"ZeekML::{kind.name}",
        msg=msg,
        incident=incident,
        number=max(int(step["number"]), 1),
        sub=f"incident {incident}, score {score:.2f}: {', '.join(told)}",
        uid=bytes(flow["uid"]),
        src=src,
        src_port=int(flow["orig_p"]),
        dst=dst,
        dst_port=int(flow["resp_p"]),
        proto=Proto(flow["proto"]).name.lower(),
        evidence={
            "about": "host" if is_spread else "service" if seen.is_from_many else "relation",
            "host": dst if inbound else src,
            "began": float(step["began"]),
            "score": score,
            "detectors": {TITLES[name]: peaks[SCORERS.index(name)] for name in scorers},
            "drivers": drivers,
            "measures": measures,
        },
    )
