"""Which host to look at first."""

from collections import defaultdict
from collections.abc import Iterable
from ipaddress import ip_address
from typing import Any, NamedTuple

from zeekml.incidents.incident import Severity
from zeekml.incidents.notice import STORY, Notice
from zeekml.incidents.stories import joint_score
from zeekml.logs.addresses import Network


class RankedHost(NamedTuple):
    address: str
    score: float  # of its incidents and those of its stories, taken together
    severity: Severity
    incidents: list[Notice]  # its own, in the order in which they began
    stories: list[Notice]

    @property
    def name(self) -> str:
        return next(filter(None, (each.record.host_name for each in reversed(self.incidents))), "")

    def as_json(self) -> dict[str, Any]:
        ids = {name: [each.incident for each in getattr(self, name)] for name in ("incidents", "stories")}
        return {"host": self.address, "score": self.score, "severity": self.severity.value} | ids


def involves(notice: Notice, hosts: Network) -> bool:
    record = notice.record
    return any(ip_address(each) in hosts for each in (record.host, *record.hosts, *record.peers) if each)


def latest_notices(notices: Iterable[Notice]) -> list[Notice]:
    """Return one for each incident, in the order in which they began."""
    latest = {notice.incident: notice for notice in sorted(notices, key=lambda notice: notice.number)}
    return sorted(latest.values(), key=lambda notice: (notice.record.began, notice.ts))


def rank_hosts(notices: Iterable[Notice]) -> list[RankedHost]:
    """The first is the worst. A host that a story only passes through is as urgent as the story."""
    latest, ranked = {notice.incident: notice for notice in latest_notices(notices)}, []
    incidents, stories = defaultdict[str, list[Notice]](list), defaultdict[str, list[Notice]](list)
    for notice in latest.values():
        if notice.has_flow:
            incidents[notice.record.host].append(notice)
        for host in notice.record.hosts if notice.note == STORY else ():
            stories[host].append(notice)
    for host, own in incidents.items():
        score = max(
            [joint_score((each.kind, each.record.score) for each in own), *(s.record.score for s in stories[host])]
        )
        severity = max((each.record.severity for each in own + stories[host]), key=lambda each: each.rank)
        ranked.append(RankedHost(host, score, severity, own, stories[host]))
    return sorted(ranked, key=lambda host: (-host.score, host.incidents[0].record.began))
