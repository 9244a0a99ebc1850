"""Running an evaluation over its seeds, measuring it, and putting the results into words."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

from zeekml.logs.zeek_tsv import escape
from zeekml.models.kinds import SOVAE, TITLES
from zeekml.stages import Advance
from zeekml.units import counted

from .dataset import Dataset, Mask
from .experiments import MEASURED, SCORED
from .trial import Scores, Trial

METRICS = {
    "accuracy": "accuracy", "precision": "precision", "recall": "recall", "weighted_f1": "weighted F1",
    "attack_f1": "attack F1", "balanced_f1": "balanced F1", "fpr": "FPR", "fnr": "FNR", "auc": "AUC",
}  # fmt: skip


@dataclass(frozen=True)
class Evaluation:
    first: Trial
    scores: dict[str, Scores]  # of the first seed, on the test rows alone
    results: dict[str, Any]  # as --json prints them


def evaluate(first: Trial, seeds: int, experiments: Collection[str], advance: Advance) -> Evaluation:
    data, trials = first.data, [first, *(replace(first, seed=first.seed + step) for step in range(1, seeds))]

    def summaries(runs: list[dict[str, Scores]]) -> dict[str, Any]:
        return {name: _summarise(data, [run[name][-len(data.test) :] for run in runs]) for name in runs[0]}

    def each_trial() -> Iterator[Trial]:
        for trial in trials:
            yield trial
            advance(1 / seeds / (1 + len(experiments)))

    # Experiments first, so that one which lacks something fails before the long wait.
    extra = {name: summaries(list(map(run, each_trial()))) for name, run in SCORED.items() if name in experiments}
    for name in (name for name in MEASURED if name in experiments):
        extra[name] = pl.DataFrame(list(map(MEASURED[name], each_trial()))).mean().row(0, named=True)
    runs = [trial.run() for trial in each_trial()]
    results = summaries(runs)
    for name in first.detectors:
        selection = {key: getattr(first.selection, key) for key in ("x_i", "x_ii", "dropped")} if name == SOVAE else {}
        results[name] |= selection or {"pruned": first.pruned}
    tested = {name: scores[-len(data.test) :] for name, scores in runs[0].items()}
    return Evaluation(first, tested, results | ({"experiments": extra} if extra else {}))


def measure_scores(is_attack: Mask, scores: Scores) -> dict[str, float]:
    """A score over 1 is an alarm. The balanced F1 is the attack class's, as if half of the rows were attacks."""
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


def _summarise(data: Dataset, by_seed: list[Scores]) -> dict[str, Any]:
    """Return each metric's mean over the seeds, and under `spread` its standard deviation."""
    runs = pl.DataFrame([measure_scores(data.is_attack, scores) for scores in by_seed])
    caught = pl.DataFrame({"class": data.classes.tolist(), "caught": np.mean([scores > 1 for scores in by_seed], 0)})
    by_class = caught.filter(data.is_attack).group_by("class").mean().sort("class")
    return {
        **runs.mean().row(0, named=True),
        "spread": runs.std().fill_null(0).row(0, named=True),
        "recall_by_class": dict(by_class.iter_rows()),
    }


def describe(evaluation: Evaluation, seeds: int) -> list[str]:
    trial, results = evaluation.first, evaluation.results
    data, members = trial.data, {name: results[name] for name in (*trial.detectors, "ensemble")}
    lines = [
        f"Trained on {len(data.train):,} normal rows with {len(data.features)} inputs; tested on {len(data.test):,}, "
        f"of which {data.is_attack.mean():.1%} are attacks.",
        f"Means over {counted(seeds, 'seed')}, with standard deviations.",
        *_metrics("", members),
        "",
        f"{'Recall by class':<32}" + "".join(f"{TITLES.get(name, name):>19}" for name in members),
    ]
    for kind in results["ensemble"]["recall_by_class"]:
        recalls = "".join(f"{member['recall_by_class'][kind]:>19.3f}" for member in members.values())
        lines.append(f"{_text(kind)[:31]:<32}{recalls}")
    if set(trial.detectors) - {SOVAE}:
        lines += ["", f"Pruned for the sequence models, as correlated over 0.9: {len(trial.pruned)}"]
        lines += [f"  {_text(name)} follows {_text(twin)} ({r:.3f})" for name, (twin, r) in trial.pruned.items()]
    for name, found in results.get("experiments", {}).items():
        if name in SCORED:
            lines += _metrics(name.capitalize(), found)
        else:
            unit = "seconds for 100,000 samples, by batch size" if name == "timing" else "mean squared distance"
            lines += ["", f"{name.capitalize()}: {unit}"]
            lines += [f"  {key:<32}{value:>14,.7g}" for key, value in found.items()]
    return lines


def _metrics(title: str, results: dict[str, Any]) -> list[str]:
    return [
        "",
        f"{title:<22}" + "".join(f"{heading:>14}" for heading in METRICS.values()),
        *(
            f"{TITLES.get(name, name):<22}" + "".join(f"  {result[m]:.3f} ±{result['spread'][m]:.3f}" for m in METRICS)
            for name, result in results.items()
        ),
    ]


def _text(cell: str) -> str:
    return escape(cell.encode())
