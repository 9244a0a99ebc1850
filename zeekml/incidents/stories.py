"""Stories: incidents that follow one another on a host, or from one host to a host that it reached."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import networkx as nx

from zeekml.constants import LONGEST_STORY_PAUSE, STORY_REPEATS, STORY_STAGES
from zeekml.incidents.incident import Incident, Severity
from zeekml.incidents.ledger import Ledger
from zeekml.incidents.naming import CALLS, Type
from zeekml.incidents.notice import STORY, Notice, shared_incident
from zeekml.incidents.write_up import incident_key, read_record
from zeekml.units import MINUTE, format_duration

_MAX_KEPT, _MAX_TOLD = 2000, 20  # incidents kept in case another follows, and those that a message names
_SUMS = ("flows", "failed_flows", "bytes_sent", "bytes_received")


class Chapter(NamedTuple):
    """What a story needs of an incident."""

    incident: str
    kind: str
    raised: float
    service: str  # the address and port that it is about, if that is one
    reached: str  # a local host that it logged in to or copied to
    record: Incident


def chapter_of(notice: Notice) -> Chapter | None:
    measures, is_one = notice.evidence["measures"], notice.evidence["about"] == "relation"
    if notice.kind == "Flood" and measures["is_inbound"] and not measures.get("is_access"):
        return None  # it says nothing of the host that it hits
    has_reached = measures.get("is_internal") and (measures["is_access"] or notice.kind == "Unusual_Transfer")
    reached = notice.dst if is_one and has_reached and notice.kind != "Collection" else ""
    service = f"{notice.evidence.get('domain', notice.dst)} {notice.service}" if is_one else ""
    return Chapter(
        notice.incident, notice.kind, notice.ts, service, reached, replace(notice.record, peers=[], ports=[])
    )


def join_chapters(chapters: Iterable[Chapter]) -> list[list[Chapter]]:
    """Return the groups that belong together, each in the order in which its incidents began. Some are of one."""
    ordered = {each.incident: each for each in sorted(chapters, key=lambda each: (each.record.began, each.raised))}
    links, by_host = nx.utils.UnionFind(ordered), defaultdict[str, list[Chapter]](list)
    for chapter in ordered.values():
        by_host[chapter.record.host].append(chapter)
    for own in by_host.values():
        until = -math.inf
        for earlier, later in pairwise(own):
            if later.record.began <= (until := max(until, earlier.record.ended + LONGEST_STORY_PAUSE)):
                links.union(earlier.incident, later.incident)
    for move in ordered.values():
        for later in by_host.get(move.reached, ()):
            if move.record.began <= later.record.began <= move.record.ended + LONGEST_STORY_PAUSE:
                links.union(move.incident, later.incident)
    groups = defaultdict[str, list[Chapter]](list)
    for incident, chapter in ordered.items():
        groups[links[incident]].append(chapter)
    return list(groups.values())


def is_story(group: list[Chapter]) -> bool:
    """Return whether the group has more than one step.

    Incidents that begin within a minute are one step if they are about one service, or are all repeated calls,
    as when a beacon calls two addresses of its server.
    """
    first = group[0]
    is_one_service = bool(first.service) and all(each.service == first.service for each in group)
    is_one_deed = is_one_service or all(Type[each.kind] in CALLS for each in group)
    return len(group) > 1 and not (is_one_deed and group[-1].record.began <= first.record.began + MINUTE)


def joint_score(incidents: Iterable[tuple[str, float]]) -> float:
    """Combine (type, score) pairs as a root of summed squares. Only each type's strongest counts in full."""
    by_kind = defaultdict[str, list[float]](list)
    for kind, score in incidents:
        by_kind[kind].append(score**2)
    strongest = [heapq.nlargest(3, squares) for squares in by_kind.values()]
    return math.sqrt(sum(first + STORY_REPEATS * sum(others) for first, *others in strongest))


def tell_story(group: list[Chapter]) -> Notice:
    records, raised = [each.record for each in group], sorted(group, key=lambda each: each.raised)
    hosts = list(dict.fromkeys(record.host for record in records))
    worst = max(record.severity.rank for record in records)
    kinds = len({each.kind for each in group})
    signs = (kinds > 1) + (kinds >= STORY_STAGES or len(hosts) > 1)
    severity = list(Severity)[min(worst + signs, Severity.CRITICAL.rank if signs == 2 else Severity.HIGH.rank)]
    sums: dict[str, Any] = {name: sum(getattr(each, name) for each in records) for name in _SUMS}
    record = Incident(
        began=records[0].began,
        ended=max(each.ended for each in records),
        severity=severity,
        score=joint_score((each.kind, each.record.score) for each in group),
        host=hosts[0],
        host_name=records[0].host_name,
        **sums,
        techniques=list(dict.fromkeys(chain.from_iterable(each.techniques for each in records))),
        names=list(dict.fromkeys(chain.from_iterable(each.names for each in records)))[:_MAX_TOLD],
        hosts=hosts,
        incidents=[each.incident for each in group],
    )
    steps = [
        f"{each.kind}{f' on {each.record.host}' * (len(hosts) > 1)}{f' to {each.reached}' * bool(each.reached)}"
        for each in group[:_MAX_TOLD]
    ]
    more = f" and {len(group) - _MAX_TOLD:,} more" * (len(group) > _MAX_TOLD)
    where = hosts[0] if len(hosts) == 1 else f"{len(hosts):,} hosts"
    span = format_duration(record.ended - record.began)
    msg = f"{len(group):,} incidents on {where} follow one another in {span}: {', then '.join(steps)}{more}"
    story = shared_incident(f"story {raised[0].incident}", 0)
    ids = " ".join(record.incidents[:_MAX_TOLD])
    sub = f"incident {story}, score {record.score:.2f}: {ids}{more}; severity {severity}"
    return Notice(raised[1].raised, STORY, msg, story, record, sub=sub)


class Stories:
    """The incidents that were raised lately, and the stories that have been told of them."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._chapters = ledger, dict[str, Chapter]()
        self._told: dict[str, list[int]] = {}  # each story's number of notices, and its severity and hosts at the last

    def add(self, notice: Notice) -> list[Notice]:
        """Return the notice of a story that this makes, or makes much worse."""
        if not (chapter := chapter_of(notice)):
            return []
        earlier = self._chapters.get(notice.incident, chapter)
        self._chapters[notice.incident] = chapter._replace(raised=earlier.raised)
        groups = [
            group
            for group in self._groups()
            if max(each.record.ended for each in group) >= notice.ts - 2 * LONGEST_STORY_PAUSE
        ]
        kept = sorted(chain.from_iterable(groups), key=lambda each: each.raised)[-_MAX_KEPT:]
        self._chapters = {each.incident: each for each in kept}
        stories = {story.incident: story for story in map(tell_story, filter(is_story, groups))}
        self._told = {story: told for story, told in self._told.items() if story in stories}
        for story in stories.values():
            number, severity, hosts = self._told.get(story.incident, (0, -1, 0))
            now = [story.record.severity.rank, len(story.record.hosts)]
            if notice.incident in story.record.incidents and (now[0] > severity or now[1] >= 2 * hosts):
                self._told[story.incident] = [number + 1, max(now[0], severity), now[1]]
                return [replace(story, ts=notice.ts, number=number + 1, evidence={"is_worse": True} if number else {})]
        return []

    def current(self) -> dict[str, Notice]:
        return {story.incident: story for story in map(tell_story, filter(is_story, self._groups()))}

    def to_save(self) -> dict[str, Any]:
        return {
            "chapters": [[*each[:-1], each.record.as_json()] for each in self._chapters.values()],
            "told": self._told,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        chapters = [Chapter._make([*each[:-1], Incident.from_json(each[-1])]) for each in saved.get("chapters", [])]
        self._chapters, self._told = {each.incident: each for each in chapters}, saved.get("told", {})

    def _groups(self) -> list[list[Chapter]]:
        return join_chapters(map(self._refresh, self._chapters.values()))

    def _refresh(self, chapter: Chapter) -> Chapter:
        if (entry := self._ledger.entry(incident_key(chapter.incident))) is None:
            return chapter
        record = read_record(chapter.record, Type[chapter.kind], entry)
        return chapter._replace(record=replace(record, peers=[], ports=[]))
