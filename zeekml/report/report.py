"""The report: a log's incidents, and the model that found them."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from zeekml.incidents.lead import Lead
from zeekml.incidents.scope import narrowest_rule
from zeekml.logs.flows import Flows
from zeekml.logs.survey import Survey
from zeekml.logs.zeek_tsv import escape
from zeekml.models.kinds import SOVAE
from zeekml.models.sovae import Sovae
from zeekml.report.figures import Figure, feature_graph, figure, score_distribution
from zeekml.report.incidents import Found, Incident, gather_leads
from zeekml.report.page import render
from zeekml.scoring.describe import model_facts, model_shortfalls
from zeekml.scoring.relations import SCALE, SIZES, RelationScorer
from zeekml.units import DAY, format_duration, format_time


def write_report(found: Found, warnings: list[str]) -> str:
    model = found.model
    figures = [score_distribution("Scores of this log's flows", {"flows": found.scores})]
    if isinstance(sovae := model.scorers.get(SOVAE), RelationScorer):
        figures += [_som_map(sovae), feature_graph(model.training["selection"])]
    details = {"counts": found.counts, "others": found.others, "facts": model_facts(model), "figures": figures}
    return _page(
        found.incidents,
        found.period,
        title="zeekml report",
        remarks=[*model_shortfalls(model), *warnings],
        is_hunt=False,
        **details,
    )


def write_hunt_report(leads: list[Lead], log: Iterable[Flows], survey: Survey, remarks: list[str]) -> str:
    incidents, period = gather_leads(leads, log, survey.locality), (survey.first, survey.last)
    details = {"counts": Counter(flows=survey.flows), "others": [], "facts": {}, "figures": []}
    return _page(incidents, period, title="zeekml hunt", remarks=remarks, is_hunt=True, **details)


def _page(incidents: list[Incident], period: tuple[float, float], **details: Any) -> str:
    return render(
        "report.html",
        period=" to ".join(map(format_time, period)),
        incidents=list(map(_row, incidents)),
        timelines=list(map(_timeline, incidents)),
        **details,
    )


def _row(incident: Incident) -> dict[str, Any]:
    notice, began = incident.notice, min(incident.first, incident.notice.ts)
    return {
        "notice": notice,
        "score": incident.score,
        "began": format_time(began).removesuffix(" UTC"),
        "span": format_duration(max(incident.last - began, 0)),
        "flows": incident.flows,
        "uid": escape(notice.uid),
        "uids": [escape(uid) for uid in incident.uids if uid],
        "rule": narrowest_rule(notice, 30 * DAY),
    }


def _timeline(incident: Incident) -> dict[str, Any]:
    return {
        "start": incident.start,
        "end": incident.end,
        "bins": incident.bins.tolist(),
        "calls": [round(ts - incident.start, 2) for ts, _ in incident.calls],
        "bytes": [int(size) for _, size in incident.calls],
    }


def _som_map(scorer: RelationScorer) -> Figure:
    """Colour is the distance to neighbouring neurons, so that kinds of relation show as pale basins."""
    assert isinstance(scorer.detector, Sovae)
    side, weights = scorer.detector.som_i.side, scorer.detector.som_i.weights.cpu().numpy()
    grid = weights.reshape(side, side, -1)
    padded = np.pad(grid, [(1, 1), (1, 1), (0, 0)], "reflect")
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    distances = np.mean([np.linalg.norm(grid - other, axis=2) for other in neighbours], 0)

    def describe(neuron: list[float]) -> str:
        named = zip(scorer.features, neuron, strict=False)
        return "<br>".join(
            f"{name}: {math.exp(value):.1f} times the usual" if name in SIZES else name
            for name, value in named
            if value > 0.5
        )

    text = np.array([describe(neuron) for neuron in (SCALE * weights).tolist()]).reshape(side, side).tolist()
    cells = {
        "type": "heatmap",
        "z": distances.round(3).tolist(),
        "text": text,
        "hoverinfo": "text",
        "xgap": 2,
        "ygap": 2,
    }
    style = {"colorscale": [[0, "#ebf4ff"], [1, "#2c5282"]], "colorbar": {"title": {"text": "distance"}}}
    return figure("The SOM of X_I: point at a neuron for its kind of relation", [cells | style])
