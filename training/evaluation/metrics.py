"""How well scores tell attacks from normal rows. A score over 1 is an alarm."""

from typing import Any

import numpy as np
import polars as pl

from .dataset import Dataset
from .weighing import Scores

METRICS = ("accuracy", "precision", "recall", "weighted_f1", "attack_f1", "fpr", "fnr", "auc")


def confusion(data: Dataset, scores: Scores) -> list[list[int]]:
    """Return [[true negatives, false positives], [false negatives, true positives]]."""
    matrix: list[list[int]] = np.bincount(2 * data.is_attack + (scores > 1), minlength=4).reshape(2, 2).tolist()
    return matrix


def measure_scores(data: Dataset, scores: Scores) -> dict[str, float]:
    """Precision and recall are the attack class's."""
    (tn, fp), (fn, tp) = confusion(data, scores)
    attacks, normals = tp + fn, tn + fp
    attack_f1, normal_f1 = 2 * tp / (2 * tp + fp + fn), 2 * tn / (2 * tn + fp + fn)
    ranks = pl.Series(scores).rank().to_numpy()[data.is_attack].sum()
    return {
        "accuracy": (tp + tn) / len(scores),
        "precision": tp / max(tp + fp, 1),
        "recall": tp / attacks,
        "weighted_f1": (attacks * attack_f1 + normals * normal_f1) / len(scores),
        "attack_f1": attack_f1,
        "fpr": fp / normals,
        "fnr": fn / attacks,
        "auc": float(ranks - attacks * (attacks + 1) / 2) / (attacks * normals),
    }


def summarise(data: Dataset, by_seed: list[Scores]) -> dict[str, Any]:
    """Return each metric's mean over the seeds, and under `spread` its standard deviation."""
    runs = pl.DataFrame([measure_scores(data, scores) for scores in by_seed])
    caught = pl.DataFrame({"class": data.classes.tolist(), "caught": np.mean([scores > 1 for scores in by_seed], 0)})
    by_class = caught.filter(data.is_attack).group_by("class").mean().sort("class")
    return {
        **runs.mean().row(0, named=True),
        "spread": runs.std().fill_null(0).row(0, named=True),
        "recall_by_class": dict(by_class.iter_rows()),
    }
