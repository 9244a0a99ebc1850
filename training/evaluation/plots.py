"""An evaluation's plots, as one HTML page."""

import numpy as np
from sklearn.metrics import confusion_matrix, roc_curve

from zeekml.models.kinds import SOVAE, TITLES
from zeekml.report.figures import Figure, feature_graph, figure, score_distribution, score_histogram
from zeekml.report.page import render

from .dataset import Dataset
from .results import Evaluation
from .trial import Scores

_CURVE_POINTS = 500


def plot_evaluation(evaluation: Evaluation) -> str:
    trial, data = evaluation.first, evaluation.first.data
    named = {TITLES.get(name, name.capitalize()): scores for name, scores in evaluation.scores.items()}
    curves = [{"name": title, **_roc(data, scores)} for title, scores in named.items()]
    figures = [figure("ROC curves", curves, x="false positive rate", y="recall")]
    if SOVAE in trial.detectors:
        figures.append(feature_graph(vars(trial.selection)))
    for title, scores in named.items():
        kinds = {"normal": score_histogram(scores[~data.is_attack]), "attack": score_histogram(scores[data.is_attack])}
        figures += [score_distribution(f"{title}: scores", kinds), _confusion(title, data, scores)]
    return render("plots.html", title=f"zeekml evaluate, seed {trial.seed}", figures=figures)


def _roc(data: Dataset, scores: Scores) -> dict[str, list[float]]:
    fpr, recall, _ = roc_curve(data.is_attack, scores)
    shown = np.linspace(0, len(fpr) - 1, _CURVE_POINTS, dtype=int)
    return {"x": fpr[shown].tolist(), "y": recall[shown].tolist()}


def _confusion(title: str, data: Dataset, scores: Scores) -> Figure:
    kinds, counts = ["normal", "attack"], confusion_matrix(data.is_attack, scores > 1).tolist()
    cells = {"type": "heatmap", "x": kinds, "y": kinds, "z": counts, "texttemplate": "%{z:,}"}
    style = {"colorscale": [[0, "#f3f6fa"], [1, "#2b6cb0"]], "showscale": False}
    return figure(f"{title}: confusion matrix", [cells | style], x="judged", y="labelled")
