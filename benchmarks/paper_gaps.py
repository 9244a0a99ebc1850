"""Where the gaps to the papers' figures come from. These studies take a trial apart, which `evaluate` cannot."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from sklearn.metrics import roc_curve

from zeekml.models.device import prepare_device
from zeekml.scoring.findings import length
from zeekml_training.evaluation.dataset import Dataset, Mask, load_dataset
from zeekml_training.evaluation.experiments import contaminated
from zeekml_training.evaluation.metrics import measure_scores
from zeekml_training.evaluation.published import PaperTrial, without_gaps_and_copies
from zeekml_training.evaluation.scaling import both_ways
from zeekml_training.evaluation.sensor import SensorTrial, together
from zeekml_training.evaluation.tables import find_tables
from zeekml_training.evaluation.trial import Scored

Figures = dict[str, dict[str, float]]


class _Unscreened(SensorTrial):  # type: ignore[misc]
    @cached_property
    def trusted(self) -> Mask:
        return np.ones(len(self.rows[0]), bool)


class _NothingLearned(SensorTrial):  # type: ignore[misc]
    def errors(self, name: str) -> Scored:
        return Scored(*map(length, self.inputs(both_ways)[1:]))


def _load(folder: Path, test: str = "test", attacks: str = "train") -> Dataset:
    files = [find_tables(str(folder / f"{part}.csv.gz")) for part in ("train", test, attacks)]
    return load_dataset(files, "Label", (), False)


def dirty_training(folder: Path, share: float, seed: int) -> Figures:
    """The default ensemble with and without each of its two remedies, and with no model at all."""
    clean, figures = SensorTrial(_load(folder, attacks="validation"), seed, prepare_device("cpu")), {}
    data = contaminated(clean, share)
    for name, kind in (("all rows", _Unscreened), ("no clumps", SensorTrial), ("nothing", _NothingLearned)):
        trial = kind(data, seed, clean.device)
        members = [trial.surprises(detector, trial.errors(detector)) for detector in trial.detectors]
        held_out, test = map(together, zip(*members, strict=True))
        figures[f"{name}, bulk"] = measure_scores(data.is_attack, test)
        figures[f"{name}, percentile"] = measure_scores(data.is_attack, test / np.quantile(held_out, 0.975))
    return figures


def second_paper(folder: Path, detector: str, window: int, identities: bool) -> Figures:
    """One run, at a threshold from training rows and at one chosen on labelled rows. `ensemble` is our default."""
    with TemporaryDirectory() as scratch:
        if identities:
            for path in folder.glob("*.csv.gz"):
                table = _with_identities(pl.read_csv(path, infer_schema=False))
                table.write_csv(Path(scratch, path.name), compression="gzip")
            folder = Path(scratch)
        parts = [_load(folder, part) for part in ("validation", "test") if (folder / f"{part}.csv.gz").exists()]
    parts = parts if detector == "ensemble" else list(map(without_gaps_and_copies, parts))
    rows, is_attack = np.vstack([part.test for part in parts]), np.hstack([part.is_attack for part in parts])
    # The ordered sample has no validation file, so the first half of its test rows stands in.
    cut = len(parts[0].test) if len(parts) > 1 else len(rows) // 2
    data, device = replace(parts[0], test=rows), prepare_device("cpu")
    trial = SensorTrial(data, 0, device) if detector == "ensemble" else PaperTrial(data, 0, device, (detector,), window)
    scores = trial.run()[detector]
    fpr, recall, thresholds = roc_curve(is_attack[:cut], scores[:cut])
    best = thresholds[np.argmax(recall / (1 + recall + fpr))]  # half the balanced F1
    return {
        "unlabelled": measure_scores(is_attack[cut:], scores[cut:]),
        "labelled": measure_scores(is_attack[cut:], scores[cut:] / best),
    }


def _with_identities(table: pl.DataFrame) -> pl.DataFrame:
    """Addresses without their dots, and times, as in section 3.1.2; renamed and shifted, or `evaluate` drops them."""
    addresses = pl.col("srcip", "dstip").str.replace_all(".", "", literal=True).cast(pl.Float64) / 1e9
    times = pl.col("Stime", "Ltime").cast(pl.Float64) - 1.42e9
    return table.with_columns(addresses.name.suffix(" number"), times.name.suffix(" number"))
