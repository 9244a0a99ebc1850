"""A log's incidents, each with the flows that it is about. The log is read twice."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from zeekml.alerts.episodes import QUIET
from zeekml.alerts.evidence import NOTABLE, Evidence
from zeekml.alerts.notice import Notice
from zeekml.alerts.scope import ScopeIndex, scope_of
from zeekml.features.context import LONG
from zeekml.logs.flows import Flows
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.pipeline import Pipeline
from zeekml.report.figures import score_histogram
from zeekml.units import MINUTE

MAX_INCIDENTS = 1000
BINS, CALLS, UIDS = 60, 100, 20
_MAX_FOLLOWED = 20 * MAX_INCIDENTS
_NAMES = [kind.name for kind in BEHAVIOURS]


@dataclass
class Incident:
    notice: Notice  # its first
    score: float  # the highest that any flow of it had
    end: float
    flows: int = 0
    bins: NDArray[np.int64] = field(default_factory=lambda: np.zeros(BINS, np.int64))
    calls: list[tuple[float, float]] = field(default_factory=list)  # the first few: when, and the bytes sent
    uids: list[bytes] = field(default_factory=list)

    @property
    def start(self) -> float:
        """Its flows begin before they stand out."""
        began, measures = self.notice.evidence["began"], self.notice.evidence["measures"]
        start = began - measures["duration"] - MINUTE
        # Every call to a new address is part of it. Earlier calls to a familiar one are not.
        if measures["is_new_route"] and self.notice.evidence["behaviour"] in ("beacon", "flood", "streak"):
            start = min(start, self.notice.ts - min(measures["channel_age"], LONG) - measures["duration"] - 1)
        return float(start)


@dataclass(frozen=True)
class Found:
    incidents: list[Incident]  # the strongest first
    others: list[Notice]  # summaries and drift
    counts: Counter[str]  # flows, and incidents that are muted or unlisted
    scores: NDArray[np.int64]
    period: tuple[float, float]


def find_incidents(read: Callable[[str], Iterable[Flows]], pipeline: Pipeline) -> Found:
    """`read` starts a reading of the log, under a title."""
    incidents, others, counts, first, last = dict[str, Incident](), dict[str, Notice](), Counter[str](), math.inf, 0.0
    scores = score_histogram(np.empty(0))
    for flows in read("Scoring"):
        result = pipeline.process(flows)
        for notice in sorted(result.notices + result.unraised, key=lambda notice: notice.ts):
            if not notice.has_flow:
                others[notice.incident] = notice
            elif notice.outcome == "muted":
                counts["muted"] += notice.number == 1
            elif notice.incident in incidents:
                continue
            elif len(incidents) < _MAX_FOLLOWED or notice.outcome == "raised":
                incidents[notice.incident] = Incident(notice, notice.evidence["score"], notice.ts)
            else:
                counts["unlisted"] += notice.number == 1
        _follow(incidents.values(), result.judged.evidence, pipeline.model.budget.threshold)
        scores += score_histogram(result.judged.scores["score"])
        counts["flows"], first, last = (
            counts["flows"] + len(flows),
            min(first, flows["ts"].min()),
            max(last, flows["ts"].max()),
        )
    others |= {notice.incident: notice for notice in pipeline.finish()}
    ranked = sorted(incidents.values(), key=lambda incident: -incident.score)[:MAX_INCIDENTS]
    counts["unlisted"] += len(incidents) - len(ranked)
    index = ScopeIndex([scope_of(incident.notice) for incident in ranked])
    for flows in read("Gathering each incident's flows") if ranked else ():
        for place, rows in index.match(flows):
            _gather(ranked[place], flows.take(rows))
    return Found(ranked, list(others.values()), counts, scores, (first, last))


def _follow(incidents: Iterable[Incident], evidence: Evidence, threshold: float) -> None:
    """A notice is raised as its score passes 1. To rank incidents, we need how far each went on."""
    rows_of: dict[tuple[int, int], NDArray[np.int64]] = {}
    for kind in range(len(BEHAVIOURS)):
        rows = np.flatnonzero(evidence.strengths[:, kind] >= NOTABLE)
        rows = rows[np.argsort(evidence.owners[rows, kind], kind="stable")]
        owners, starts = np.unique(evidence.owners[rows, kind], return_index=True)
        rows_of |= {(owner, kind): own for owner, own in zip(owners.tolist(), np.split(rows, starts[1:]), strict=False)}
    for incident in incidents if rows_of else ():
        kind = _NAMES.index(incident.notice.evidence["behaviour"])
        if (rows := rows_of.get((int(incident.notice.evidence["owner"], 16), kind), rows[:0])).size:
            rows = rows[evidence.clocks[rows] >= incident.end]
            rows = rows[np.logical_and.accumulate(np.diff(evidence.clocks[rows], prepend=incident.end) <= QUIET)]
            incident.score = max(incident.score, float(evidence.strengths[rows, kind].max(initial=0)) / threshold)
            incident.end = float(evidence.clocks[rows].max(initial=incident.end))


def _gather(incident: Incident, flows: Flows) -> None:
    flows = flows[(flows["ts"] + flows["duration"] >= incident.start) & (flows["ts"] <= incident.end)]
    incident.flows += len(flows)
    incident.bins += np.histogram(flows["ts"].clip(incident.start), BINS, (incident.start, incident.end))[0]
    incident.calls = sorted(incident.calls + flows[["ts", "orig_bytes"]][:CALLS].tolist())[:CALLS]
    incident.uids += flows["uid"][: UIDS - len(incident.uids)].tolist()
