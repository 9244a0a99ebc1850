"""How well scores tell attacks from normal rows. A score over 1 is an alarm."""

from typing import Any

import numpy as np
import polars as pl
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

from .dataset import Dataset, Mask
from .trial import Scores

METRICS = {
    "accuracy": "accuracy", "precision": "precision", "recall": "recall", "weighted_f1": "weighted F1",
    "attack_f1": "attack F1", "balanced_f1": "balanced F1", "fpr": "FPR", "fnr": "FNR", "auc": "AUC",
}  # fmt: skip


def measure_scores(is_attack: Mask, scores: Scores) -> dict[str, float]:
    """Precision and recall are the attack class's. So is the balanced F1, as if half of the rows were attacks."""
    alarms, halves = scores > 1, compute_sample_weight("balanced", is_attack)
    precision, recall, f1, rows = metrics.precision_recall_fscore_support(
        is_attack, alarms, average=None, zero_division=0
    )
    return {
        "accuracy": metrics.accuracy_score(is_attack, alarms),
        "precision": precision[1],
        "recall": recall[1],
        "weighted_f1": np.average(f1, weights=rows),
        "attack_f1": f1[1],
        "balanced_f1": metrics.f1_score(is_attack, alarms, sample_weight=halves),
        "fpr": 1 - recall[0],
        "fnr": 1 - recall[1],
        "auc": metrics.roc_auc_score(is_attack, scores),
    }


def summarise(data: Dataset, by_seed: list[Scores]) -> dict[str, Any]:
    """Return each metric's mean over the seeds, and under `spread` its standard deviation."""
    runs = pl.DataFrame([measure_scores(data.is_attack, scores) for scores in by_seed])
    caught = pl.DataFrame({"class": data.classes.tolist(), "caught": np.mean([scores > 1 for scores in by_seed], 0)})
    by_class = caught.filter(data.is_attack).group_by("class").mean().sort("class")
    return {
        **runs.mean().row(0, named=True),
        "spread": runs.std().fill_null(0).row(0, named=True),
        "recall_by_class": dict(by_class.iter_rows()),
    }
