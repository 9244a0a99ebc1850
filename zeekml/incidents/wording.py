"""The sentence that says what was seen against what is usual."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from zeekml.incidents.naming import Type
from zeekml.summaries.measures import Kind, Measure
from zeekml.units import counted, format_count, format_duration, format_size


class Reason(NamedTuple):
    measure: Measure
    observed: float
    usual: float


@dataclass(frozen=True)
class Seen:
    src: str
    dst: str
    port: str
    measures: dict[str, float]
    reasons: list[Reason]  # the strongest first

    def __getitem__(self, name: str) -> float:
        return self.measures[name]

    def reason(self, *names: str) -> Reason | None:
        return next((reason for reason in self.reasons if reason.measure.name in names), None)

    @property
    def is_from_many(self) -> bool:
        crowd = self.reason("route_flows", "route_failures")
        return crowd is not None and crowd.observed > 2 * self["flows"]


def sentence(kind: Type, is_spread: bool, seen: Seen) -> str:
    return _spread(seen) if is_spread else _SENTENCES[kind](seen)


# What a host did, by the measure that stood out most.
_SPREAD = {
    "probed_hosts": "made probes of about {} hosts within minutes",
    "probed_ports": "made probes of about {} ports within minutes",
    "new_services": "called about {} ports that no host here used before",
    "inside_probes": "made {} probes of local addresses and ports",
    "outside_probes": "made {} probes of outside addresses",
    "inside_peers": "called {} local services that are new to it",
    "ports": "called {} outside ports that are new to it",
    "lookalikes": "made {} lone calls of one size to changing new addresses",
    "revisits": "came back {} times to addresses that are new to it",
    "uploads": "sent at least {} to new addresses, a little to each",
    "fetches": "fetched at least {} from local services that are new to it",
    "outside_peers": "called {} outside addresses that are new to it",
    "server_peers": "is a server, but called {} new outside addresses as a client",
}


def _spread(seen: Seen) -> str:
    measure, observed, usual = next(reason for reason in seen.reasons if reason.measure.is_spread)
    habit = f"at most {measure.show(usual)}" if round(usual) else "none"
    return (
        f"{seen.src} {_SPREAD[measure.name].format(measure.show(observed))}, most recently {seen.port} on {seen.dst}; "
        f"usual for this host: {habit}"
    )


def _flood(seen: Seen) -> str:
    caller = f"Outside host {seen.src}" if seen["is_inbound"] else seen.src
    reason = seen.reason("flows_minute") or seen.reason(*_PERIODS)
    if seen.is_from_many:
        caller, reason = (
            f"Outside hosts, {seen.src} among them,",
            seen.reason("route_flows") or seen.reason("route_failures"),
        )
    assert reason is not None  # it would not have been named a flood
    return (
        f"{caller} called {seen.dst} on {seen.port} about {counted(reason.observed, 'time')} in "
        f"{_PERIODS[reason.measure.name]}{_outcome(seen)}; {_before(seen, reason)}"
    )


_PERIODS = {
    "burst": "10 s",
    "flows_minute": "one minute",
    "route_flows": "one minute",
    "route_failures": "one minute",
    "rush": "2 minutes",
    "flows_hour": "one hour",
}


def _beacon(seen: Seen) -> str:
    # The period is that of the last few calls, which may be a burst in a longer history.
    throughout = 1 / 3 < seen["period"] * seen["flows"] / max(seen["age"], 1) < 3
    every = f", {'every' if throughout else 'lately every'} {format_duration(seen['period'])}"
    rhythm = every if seen["steady_share"] >= 0.5 else ""
    return (
        f"{seen.src} called {seen.dst} on {seen.port} {counted(seen['flows'], 'time')} in "
        f"{format_duration(seen['age'])}{rhythm}{_outcome(seen)}; {_before(seen)}"
    )


def _transfer(seen: Seen) -> str:
    host, peer = (seen.dst, seen.src) if seen["is_inbound"] else (seen.src, seen.dst)
    amount, time = _moved(seen, "sent", reason := seen.reason("sent", "sent_hour"))
    return f"{host} sent {amount} to {peer} on {seen.port} in {time}; {_before(seen, reason)}"


def _collection(seen: Seen) -> str:
    amount, time = _moved(seen, "received", reason := seen.reason("received"))
    return f"{seen.src} fetched {amount} from {seen.dst} on {seen.port} in {time}; {_before(seen, reason)}"


def _moved(seen: Seen, way: str, reason: Reason | None) -> tuple[str, str]:
    """Return how much, and in what time. One flow's own figures are exact, and a running total's are not."""
    if reason is None or reason.observed < 1.2 * seen[way]:
        return format_size(seen[way]), format_duration(seen["duration"])
    seconds = min(seen["age"], 2 * reason.measure.span) + seen["duration"]
    return f"about {format_size(reason.observed)}", format_duration(seconds)


def _session(seen: Seen) -> str:
    sent, received = (seen["received"], seen["sent"]) if seen["is_inbound"] else (seen["sent"], seen["received"])
    return f"for {format_duration(seen['duration'])}, sending {format_size(sent)} and receiving {format_size(received)}"


def _long_connection(seen: Seen) -> str:
    reason = next((reason for reason in seen.reasons if reason.measure.kind == Kind.STAYING), None)
    latest = f" {counted(seen['flows'], 'time')}, most recently" if seen["flows"] > 1 else ""
    return f"{seen.src} stayed connected to {seen.dst} on {seen.port}{latest} {_session(seen)}; {_before(seen, reason)}"


def _lateral_movement(seen: Seen) -> str:
    return (
        f"{seen.src} opened a session on {seen.dst}'s {seen.port}, a port for remote administration, {_session(seen)}; "
        f"{_before(seen)}"
    )


def _inbound_session(seen: Seen) -> str:
    return f"Outside host {seen.src} held a session with {seen.dst} on {seen.port} {_session(seen)}; {_before(seen)}"


def _other(seen: Seen) -> str:
    if reason := seen.reason("lookups"):
        return (
            f"{seen.src} made {format_count(reason.observed)} DNS lookups, most recently at {seen.dst}, far more than "
            f"its other traffic explains; it usually makes at most {format_count(reason.usual)} in that time"
        )
    if seen.reason("first_access", "first_access_by_anyone"):
        return _lateral_movement(seen)
    amounts = "".join(f", with {each.measure.label} {each.measure.show(each.observed)}" for each in seen.reasons[:1])
    return f"{seen.src}'s traffic with {seen.dst} on {seen.port} is unlike this network's{amounts}; {_before(seen)}"


_PEAKS = {
    **dict.fromkeys((*_PERIODS, "sent", "received"), "{}"),
    "route_failures": "{} that fail",
    "sent_hour": "{} in an hour",
    "seconds": "{} connected",
    "busy": "{} of activity",
    "busy_seconds": "{} of activity",
}


def _before(seen: Seen, reason: Reason | None = None) -> str:
    """What training saw."""
    reason = reason or next(iter(seen.reasons), None)
    if reason and (round(reason.usual) or seen["own_hours"] or (seen.is_from_many and seen["shared_hours"])):
        name, usual = reason.measure.name, reason.measure.show(reason.usual)
        return "the usual peak is " + _PEAKS.get(name, "{} " + reason.measure.label).format(usual)
    if seen["is_inbound"]:
        return "that caller is new" if seen["shared_hours"] else "no outside host used that port before"
    if not seen["service_hours"]:
        return f"no host here used {'that port' if seen.port[0].isdigit() else seen.port} before"
    if seen["is_new_route"]:
        return "no host here used that address and port before"
    return f"{seen.src} did not use that address and port before"


def _outcome(seen: Seen) -> str:
    return " (the latest failed)" if seen["is_failed"] else ""


_SENTENCES: dict[Type, Callable[[Seen], str]] = {
    Type.Other: _other,
    Type.Beacon: _beacon,
    Type.Flood: _flood,
    Type.Unusual_Transfer: _transfer,
    Type.Long_Connection: _long_connection,
    Type.Collection: _collection,
    Type.Lateral_Movement: _lateral_movement,
    Type.Inbound_Session: _inbound_session,
}
