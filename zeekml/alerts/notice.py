"""A notice, and the sentence that says what was seen against what is usual."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from zeekml.logs.addresses import format_address
from zeekml.logs.flows import Proto, port_name
from zeekml.models.behaviours import Behaviour
from zeekml.units import counted, format_duration, format_size


@dataclass(frozen=True)
class Notice:
    """The endpoints are those of the flow that raised it. One about zeekml itself has none."""

    ts: float
    uid: bytes
    src: str
    src_port: int
    dst: str
    dst_port: int
    proto: str
    note: str
    msg: str
    sub: str
    score: float  # 1 is the threshold
    identifier: str  # the same for two copies of one notice


def status_notice(note: str, msg: str, identifier: str = "") -> Notice:
    return Notice(
        time.time(), b"", "", 0, "", 0, "", f"ZeekML::{note}", msg, "", 0.0, identifier or secrets.token_hex(6)
    )


@dataclass(frozen=True)
class _Seen:
    src: str
    dst: str
    port: str
    measures: dict[str, float]

    def __getitem__(self, name: str) -> float:
        return self.measures[name]


def write_up(behaviour: Behaviour, flow: np.void, measures: np.void, clock: float, score: float) -> Notice:
    src, dst = format_address(flow["orig_h"]), format_address(flow["resp_h"])
    values = dict(zip(measures.dtype.names or (), measures.item(), strict=True))
    note, sentence = _WORDING[behaviour.name]
    drivers = sorted((name for name in behaviour.features if values[name] >= 0.5), key=lambda name: -values[name])
    reasons = ", ".join(f"{name.removeprefix('excess_')} {1 + values[name]:,.1f}x" for name in drivers)
    return Notice(
        ts=float(clock),
        uid=bytes(flow["uid"]),
        src=src,
        src_port=int(flow["orig_p"]),
        dst=dst,
        dst_port=int(flow["resp_p"]),
        proto=Proto(flow["proto"]).name.lower(),
        note=f"ZeekML::{note}",
        msg=sentence(_Seen(src, dst, port_name(flow["resp_p"], flow["proto"]), values)),
        sub=f"score {score:.2f} (threshold 1); excess: {reasons}",
        score=float(score),
        identifier=f"{behaviour.name}-{src}-{dst}-{clock:.0f}",
    )


def _scan(seen: _Seen) -> str:
    if seen["excess_new_services"] > max(seen["excess_probed_hosts"], seen["excess_probed_ports"]):
        return (
            f"{seen.src} called about {counted(seen['new_services'], 'port')} that no host here used before, most "
            f"recently {seen.port} on {seen.dst}; it usually calls at most {seen['usual_new_services']:,.0f} ports"
        )
    probes = seen["probed_hosts"] + seen["probed_ports"]
    usual = round(seen["usual_probed_hosts"] + seen["usual_probed_ports"])
    habit = f"at most {usual:,}" if usual else "none"
    return (
        f"{seen.src} made about {counted(probes, 'probe')} of {counted(max(seen['probed_hosts'], 1), 'host')} within "
        f"minutes, most recently {seen.port} on {seen.dst}; it usually makes {habit}"
    )


def _flood(seen: _Seen) -> str:
    unit = "minute" if seen["excess_flows_minute"] >= seen["excess_flows_hour"] else "hour"
    before = f"the usual peak is {seen[f'usual_flows_{unit}']:,.0f}"
    if seen["is_new_area"]:
        before = "no host here used that port in that address range before"
    return (
        f"{seen.src} called {seen.dst} on {seen.port} about {counted(seen[f'channel_flows_{unit}'], 'time')} in one "
        f"{unit}{_outcome(seen)}; {before}"
    )


def _beacon(seen: _Seen) -> str:
    # The period is that of the last few calls, which may be a burst in a longer history.
    throughout = 1 / 3 < seen["period"] * seen["channel_flows"] / max(seen["channel_age"], 1) < 3
    every = f", {'every' if throughout else 'lately every'} {format_duration(seen['period'])}"
    rhythm = every if seen["gap_regularity"] >= 0.5 else ""
    return f"{_calls(seen)}{rhythm}{_outcome(seen)}; no host here used that address and port before"


def _transfer(seen: _Seen) -> str:
    host, peer = (seen.dst, seen.src) if seen["is_inbound"] else (seen.src, seen.dst)
    if seen["excess_busy_seconds"] > seen["excess_sent_hour"]:
        return (
            f"{host} kept one connection with {peer} on {seen.port} busy for {format_duration(seen['duration'])}, "
            f"sending {format_size(seen['sent_bytes'])} in {counted(seen['sent_packets'], 'packet')}; "
            f"the usual peak is {format_duration(seen['usual_busy_seconds'])} of activity"
        )
    return (
        f"{host} sent {format_size(seen['channel_sent_hour'])} to {peer} on {seen.port} in "
        f"{format_duration(max(seen['duration'], min(seen['channel_age'], 3600)))}; "
        f"the usual peak is {format_size(seen['usual_sent_hour'])} in an hour"
    )


def _inbound_flood(seen: _Seen) -> str:
    if seen["route_flows"] > 2 * seen["channel_flows_minute"]:
        callers, count, usual = f"Outside hosts, {seen.src} among them,", seen["route_flows"], seen["usual_route_flows"]
    else:
        callers, count, usual = f"Outside host {seen.src}", seen["channel_flows_minute"], seen["usual_flows_minute"]
    before = "no outside host used that port before" if seen["is_new_area"] else f"the usual peak is {usual:,.0f}"
    times = counted(count, "time")
    return f"{callers} called {seen.dst} on {seen.port} about {times} in one minute{_outcome(seen)}; {before}"


def _calls(seen: _Seen) -> str:
    return (
        f"{seen.src} called {seen.dst} on {seen.port} {counted(seen['channel_flows'], 'time')} "
        f"in {format_duration(seen['channel_age'])}"
    )


def _outcome(seen: _Seen) -> str:
    return (
        " (the latest was refused)"
        if seen["is_refused"]
        else " (the latest unanswered)"
        if seen["is_unanswered"]
        else ""
    )


_WORDING: dict[str, tuple[str, Callable[[_Seen], str]]] = {
    "scan": ("Scan", _scan),
    "flood": ("Flood", _flood),
    "beacon": ("Beacon", _beacon),
    "transfer": ("Unusual_Transfer", _transfer),
    "inbound_flood": ("Flood", _inbound_flood),
}
