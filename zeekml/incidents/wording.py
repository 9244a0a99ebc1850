"""The sentence that says what was seen against what is usual."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from zeekml.incidents.incident import Incident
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
    named_by: str
    about: str
    # These two are as they were when the incident was raised.
    measures: dict[str, float]
    reasons: list[Reason]  # the strongest first
    record: Incident

    def __getitem__(self, name: str) -> float:
        return self.measures[name]

    def reason(self, *names: str) -> Reason | None:
        return next((reason for reason in self.reasons if reason.measure.name in names), None)

    @property
    def span(self) -> str:
        return format_duration(self.record.ended - self.record.began)

    @property
    def ports(self) -> str:
        return _some(self.record.ports, self.record.port_count, "ports") or self.port

    @property
    def calls(self) -> str:
        record = self.record
        failed = "all" if record.failed_flows == record.flows else format_count(record.failed_flows)
        return f"{counted(record.flows, 'time')}{f' ({failed} failed)' * bool(record.failed_flows)} in {self.span}"


def sentence(kind: Type, seen: Seen) -> str:
    return _spread(seen) if seen.about == "host" else _SENTENCES[kind](seen)


def _some(first: list[str], count: int, noun: str) -> str:
    return " and ".join(first) if count <= 2 else f"{count:,} {noun} (first {first[0]})"


# What a host did, by the measure that stood out most.
_PROBED = "probed {peers} on {ports} in {span}"
_SPREAD = {
    **dict.fromkeys(("probed_hosts", "probed_ports", "inside_probes", "outside_probes"), _PROBED),
    "new_services": "called {peers} on {ports} in {span}, and no host here used such ports before",
    "inside_peers": "called {peers} on {ports} in {span}, all new to it",
    "ports": "called {peers} on {ports} in {span}, and had not used such ports before",
    "lookalikes": "made calls of one size to {peers} on {ports}, all new to it, {calls}",
    "revisits": "kept coming back to {peers} on {ports}, all new to it, {calls}",
    "uploads": "sent {sent} to {peers} on {ports} in {span}, all new to it",
    "fetches": "fetched {received} from {peers} on {ports} in {span}, all new to it",
    "outside_peers": "called {peers} on {ports} in {span}, all new to it",
    "dead_domains": "asked for {domains} that do not exist in {span}, such as {names}",
    "server_peers": "is a server, but called {peers} on {ports} as a client in {span}",
}


def _spread(seen: Seen) -> str:
    (measure, _, usual), record = next(reason for reason in seen.reasons if reason.measure.is_spread), seen.record
    did = _SPREAD[measure.name].format(
        peers=_some(record.peers, record.peer_count, "addresses"),
        ports=seen.ports,
        domains=counted(record.name_count or record.flows, "domain"),
        names=", ".join(record.names[:3]) or "those in dns.log",
        span=seen.span,
        calls=seen.calls,
        sent=format_size(record.bytes_sent),
        received=format_size(record.bytes_received),
    )
    habit = f"at most {measure.show(usual)}" if round(usual) else "none"
    if record.names and "{names}" not in _SPREAD[measure.name]:
        did += f", among them {', '.join(record.names[:3])}"
    return f"{seen.src} {did}; usual for this host: {habit}"


def _flood(seen: Seen) -> str:
    caller = f"Outside host {seen.src}" if seen["is_inbound"] else seen.src
    reason = seen.reason("flows_minute") or seen.reason(*_PERIODS)
    if seen["is_inbound"] and seen.record.peer_count > 1:
        caller = f"{seen.record.peer_count:,} outside hosts, {seen.src} among them,"
        reason = seen.reason("route_flows") or seen.reason("route_failures") or reason
    return f"{caller} called {seen.dst} on {seen.ports} {seen.calls}; {_before(seen, reason)}"


_PERIODS = {
    "burst": "10 s",
    "flows_minute": "one minute",
    "route_flows": "one minute",
    "route_failures": "one minute",
    "rush": "2 minutes",
    "flows_hour": "one hour",
}


def _beacon(seen: Seen) -> str:
    # The period is that of a few calls, which may be a burst in a longer history.
    mean = (seen.record.ended - seen.record.began) / max(seen.record.flows - 1, 1)
    every = f", every {format_duration(mean)}"
    if not 2 / 3 < seen["period"] / max(mean, 1e-3) < 3 / 2:
        every = f", at times every {format_duration(seen['period'])}"
    rhythm = every if seen["steady_share"] >= 0.5 else ""
    return f"{seen.src} called {seen.dst} on {seen.ports} {seen.calls}{rhythm}; {_before(seen)}"


def _transfer(seen: Seen) -> str:
    host, peer = (seen.dst, seen.src) if seen["is_inbound"] else (seen.src, seen.dst)
    amount, before = format_size(seen.record.bytes_sent), _before(seen, seen.reason("sent", "sent_hour"))
    return f"{host} sent {amount} to {peer} on {seen.ports} in {seen.span}; {before}"


def _collection(seen: Seen) -> str:
    amount, before = format_size(seen.record.bytes_received), _before(seen, seen.reason("received"))
    return f"{seen.src} fetched {amount} from {seen.dst} on {seen.ports} in {seen.span}; {before}"


def _session(seen: Seen) -> str:
    record = seen.record
    sent, received = map(format_size, (record.bytes_sent, record.bytes_received)[:: -1 if seen["is_inbound"] else 1])
    time = f"for {seen.span}" if record.flows == 1 else seen.calls
    return f"{time}, sending {sent} and receiving {received}"


def _long_connection(seen: Seen) -> str:
    reason = next((reason for reason in seen.reasons if reason.measure.kind == Kind.STAYING), None)
    return f"{seen.src} stayed connected to {seen.dst} on {seen.ports} {_session(seen)}; {_before(seen, reason)}"


def _lateral_movement(seen: Seen) -> str:
    return (
        f"{seen.src} opened a session on {seen.dst}'s {seen.ports}, a port for remote administration, "
        f"{_session(seen)}; {_before(seen)}"
    )


def _inbound_session(seen: Seen) -> str:
    return f"Outside host {seen.src} held a session with {seen.dst} on {seen.ports} {_session(seen)}; {_before(seen)}"


def _other(seen: Seen) -> str:
    if seen.named_by == "queried":
        return (
            f"{seen.src} looked up names under {seen.dst} {seen.calls}, as a DNS tunnel does, such as "
            f"{seen.record.names[-1]}; {_before(seen)}"
        )
    if reason := seen.reason("lookups"):
        return (
            f"{seen.src} made {counted(seen.record.flows, 'DNS lookup')} at {seen.dst} in {seen.span}, far more than "
            f"its other traffic explains; usually at most {format_count(reason.usual)} are left unexplained"
        )
    if seen.reason("first_access", "first_access_by_anyone"):
        return _lateral_movement(seen)
    unlike = "unlike this network's traffic" + "".join(f" ({each.measure.label})" for each in seen.reasons[:1])
    return f"{seen.src} called {seen.dst} on {seen.ports} {seen.calls}, {unlike}; {_before(seen)}"


_PEAKS = {
    **{name: f"{{}} in {period}" for name, period in _PERIODS.items()},
    **dict.fromkeys(("sent", "received"), "{}"),
    "route_failures": "{} that fail in one minute",
    "sent_hour": "{} in an hour",
    "seconds": "{} connected",
    "busy": "{} of activity",
    "busy_seconds": "{} of activity",
}


def _before(seen: Seen, reason: Reason | None = None) -> str:
    """What training saw."""
    reason = reason or next(iter(seen.reasons), None)
    if reason and (round(reason.usual) or seen["own_hours"] or (seen.about == "service" and seen["shared_hours"])):
        name, usual = reason.measure.name, reason.measure.show(reason.usual)
        return "the usual peak is " + _PEAKS.get(name, "{} " + reason.measure.label).format(usual)
    if seen["is_inbound"]:
        return "that caller is new" if seen["shared_hours"] else "no outside host used that port before"
    if not seen["service_hours"]:
        return f"no host here used {'that port' if seen.port[0].isdigit() else seen.port} before"
    peer = (
        "that domain"
        if seen.named_by == "queried"
        else f"that {'domain' if seen['is_by_domain'] else 'address'} and port"
    )
    return f"no host here used {peer} before" if seen["is_new_route"] else f"{seen.src} did not use {peer} before"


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
