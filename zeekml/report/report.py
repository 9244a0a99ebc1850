"""The report: a log's incidents, and the model that found them."""

from typing import Any

import numpy as np

from zeekml.alerts.scope import narrowest_rule
from zeekml.features.catalog import FLOW_FEATURES
from zeekml.logs.zeek_tsv import escape
from zeekml.models.ensemble import Member
from zeekml.models.facts import model_facts
from zeekml.models.kinds import SOVAE
from zeekml.models.model import Model
from zeekml.models.sovae import Sovae
from zeekml.report.figures import Figure, feature_graph, figure, score_distribution
from zeekml.report.incidents import Found, Incident
from zeekml.report.page import render
from zeekml.units import DAY, format_duration, format_time


def write_report(found: Found, model: Model) -> str:
    figures = [score_distribution("Scores of this log's flows", {"flows": found.scores})]
    if SOVAE in model.members:
        figures += [_som_map(model.members[SOVAE]), feature_graph(model.training["selection"])]
    return render(
        "report.html",
        title="zeekml report",
        period=" to ".join(map(format_time, found.period)),
        counts=found.counts,
        incidents=[_row(incident) for incident in found.incidents],
        timelines=[_timeline(incident) for incident in found.incidents],
        others=found.others,
        facts=model_facts(model),
        figures=figures,
    )


def _row(incident: Incident) -> dict[str, Any]:
    notice, began = incident.notice, incident.calls[0][0] if incident.calls else incident.start
    return {
        "notice": notice,
        "score": incident.score,
        "began": format_time(began).removesuffix(" UTC"),
        "span": format_duration(incident.end - began),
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


def _som_map(member: Member) -> Figure:
    """Colour is the distance to neighbouring neurons, so that kinds of flow show as pale basins."""
    assert isinstance(member.detector, Sovae)
    side, weights = member.detector.som_i.side, member.detector.som_i.weights.cpu().numpy()
    grid, width = weights.reshape(side, side, -1), weights.shape[1]
    padded = np.pad(grid, [(1, 1), (1, 1), (0, 0)], "reflect")
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    distances = np.mean([np.linalg.norm(grid - other, axis=2) for other in neighbours], 0)
    values = np.expm1(weights * member.scaler.span[:width] + member.scaler.low[:width])

    def describe(neuron: list[float]) -> str:
        own = [(name, value) for name, value in zip(member.features, neuron, strict=False) if name in FLOW_FEATURES]
        return "<br>".join(
            name if name.startswith("is_") else f"{name} {value:,.1f}"
            for name, value in own
            if value > 0.5 or not name.startswith("is_")
        )

    text = np.array([describe(neuron) for neuron in values.tolist()]).reshape(side, side).tolist()
    cells = {
        "type": "heatmap",
        "z": distances.round(3).tolist(),
        "text": text,
        "hoverinfo": "text",
        "xgap": 2,
        "ygap": 2,
    }
    style = {"colorscale": [[0, "#ebf4ff"], [1, "#2c5282"]], "colorbar": {"title": {"text": "distance"}}}
    return figure("The SOM of X_I: point at a neuron for its kind of flow", [cells | style])
