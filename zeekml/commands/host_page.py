"""All that is known of one host: from the model, the saved state and the evidence."""

from dataclasses import asdict, dataclass
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load

from zeekml.baseline.profiles import HOST, PEER, Profiles, read_profiles
from zeekml.commands.listing import describe_incident
from zeekml.errors import ZeekmlError
from zeekml.incidents.evidence_store import EvidenceStore
from zeekml.incidents.notice import STORY, Notice
from zeekml.incidents.ranking import involves, latest_notices
from zeekml.incidents.recent_flows import FLOWS, RECEIVED, SENT, WHOLE
from zeekml.lately import new_relations
from zeekml.logs.addresses import parse_address, to_ip
from zeekml.logs.flows import Direction, port_name
from zeekml.logs.named_flows import to_text
from zeekml.units import counted, format_size, format_time
from zeekml.versions import list_versions, read_version

_LISTED = 10
_CLIENTS = 3  # so many make a host a server
_BARS = " ▁▂▃▄▅▆▇█"


@dataclass(frozen=True)
class Contact:
    peer: str
    name: str
    port: str
    is_served: bool  # the peer called the host
    flows: int
    bytes_sent: int
    bytes_received: int


@dataclass(frozen=True)
class Service:
    port: str
    is_served: bool
    flows: int
    peers: int


@dataclass(frozen=True)
class Usual:
    """In all of training."""

    days: float
    name: str
    role: str
    alike: list[str]
    alike_count: int
    flows: int
    bytes_sent: int
    bytes_received: int
    hours: list[int]
    services: list[Service]
    peers: list[Contact]


@dataclass(frozen=True)
class Lately:
    until: float
    count: int
    peers: list[Contact]


@dataclass(frozen=True)
class HostFacts:
    address: str
    usual: Usual | str  # or why it is unknown
    new: Lately | None
    notices: list[Notice]

    def as_json(self) -> dict[str, Any]:
        return {
            "address": self.address,
            "usual": asdict(self.usual) if isinstance(self.usual, Usual) else None,
            "new": self.new and asdict(self.new),
            "stories": [notice.as_json() for notice in self.notices if notice.note == STORY],
            "incidents": [notice.as_json() for notice in self.notices if notice.note != STORY],
        }


def host_facts(address: str, folder: Path, state: Path) -> HostFacts:
    notices = [each for each in latest_notices(EvidenceStore(state).all()) if involves(each, ip_network(address))]
    try:
        usual = _usual(folder, address)
    except ZeekmlError:
        if not notices or list_versions(folder):
            raise
        usual = f"There is no model in {folder}, so what is usual is not known."  # as after a hunt
    return HostFacts(address, usual, _lately(state, folder, address), notices)


def _usual(folder: Path, address: str) -> Usual | str:
    stored = read_version(folder)
    if not (profiles := read_profiles(load(stored.tensors))):
        return "This model is from an earlier release and keeps no addresses. Train again to see what is usual."
    if not len((own := profiles.of(halves := parse_address(address))).hosts):
        return "Training saw no local host with this address."
    totals, alike = own.hosts.row(0, named=True), profiles.hosts_like(halves)
    services = [
        Service(port_name(row["port"], row["proto"]), row["is_served"], row["flows"], row["peers"])
        for row in own.services.to_dicts()
    ]
    return Usual(
        days=stored.manifest["budget"]["days"],
        name=totals["name"],
        role=_role(services, totals["hours"]),
        alike=[str(to_ip(*each)) for each in alike.select(HOST).rows()],
        alike_count=next(iter(alike["count"]), 0),
        **{name: round(totals[name]) for name in ("flows", "bytes_sent", "bytes_received")},
        hours=totals["hours"],
        services=services,
        peers=_usual_peers(own),
    )


def _usual_peers(own: Profiles) -> list[Contact]:
    rows = own.peers.select(*PEER, "name", "port", "proto", "is_served", "flows", "bytes_sent", "bytes_received").rows()
    return [
        Contact(str(to_ip(high, low)), name, port_name(port, proto), is_served, *map(round, amounts))
        for high, low, name, port, proto, is_served, *amounts in rows
    ]


def _role(services: list[Service], hours: list[int]) -> str:
    served = [each for each in services if each.is_served]
    is_mostly_called = 2 * sum(each.flows for each in served) > sum(each.flows for each in services)
    if ports := [each.port for each in served if each.peers >= _CLIENTS or is_mostly_called]:
        return f"a server on {', '.join(ports[:3])}"
    seen = [flows for flows in hours if flows]
    is_steady = len(seen) == len(hours) and max(seen) < 3 * min(seen)
    return "a client that works around the clock" if is_steady else "a client with busy and quiet hours"


def _lately(state: Path, folder: Path, address: str) -> Lately | None:
    if not (found := new_relations(state, folder, parse_address(address))):
        return None
    until, relations = found
    totals = relations["totals"][:, WHOLE]
    # Many calls and many bytes both matter.
    weight = totals[:, FLOWS] + (totals[:, SENT] + totals[:, RECEIVED] / 100) / 10_000
    peers = [
        Contact(
            str(to_ip(*each["peer"])),
            to_text(each["name"]),
            port_name(each["port"], each["proto"]),
            bool(each["direction"] == Direction.INBOUND),
            *map(round, each["totals"][WHOLE, [FLOWS, SENT, RECEIVED]].tolist()),
        )
        for each in relations[np.argsort(-weight, kind="stable")[:_LISTED]]
    ]
    return Lately(until, len(relations), peers)


def describe_host(facts: HostFacts) -> str:
    usual, new, lines = facts.usual, facts.new, list[str]()
    if isinstance(usual, str):
        lines += [f"{facts.address}: {usual}"]
    else:
        more = f" and {usual.alike_count - len(usual.alike):,} more" * (usual.alike_count > len(usual.alike))
        sent, received = (format_size(size / usual.days) for size in (usual.bytes_sent, usual.bytes_received))
        bars = "".join(_BARS[int(np.ceil((len(_BARS) - 1) * flows / max(usual.hours)))] for flows in usual.hours)
        lines += [
            f"{facts.address}{f' ({usual.name})' * bool(usual.name)} is {usual.role}.",
            f"Hosts like it:  {', '.join(usual.alike) or 'none'}{more}",
            f"A usual day:    {counted(usual.flows / usual.days, 'flow')}, sending {sent} and receiving {received}",
            f"Its hours:      00 {bars} 24 UTC",
            "",
            "Its usual services, in all of training:",
            *(
                f"  {'serves' if each.is_served else 'uses':<7}{each.port:<10} "
                f"{counted(each.flows, 'flow')} with {counted(each.peers, 'peer')}"
                for each in usual.services
            ),
            "Its usual peers:",
            *map(_describe_contact, usual.peers),
        ]
    if new:
        largest = f", the largest {len(new.peers)}" * (new.count > len(new.peers))
        lines += ["", f"New peers and ports in the day to {format_time(new.until)}: {new.count:,}{largest}"]
        lines += map(_describe_contact, new.peers)
    else:
        lines += ["", "What is new lately is not known, since neither `score` nor the daemon has left state here."]
    stories = [notice for notice in facts.notices if notice.note == STORY]
    lines += ["", "Its stories:", *map(describe_incident, stories)] if stories else []
    own = [notice for notice in facts.notices if notice.note != STORY]
    return "\n".join([*lines, "", "Its incidents:" if own else "It has no incidents.", *map(describe_incident, own)])


def _describe_contact(contact: Contact) -> str:
    return (
        f"  {'from' if contact.is_served else 'to':<7}{contact.peer:<15} {contact.port:<10} "
        f"{counted(contact.flows, 'flow')}, sending {format_size(contact.bytes_sent)} "
        f"and receiving {format_size(contact.bytes_received)}{f'  {contact.name}' * bool(contact.name)}"
    )
