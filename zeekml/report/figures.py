"""Figures, as Plotly describes them."""

from collections.abc import Mapping
from html import escape
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

Figure = dict[str, Any]

_EDGES = np.geomspace(0.01, 100, 81)
_COLOURS = ("#2b6cb0", "#dd6b20", "#38a169", "#805ad5", "#d53f8c", "#00a3c4", "#b7791f")


def figure(title: str, traces: list[dict[str, Any]], x: str = "", y: str = "", **layout: Any) -> Figure:
    axes = {
        f"{axis}axis": {"title": {"text": name}, "visible": bool(name), **layout.pop(f"{axis}axis", {})}
        for axis, name in (("x", x), ("y", y))
    }
    shared = {
        "title": {"text": title, "font": {"size": 14}},
        "colorway": _COLOURS,
        "margin": {"t": 40, "b": 45, "r": 20},
    }
    return {"data": traces, "layout": shared | axes | layout}


def score_histogram(scores: NDArray[np.floating]) -> NDArray[np.int64]:
    """The end bins take what lies beyond them."""
    return np.histogram(np.clip(scores[~np.isnan(scores)], _EDGES[0], _EDGES[-1]), _EDGES)[0]


def score_distribution(title: str, histograms: Mapping[str, NDArray[np.int64]]) -> Figure:
    traces = [
        {"name": name, "x": _EDGES.tolist(), "y": [*counts.tolist(), 0], "fill": "tozeroy", "line": {"shape": "hv"}}
        for name, counts in histograms.items()
    ]
    label = {"text": "threshold", "textposition": "end", "textangle": 0, "xanchor": "left", "yanchor": "top"}
    line = {
        "type": "line",
        "x0": 1,
        "x1": 1,
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "line": {"dash": "dot"},
        "label": label,
    }
    log = {"type": "log", "dtick": 1}
    return figure(title, traces, x="score", y="rows", shapes=[line], xaxis=log, yaxis=log, showlegend=True)


def feature_graph(selection: Mapping[str, Any]) -> Figure:
    """Each community is a cluster with a colour of its own, and features that belong to none stand in a column."""
    graph = nx.Graph()
    graph.add_weighted_edges_from(selection.get("edges", ()))
    communities, places, colours = selection["communities"], dict[str, Any](), dict[str, str]()
    for index, group in enumerate(communities):
        graph.add_nodes_from(group)
        centre = (2.8 * (index % 3), -2.6 * (index // 3))
        places |= nx.circular_layout(graph.subgraph(group), center=centre)
        colours |= dict.fromkeys(group, _COLOURS[index % len(_COLOURS)])
    loners = [name for name in (*selection["x_i"], *selection["x_ii"]) if name not in places]
    height = 2.6 * (max(len(communities) - 1, 0) // 3) + 2
    places |= {name: (-2.6, 1 - height * index / len(loners)) for index, name in enumerate(loners)}
    links = [edge for edge in graph.edges if set(edge) <= places.keys()]

    def along(axis: int) -> list[float | None]:
        return [place for a, b in links for place in (float(places[a][axis]), float(places[b][axis]), None)]

    grey = {"color": "#d5dbe3", "width": 0.6}
    traces = [{"x": along(0), "y": along(1), "mode": "lines", "line": grey, "hoverinfo": "skip", "showlegend": False}]
    for key, title, symbol in (("x_i", "X_I", "circle"), ("x_ii", "X_II", "diamond"), ("dropped", "dropped", "x-open")):
        names = selection[key]
        traces.append(
            {
                "name": title,
                "x": [float(places[name][0]) for name in names],
                "y": [float(places[name][1]) for name in names],
                "text": [escape(name, quote=False) for name in names],  # Plotly reads some markup in text
                "mode": "markers+text",
                "textposition": "top center",
                "textfont": {"size": 10},
                "hoverinfo": "text",
                "marker": {"symbol": symbol, "size": 10, "color": [colours.get(name, "#718096") for name in names]},
            }
        )
    return figure("Features, joined where their MIC is high, by community", traces, height=700) | {"wide": True}
