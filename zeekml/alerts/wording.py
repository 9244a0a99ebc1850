"""The sentence that says what was seen against what is usual."""

from collections.abc import Callable
from dataclasses import dataclass

from zeekml.alerts.scope import is_from_many
from zeekml.units import counted, format_duration, format_size


@dataclass(frozen=True)
class Seen:
    src: str
    dst: str
    port: str
    measures: dict[str, float]

    def __getitem__(self, name: str) -> float:
        return self.measures[name]


def _scan(seen: Seen) -> str:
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


def _flood(seen: Seen) -> str:
    unit = "minute" if seen["excess_flows_minute"] >= seen["excess_flows_hour"] else "hour"
    before = f"the usual peak is {seen[f'usual_flows_{unit}']:,.0f}"
    if seen["is_new_area"]:
        before = "no host here used that port in that address range before"
    return (
        f"{seen.src} called {seen.dst} on {seen.port} about {counted(seen[f'channel_flows_{unit}'], 'time')} in one "
        f"{unit}{_outcome(seen)}; {before}"
    )


def _beacon(seen: Seen) -> str:
    # The period is that of the last few calls, which may be a burst in a longer history.
    throughout = 1 / 3 < seen["period"] * seen["channel_flows"] / max(seen["channel_age"], 1) < 3
    every = f", {'every' if throughout else 'lately every'} {format_duration(seen['period'])}"
    rhythm = every if seen["gap_regularity"] >= 0.5 else ""
    return f"{_calls(seen)}{rhythm}{_outcome(seen)}; no host here used that address and port before"


def _transfer(seen: Seen) -> str:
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


def _inbound_flood(seen: Seen) -> str:
    if is_from_many(seen.measures):
        callers, count, usual = f"Outside hosts, {seen.src} among them,", seen["route_flows"], seen["usual_route_flows"]
    else:
        callers, count, usual = f"Outside host {seen.src}", seen["channel_flows_minute"], seen["usual_flows_minute"]
    before = "no outside host used that port before" if seen["is_new_area"] else f"the usual peak is {usual:,.0f}"
    times = counted(count, "time")
    return f"{callers} called {seen.dst} on {seen.port} about {times} in one minute{_outcome(seen)}; {before}"


def _streak(seen: Seen) -> str:
    return (
        f"{seen.src} made a run of over {counted(seen['streak'], 'call')} to {seen.dst} on {seen.port} that are unlike "
        f"this network's usual traffic, lately {seen['channel_flows_minute']:,.0f} a minute with "
        f"{format_size(seen['channel_sent_hour'])} sent in an hour"
    )


def _calls(seen: Seen) -> str:
    return (
        f"{seen.src} called {seen.dst} on {seen.port} {counted(seen['channel_flows'], 'time')} "
        f"in {format_duration(seen['channel_age'])}"
    )


def _outcome(seen: Seen) -> str:
    return (
        " (the latest was refused)"
        if seen["is_refused"]
        else " (the latest unanswered)"
        if seen["is_unanswered"]
        else ""
    )


SENTENCES: dict[str, Callable[[Seen], str]] = {
    "scan": _scan,
    "flood": _flood,
    "beacon": _beacon,
    "transfer": _transfer,
    "inbound_flood": _inbound_flood,
    "streak": _streak,
}
