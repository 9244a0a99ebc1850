"""From scored candidates to leads that say what was seen, and who else does the same."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from zeekml.incidents.allowlist import Rule, muted_notices
from zeekml.incidents.counting import LISTED
from zeekml.incidents.incident import Incident, Severity, severity_of, techniques_of
from zeekml.incidents.labels import describe_names, label_ends, with_domains
from zeekml.incidents.lead import Lead
from zeekml.incidents.naming import Type
from zeekml.incidents.notice import Notice, shared_incident
from zeekml.logs.addresses import to_ip
from zeekml.logs.flows import Direction, Proto, port_name
from zeekml.logs.named_flows import Evidence
from zeekml.logs.survey import Survey
from zeekml.models.kinds import SOVAE, TITLES
from zeekml.units import HOUR, counted, format_count, format_duration, format_size

from .candidates import SIZES, Shape
from .totals import ENDS, SLOTS

MAX_LEADS = 1000
_READ = 10 * MAX_LEADS  # candidates; many are muted, or part of a stronger one
_LEAST_SCORE = 0.1
_ENOUGH = 12 * HOUR
_OTHER_PORTS = 3  # that a sentence names
_TRAITS = ("is_turned", "is_outbound", "is_internal", "is_access", "is_lookup", "is_by_domain")

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Leads:
    listed: list[Lead]  # the strongest first
    muted: list[Notice]


def choose_leads(scored: pl.DataFrame, rules: tuple[Rule, ...]) -> Leads:
    """A pair of hosts gives one lead, and none if a stronger lead about many peers takes it in."""
    rows = scored.filter(pl.col("score") >= _LEAST_SCORE).head(_READ).to_dicts()
    notices = [_write_up(row) for row in rows]
    groups, muted = list[list[int]](), list[Notice]()
    owners = dict[int, list[int]]()  # by pair, the group that tells of it
    for place, (row, rule) in enumerate(zip(rows, muted_notices(notices, rules), strict=True)):
        pairs, is_one = [pair for pair in row["pairs"] if pair is not None], row["shape"] == Shape.RELATION
        if is_one and row["pair"] in owners:
            owners[row["pair"]].append(place)
            continue
        if row["shape"] == Shape.ROTATION and 5 * sum(pair in owners for pair in pairs) > len(pairs):
            continue
        if not is_one or not rule:
            owners |= dict.fromkeys(set(pairs) - owners.keys(), group := [place])
        if rule:
            muted.append(replace(notices[place], evidence=notices[place].evidence | {"rule": rule.text}))
        else:
            groups.append(group)
    leads = [_lead([rows[place] for place in group], notices[group[0]]) for group in groups[:MAX_LEADS]]
    return Leads(leads, muted[:MAX_LEADS])


def _lead(rows: list[dict[str, Any]], notice: Notice) -> Lead:
    first, *rest = rows
    others = rest if first["shape"] == Shape.RELATION else []
    if others:
        told = [f"{_port(row)} ({_amount(row)})" for row in others[:_OTHER_PORTS]]
        told += [counted(len(others) - _OTHER_PORTS, "more port")] * (len(others) > _OTHER_PORTS)
        names = with_domains(row["name"] for row in rows)[:LISTED]
        msg = f"{notice.msg}. The two also used {', '.join(told)}"
        notice = replace(notice, msg=msg, record=replace(notice.record, names=names))
    keys = [key for row in (first, *others) for key in row["relations"] if key is not None]
    return Lead(notice, np.array(first["relations"], np.uint64), np.array(keys, np.uint64))


def _write_up(row: Row) -> Notice:
    kind = SIZES[max(SIZES, key=row.__getitem__)]
    inbound, is_one = row["direction"] == Direction.INBOUND, row["shape"] == Shape.RELATION
    kind = Type.Inbound_Session if inbound and kind != Type.Unusual_Transfer else kind
    src, dst = (str(to_ip(row[high], row[low])) for high, low in (ENDS[:2], ENDS[2:]))
    incident, reasons = shared_incident(f"{row['shape']} {row['relation']}", row["began"]), _reasons(row, kind)
    names = describe_names(Evidence(row["evidence"]), row["name"], row["orig_name"], "") if is_one else {}
    measures = {name: float(row[name]) for name in (*SIZES, *_TRAITS)} | {"is_inbound": float(inbound)}
    msg = _sentence(row, kind, *label_ends(src, dst, names | {"measures": measures}, 1))
    return Notice(
        ts=row["began"],
        note=f"ZeekML::{kind.name}",
        msg=msg if row["shape"] == Shape.PROBES else f"{msg}; {_company(row)}",
        incident=incident,
        record=_record(row, kind, *((dst, src) if inbound else (src, dst))),
        sub=f"incident {incident}, score {row['score']:.2f}: " + ", ".join(" ".join(each) for each in reasons),
        uid=row["uid"],
        src=src,
        src_port=row["orig_p"],
        dst=dst,
        dst_port=row["resp_p"],
        proto=Proto(row["proto"]).name.lower(),
        evidence={
            "lead": True,
            "about": "relation" if is_one else "host",
            "host": dst if inbound else src,
            **{name: row[name] for name in ("began", "score")},
            "detectors": {TITLES[SOVAE]: row["score"]},
            "drivers": [[label, observed, ""] for label, observed in reasons],
            "measures": measures,
            **names,
        },
    )


def _record(row: Row, kind: Type, host: str, peer: str) -> Incident:
    traits = {"is_internal": row["is_internal"], "is_login": row["is_access"], "is_lookup": row["is_lookup"]}
    return Incident(
        **{name: row[name] for name in ("began", "ended", "score", "flows")},
        severity=severity_of(kind, row["score"]) if row["score"] >= 1 else Severity.LOW,
        host=host,
        host_name=row["orig_name"] * (row["direction"] != Direction.INBOUND),
        names=with_domains([row["name"]] * bool(row["name"])),
        name_count=int(bool(row["name"])),
        failed_flows=row["failures"],
        bytes_sent=round(row["bytes_sent"]),
        bytes_received=round(row["bytes_received"]),
        peers=[str(to_ip(*address)) for address in row["peers"] or ()] or [peer],
        peer_count=row["peer_count"] or 1,
        ports=[port_name(*port) for port in row["ports"] or ()] or [_port(row)],
        port_count=row["port_count"] or 1,
        techniques=techniques_of(kind, is_spread=row["shape"] != Shape.RELATION, **traits),
    )


def _sentence(row: Row, kind: Type, src: str, dst: str) -> str:
    port, seconds, calls = _port(row), row["ended"] - row["began"], counted(row["flows"], "time")
    span, sent, received = format_duration(seconds), format_size(row["bytes_sent"]), format_size(row["bytes_received"])
    if row["shape"] == Shape.PROBES:
        return f"{src} probed {row['targets']:,} addresses and ports in {span}, beginning with {port} on {dst}"
    if kind == Type.Beacon:
        peer = f"{row['targets']:,} changing addresses, such as {dst}," if row["shape"] == Shape.ROTATION else dst
        gap = format_duration(seconds / max(row["flows"] - 1, 1))
        failed = f" ({row['failures']:,} failed)" * bool(row["failures"])
        return f"{src} called {peer} on {port} {calls}{failed} in {span}, every {gap} on average"
    if kind == Type.Unusual_Transfer:
        host, peer = (dst, src) if row["direction"] == Direction.INBOUND else (src, dst)
        return f"{host} sent {sent} to {peer} on {port} in {span}, and received {received}"
    if kind == Type.Collection:
        return f"{src} fetched {received} from {dst} on {port} in {span}, and sent {sent}"
    flows = f"{counted(row['flows'], 'flow')} over {span}"
    if kind == Type.Inbound_Session:
        return f"Outside host {src} used {dst} on {port} in {flows}, sending {received} and receiving {sent}"
    did = (
        f"used {dst}'s {port}, a port for remote administration,"
        if row["is_access"]
        else f"stayed with {dst} on {port}"
    )
    return f"{src} {did} in {flows}, sending {sent} and receiving {received}"


def _company(row: Row) -> str:
    caller = "outside network" if row["direction"] == Direction.INBOUND else "host"
    place = "those networks" if row["is_spread"] else "that network" if row["is_outbound"] else "that address"
    place = "that domain" if row["is_by_domain"] and not row["is_spread"] else place
    who = counted(row["others"], f"other {caller}") if row["others"] else f"no other {caller}"
    return f"{who} used {place} on that port"


def _reasons(row: Row, kind: Type) -> list[tuple[str, str]]:
    if kind == Type.Scan:
        return [("probes", format_count(row["targets"])), ("other services called", format_count(row["answered"]))]
    in_touch = ("share of the log's time in touch", f"{row['open_slots'].bit_count() / SLOTS:.0%}")
    if kind == Type.Beacon:
        return [in_touch, ("calls of one size", f"{row['alike']:.0%}"), ("at a steady pace", f"{row['steady']:.0%}")]
    moved = [(way, format_size(row[f"bytes_{way}"])) for way in ("sent", "received")]
    return [in_touch, *moved]


def _port(row: Row) -> str:
    return port_name(row["resp_p"], row["proto"])


def _amount(row: Row) -> str:
    return f"{counted(row['flows'], 'flow')}, {format_size(row['bytes_sent'])} sent" + f", for {row['name']}" * bool(
        row["name"]
    )


def verdict(leads: Leads, shown: int, survey: Survey) -> str:
    strong, flows = sum(lead.is_strong for lead in leads.listed), counted(survey.flows, "flow")
    if strong:
        text = f"{counted(strong, 'strong lead')} (score 1 or more) in {flows}."
    elif leads.listed:
        text = f"No strong lead in {flows}: even the best is weak, and may well be harmless."
    else:
        text = f"No lead in {flows}."
    if len(leads.listed) > shown:
        text += f" --top lists {len(leads.listed) - shown:,} weaker."
    if leads.muted:
        text += f" The allowlist muted {len(leads.muted):,}."
    if survey.seconds < _ENOUGH:
        text += f" The log has only {format_duration(survey.seconds)} of traffic; a slow beacon needs a day to show."
    return text if strong else f"{text} That does not prove the network clean."
