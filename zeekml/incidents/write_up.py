"""From an incident that crossed the threshold to its notice, and from its record to the words for it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from zeekml.incidents.incident import Incident, severity_of, techniques_of
from zeekml.incidents.labels import describe_names, label_ends, with_domains
from zeekml.incidents.naming import Named, Type
from zeekml.incidents.notice import Notice
from zeekml.incidents.wording import Reason, Seen, sentence
from zeekml.logs.addresses import format_address, to_ip
from zeekml.logs.flows import Direction, Proto, port_name
from zeekml.logs.named_flows import Evidence, to_text
from zeekml.models.kinds import SCORERS, TITLES
from zeekml.summaries.measures import MEASURES, PLACES
from zeekml.summaries.protocols import REMOTE_ADMINISTRATION
from zeekml.units import counted, format_time

_FLOW_MEASURES = (
    "sent",
    "received",
    "sent_packets",
    "is_failed",
    "is_turned",
    "is_access",
    "is_lookup",
    "is_by_domain",
)
_NAMES = ("name", "orig_name", "resp_name")


def incident_id(incident: int) -> str:
    return f"Z{incident:010x}"


def incident_key(incident: str) -> int:
    return int(incident[1:], 16)


def write_up(step: np.void, named: Named, row: int, entry: np.void, scorers: Iterable[str]) -> Notice:
    """Return the notice for the finding at `row`. `entry` is its incident's entry in the ledger."""
    found, flow, call, facts, naming = (part[row] for part in named.findings)
    kind, is_spread = Type(named.types[row]), bool(named.is_spread[row])
    src, dst = format_address(flow["orig_h"]), format_address(flow["resp_h"])
    inbound, internal = (call["direction"] == way for way in (Direction.INBOUND, Direction.INTERNAL))
    measures = {name: float(facts[name]) for name in facts.dtype.names or () if name not in ("row", "fed")}
    measures |= {name: float(call[name]) for name in _FLOW_MEASURES}
    measures |= {"duration": float(flow["duration"]), "is_inbound": float(inbound), "is_internal": float(internal)}
    is_login = flow["proto"] == Proto.TCP and REMOTE_ADMINISTRATION[flow["resp_p"]]
    traits = {"is_internal": bool(internal), "is_login": bool(is_login), "is_lookup": bool(call["is_lookup"])}
    host, clock = dst if inbound else src, float(call["clock"])
    notice = Notice(
        ts=clock,
        note=f"ZeekML::{kind.name}",
        msg="",
        incident=incident_id(step["incident"]),
        record=Incident(
            clock,
            clock,
            host=host,
            host_name=to_text(naming["resp_name" if inbound else "orig_name"]),
            techniques=techniques_of(kind, is_spread=is_spread, **traits),
        ),
        number=max(int(step["number"]), 1),
        uid=bytes(flow["uid"]),
        src=src,
        src_port=int(flow["orig_p"]),
        dst=dst,
        dst_port=int(flow["resp_p"]),
        proto=Proto(flow["proto"]).name.lower(),
        evidence={
            "about": "host" if is_spread else "service" if entry["marks"] else "relation",
            "host": host,
            "began": float(step["began"]),
            "detectors": dict.fromkeys((TITLES[name] for name in scorers), 0.0),
            "reasons": [[each.measure.name, each.observed, each.usual] for each in _reasons(found)],
            "measures": measures,
            **describe_names(Evidence(naming["evidence"]), *(to_text(naming[name]) for name in _NAMES)),
            **({"is_worse": True} if step["is_worse"] else {}),
        },
    )
    return retell(notice, entry)


def retell(notice: Notice, entry: np.void) -> Notice:
    """Return the notice with its incident's figures as they stand in the ledger, and with words to match."""
    evidence, record = notice.evidence, read_record(notice.record, Type[notice.kind], entry)
    reasons = [Reason(MEASURES[PLACES[name]], observed, usual) for name, observed, usual in evidence["reasons"]]
    src, dst = label_ends(notice.src, notice.dst, evidence, record.peer_count)
    seen = Seen(
        src, dst, notice.service, evidence.get("named_by", ""), evidence["about"], evidence["measures"], reasons, record
    )
    msg = sentence(Type[notice.kind], seen)
    if notice.number > 1:
        msg = f"{'Much worse now' if notice.is_worse else f'Still going on since {format_time(record.began)}'}: {msg}"
    drivers = [
        [each.measure.label, each.measure.show(each.observed), each.measure.show(each.usual)]
        for each in _reasons(entry)
    ]
    told = [f"{label} {observed} (usual {usual})" for label, observed, usual in drivers]
    told += [f"with {counted(entry['supporters'], 'other finding')} about this host"] * bool(entry["supporters"])
    peaks = dict(zip((TITLES[name] for name in SCORERS), entry["peaks"].tolist(), strict=True))
    detectors = {title: peaks[title] for title in evidence["detectors"]}
    return replace(
        notice,
        msg=msg,
        sub=f"incident {notice.incident}, score {record.score:.2f}: {', '.join(told)}; severity {record.severity}",
        record=record,
        evidence=evidence | {"score": record.score, "detectors": detectors, "drivers": drivers},
    )


def read_record(earlier: Incident, kind: Type, entry: np.void) -> Incident:
    flows, failed, sent, received = map(round, (entry["totals"] + entry["open_totals"]).tolist())
    return replace(
        earlier,
        began=float(entry["began"]),
        ended=float(entry["ended"]),
        severity=severity_of(kind, float(entry["score"])),
        score=float(entry["score"]),
        flows=flows,
        failed_flows=failed,
        bytes_sent=sent,
        bytes_received=received,
        peers=[str(to_ip(*peer)) for peer in entry["peers"][: entry["peer_count"]].tolist()],
        peer_count=int(entry["peer_count"]),
        ports=[port_name(*port) for port in entry["ports"][: entry["port_count"]].tolist()],
        port_count=int(entry["port_count"]),
        names=with_domains(map(to_text, entry["names"][: entry["name_count"]])),
        name_count=int(entry["name_count"]),
    )


def _reasons(found: np.void) -> list[Reason]:
    values = zip(*(found[name].tolist() for name in ("measures", "observed", "usual")), strict=True)
    return [Reason(MEASURES[place], observed, usual) for place, observed, usual in values if place >= 0]
