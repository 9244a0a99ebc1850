"""The report: a log's hosts and incidents, and the model that found them."""

import math
from collections import Counter
from typing import Any

import numpy as np

from zeekml.incidents.filters import flow_filters
from zeekml.incidents.incident import describe_techniques, listed
from zeekml.incidents.lead import Lead
from zeekml.incidents.ranking import rank_hosts
from zeekml.incidents.scope import narrowest_rule
from zeekml.logs.survey import Survey
from zeekml.logs.zeek_tsv import escape
from zeekml.models.kinds import SOVAE
from zeekml.models.sovae import Sovae
from zeekml.report.figures import Figure, feature_graph, figure, score_distribution
from zeekml.report.incidents import Choice, Found, Traffic, gather_leads
from zeekml.report.page import render
from zeekml.scoring.describe import model_facts, model_shortfalls
from zeekml.scoring.model import Model
from zeekml.scoring.relations import SCALE, SIZES, RelationScorer
from zeekml.shards import Shards
from zeekml.units import DAY, counted, format_duration, format_size, format_time

_HOSTS_SHOWN = 10  # until more are asked for
_SCORES = "How many flows had each score. Nearly all should lie to the left of the threshold."
_MAP = (
    "Each cell is a kind of traffic that training saw. Pale areas are kinds that are alike, and dark cells lie apart."
)
_GRAPH = "A line joins two measures that rose and fell together in training. The model takes each cluster as a group."


def write_report(found: Found, model: Model, choice: Choice, warnings: list[str]) -> str:
    """A page about one host or incident leaves out the model, which tells of the whole network."""
    figures, facts = list[Figure](), {} if choice else model_facts(model)
    if found.scores is not None and not choice:
        figures.append(score_distribution("Scores of this log's flows", {"flows": found.scores}) | {"caption": _SCORES})
        if isinstance(sovae := model.scorers.get(SOVAE), RelationScorer):
            graph = feature_graph(model.training["selection"])
            figures += [_som_map(sovae) | {"caption": _MAP}, graph | {"caption": _GRAPH}]
    title = "zeekml report" + f" on {choice}" * bool(choice)
    return _page(found, title=title, remarks=[*model_shortfalls(model), *warnings], facts=facts, figures=figures)


def write_hunt_report(leads: list[Lead], shards: Shards, survey: Survey, remarks: list[str]) -> str:
    incidents, hosts = gather_leads(leads, shards, survey.locality), rank_hosts(lead.notice for lead in leads)
    found = Found(hosts, incidents, [], Counter(flows=survey.flows), (survey.first, survey.last))
    return _page(found, title="zeekml hunt", remarks=remarks, is_hunt=True, facts={}, figures=[])


def _page(found: Found, is_hunt: bool = False, **details: Any) -> str:
    records = [each.notice.record for each in found.incidents]
    start, end = min((each.began for each in records), default=0), max((each.ended for each in records), default=1)
    start, end = start - (margin := (end - start) / 50 + 1), end + margin
    return render(
        "report.html",
        found=found,
        is_hunt=is_hunt,
        hosts_shown=_HOSTS_SHOWN,
        timelines=list(map(_timeline, found.incidents)),
        ticks=[(place / 4, start + (end - start) * place / 4) for place in range(5)],
        share=lambda time: round(100 * (time - start) / (end - start), 2),
        time=lambda epoch: format_time(epoch).removesuffix(" UTC"),
        duration=format_duration,
        size=format_size,
        counted=counted,
        listed=listed,
        techniques=describe_techniques,
        uid=escape,
        filters=flow_filters,
        rule=lambda notice: narrowest_rule(notice, 30 * DAY),
        **details,
    )


def _timeline(incident: Traffic) -> dict[str, Any]:
    record = incident.notice.record
    return {
        "start": record.began,
        "end": record.ended,
        "bins": incident.bins.tolist(),
        "calls": [round(ts - record.began, 2) for ts, _ in incident.calls],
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
