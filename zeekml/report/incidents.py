"""A log's incidents, each with the flows that it is about. The log is read twice."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.engine import Engine, Result
from zeekml.incidents.evidence_store import MAX_KEPT
from zeekml.incidents.lead import Lead
from zeekml.incidents.notice import Notice
from zeekml.incidents.scope import ScopeIndex, scope_of
from zeekml.incidents.write_up import incident_id
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.mismatch import Mismatch
from zeekml.report.figures import score_histogram
from zeekml.scoring.model import Model
from zeekml.summaries.calls import read_calls
from zeekml.summaries.clock import new_clock
from zeekml.summaries.measures import LATELY
from zeekml.units import HOUR, MINUTE

MAX_INCIDENTS = 1000
BINS, CALLS, UIDS = 60, 100, 20
_MAX_FOLLOWED = 20 * MAX_INCIDENTS


@dataclass
class Incident:
    notice: Notice  # its first
    score: float  # the highest that any flow of it had
    start: float  # of the time in which its flows are looked for
    end: float
    first: float = math.inf  # when its flows began and ended
    last: float = 0.0
    flows: int = 0
    bins: NDArray[np.int64] = field(default_factory=lambda: np.zeros(BINS, np.int64))
    calls: list[tuple[float, float]] = field(default_factory=list)  # the first few: when, and the bytes sent
    uids: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class Found:
    incidents: list[Incident]  # the strongest first
    others: list[Notice]  # summaries and drift
    counts: Counter[str]  # flows, and incidents that are muted or unlisted
    scores: NDArray[np.int64]
    period: tuple[float, float]
    notices: list[Notice]  # of every outcome, as evidence
    model: Model
    doubts: list[str]  # whether it suits the log


def find_incidents(read: Callable[[str], Iterable[Flows]], engine: Engine) -> Found:
    """`read` starts a reading of the log, under a title."""
    raised, unraised = list[Notice](), deque[Notice](maxlen=2 * MAX_KEPT)
    incidents, others, counts, first, last = dict[str, Incident](), dict[str, Notice](), Counter[str](), math.inf, 0.0
    scores, mismatch = score_histogram(np.empty(0)), Mismatch(engine.model)
    for flows in read("Scoring"):
        result = engine.process(flows)
        mismatch.add(flows, result)
        raised += result.notices
        unraised += result.unraised
        for notice in sorted(result.notices + result.unraised, key=lambda notice: notice.ts):
            if not notice.has_flow:
                others[notice.incident] = notice
            elif notice.outcome == "muted":
                counts["muted"] += notice.number == 1
            elif notice.incident in incidents:
                continue
            elif len(incidents) < _MAX_FOLLOWED or notice.outcome == "raised":
                incidents[notice.incident] = Incident(notice, notice.evidence["score"], _start(notice), notice.ts)
            else:
                counts["unlisted"] += notice.number == 1
        _follow(incidents, result, engine.model.budget.threshold)
        scores += score_histogram(result.scores["score"])
        counts["flows"], first, last = (
            counts["flows"] + len(flows),
            min(first, flows["ts"].min()),
            max(last, flows["ts"].max()),
        )
    owed = engine.finish()
    others |= {notice.incident: notice for notice in owed}
    ranked = sorted(incidents.values(), key=lambda incident: -incident.score)[:MAX_INCIDENTS]
    counts["unlisted"] += len(incidents) - len(ranked)
    for incident in ranked:
        # A relation is summarised only as it grows, or hourly, so its last flows come after its last finding.
        incident.end += min((incident.end - incident.start) / 3, HOUR)
    index = ScopeIndex([scope_of(incident.notice) for incident in ranked])
    for logged in read("Gathering each incident's flows") if ranked else ():
        flows = read_calls(logged, engine.model.locality, new_clock()).flows
        for place, rows in index.match(flows):
            _gather(ranked[place], flows.take(rows))
    notices = [*raised, *owed, *unraised]
    return Found(ranked, list(others.values()), counts, scores, (first, last), notices, engine.model, mismatch.doubts())


def gather_leads(leads: list[Lead], log: Iterable[Flows], locality: Locality) -> list[Incident]:
    incidents = [
        Incident(notice, notice.evidence["score"], notice.evidence["began"], notice.evidence["ended"] + 1)
        for notice, *_ in leads
    ]
    keys = pl.DataFrame({"relation": [lead.relations for lead in leads]}, {"relation": pl.List(pl.UInt64)})
    keys = keys.with_row_index("lead").explode("relation")
    for logged in log if leads else ():
        flows, calls = read_calls(logged, locality, new_clock())
        rows = pl.DataFrame({"relation": calls["relation"]}).with_row_index()
        for place, own in rows.join(keys, "relation", maintain_order="left").group_by("lead").agg("index").iter_rows():
            _gather(incidents[place], flows.take(own))
    return incidents


def _start(notice: Notice) -> float:
    """An incident's flows begin before they stand out."""
    began, measures = notice.evidence["began"], notice.evidence["measures"]
    start = began - measures["duration"] - MINUTE
    # Every call of a new relation is part of it. Earlier calls of a familiar one are not.
    if not measures["own_hours"] and notice.evidence["about"] == "relation":
        start = min(start, notice.ts - min(measures["age"], 2 * LATELY) - measures["duration"] - 1)
    return float(start)


def _follow(incidents: dict[str, Incident], result: Result, threshold: float) -> None:
    """A notice is raised as its score passes 1. To rank incidents, we need how far each went on."""
    steps = {name: result.steps[name] for name in ("incident", "score")}
    latest = pl.DataFrame(steps | {"end": result.findings.calls["clock"]}).group_by("incident").max()
    for number, score, end in latest.iter_rows():
        if incident := incidents.get(incident_id(number)):
            incident.score, incident.end = max(incident.score, score / threshold), max(incident.end, end)


def _gather(incident: Incident, flows: Flows) -> None:
    flows = flows[(flows["ts"] + flows["duration"] >= incident.start) & (flows["ts"] <= incident.end)]
    incident.flows += len(flows)
    incident.first = flows["ts"].min(initial=incident.first)
    incident.last = (flows["ts"] + flows["duration"]).max(initial=incident.last)
    incident.bins += np.histogram(flows["ts"].clip(incident.start), BINS, (incident.start, incident.end))[0]
    incident.calls = sorted(incident.calls + flows[["ts", "orig_bytes"]][:CALLS].tolist())[:CALLS]
    incident.uids += flows["uid"][: UIDS - len(incident.uids)].tolist()
