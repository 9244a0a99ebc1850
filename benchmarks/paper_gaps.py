"""Where the gaps to the papers' figures come from. These studies take a trial apart, which `evaluate` cannot."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from zeekml.models.device import prepare_device
from zeekml.models.kinds import SOVAE
from zeekml.scoring.findings import length
from zeekml_training.evaluation import sensor
from zeekml_training.evaluation.dataset import Dataset, Mask, load_dataset
from zeekml_training.evaluation.experiments import contaminated
from zeekml_training.evaluation.published import PaperTrial, without_gaps_and_copies
from zeekml_training.evaluation.results import measure_scores
from zeekml_training.evaluation.scaling import both_ways
from zeekml_training.evaluation.tables import find_tables

Figures = dict[str, dict[str, float]]

# The setting of training/evaluation/sensor.py that switches each step off.
_WITHOUT = {
    "Clumps are fitted too": ("_APART", np.inf),
    "One SOVAE, not five": ("_MOST_FITS", 1),
    "Neurons stay at the mean": ("_HIGH_END", 0),
    "All features weigh the same": ("_POWER", 0),
}


def _load(folder: Path, test: str = "test", attacks: str = "train") -> Dataset:
    files = [find_tables(str(folder / f"{part}.csv.gz")) for part in ("train", test, attacks)]
    return load_dataset(files, "Label", (), False)


def each_step(folder: Path, share: float) -> Figures:
    """SOVAE as the default uses it, without each of its steps, and with no model at all."""
    clean = sensor.SensorTrial(_load(folder, attacks="validation"), 0, prepare_device("cpu"))
    trial = replace(clean, data=contaminated(clean, share))
    errors, is_attack = {"The default": trial.errors(SOVAE)}, trial.data.is_attack
    for name, setting in _WITHOUT.items():
        with patch.object(sensor, *setting):
            errors[name] = trial.errors(SOVAE)
    errors["No model: the inputs' own length"] = length(trial.inputs(both_ways)[1])
    tested = {name: trial.surprises(SOVAE, each)[-len(is_attack) :] for name, each in errors.items()}
    return {
        name: measure_scores(is_attack, each) | {"best": _best_f1(is_attack, each)} for name, each in tested.items()
    }


def _best_f1(is_attack: Mask, scores: NDArray[np.floating]) -> float:
    """Return the highest weighted F1 that any threshold gives."""
    (fpr, recall, _), share = roc_curve(is_attack, scores), is_attack.mean()
    alarms = share * recall + (1 - share) * fpr
    attack_f1, normal_f1 = 2 * share * recall / (share + alarms), 2 * (1 - share) * (1 - fpr) / (2 - share - alarms)
    return float(np.max(share * attack_f1 + (1 - share) * normal_f1))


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
    published = PaperTrial(data, 0, device, (detector,), window)
    scores = (sensor.SensorTrial(data, 0, device) if detector == "ensemble" else published).run()[detector][
        -len(rows) :
    ]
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
