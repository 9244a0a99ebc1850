"""The papers' experiments. Each takes one seed's trial."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from zeekml.errors import ZeekmlError
from zeekml.models.build import build_detector
from zeekml.models.kinds import DETECTORS, SOVAE
from zeekml.models.som import Som

from ..fitting import fit_som
from ..presets import PAPER
from ..selection import Selection
from .baselines import denoising_autoencoder, fit_autoencoder, isolation_forest, vae, without_maps
from .dataset import Dataset, Rows
from .published import as_published, at_percentile, either
from .scaling import log_min_max
from .trial import Scores, Trial

_SHARES = (0.01, 0.03, 0.05)
_BATCHES = (32, 64, 128, 256, 512)
_TIMED_ROWS = 2048


def baselines(trial: Trial) -> dict[str, Scores]:
    """SOVAE's table 3."""
    methods = (isolation_forest, vae, denoising_autoencoder)
    return {method.__name__: at_percentile(method(as_published(trial))).test for method in methods}


def ablation(trial: Trial) -> dict[str, Scores]:
    """SOVAE's table 5."""
    trial, scores = as_published(trial), {}
    for suffix, selection in (("", Selection(trial.data.features, (), (), ())), ("+fs", trial.selection)):
        alone = trial.sovae_errors(selection, without_maps(PAPER[SOVAE]))[0]
        rebuilt, mapped = trial.sovae_errors(selection, PAPER[SOVAE])
        scores[f"vae{suffix}"] = at_percentile(alone).test
        scores[f"som{suffix}"] = at_percentile(mapped).test
        scores[f"vae+som{suffix}"] = either(rebuilt, mapped).test
    return scores


def contaminated(trial: Trial, share: float) -> Dataset:
    data, random = trial.data, np.random.default_rng(trial.seed)
    count = round(len(data.train) * share / (1 - share))
    if len(data.spare_attacks) < count:
        raise ZeekmlError(
            f"contamination of {share:.0%} needs {count:,} attack rows outside TEST, and found "
            f"{len(data.spare_attacks):,}; give a table that has them with --attacks"
        )
    attacks = random.choice(data.spare_attacks, count, replace=False)
    return replace(data, train=np.insert(data.train, random.integers(len(data.train), size=count), attacks, axis=0))


def contamination(trial: Trial) -> dict[str, Scores]:
    """SOVAE's table 4: the ensemble, with attacks making up each share of the training rows."""
    return {f"{share:.0%}": replace(trial, data=contaminated(trial, share)).run()["ensemble"] for share in _SHARES}


def quantization(trial: Trial) -> dict[str, float]:
    """SOVAE's figure 5: one SOM's mean quantization error on four inputs, all but the first of equal width."""
    trial = as_published(trial)
    raw = trial.inputs(log_min_max)[0]
    selected = trial.inputs(log_min_max, trial.selection.features)[0]
    centred, width = raw - raw.mean(0), selected.shape[1]
    encoder = fit_autoencoder(trial, raw, width, noise=0).encoder.cpu()
    inputs = {
        "raw": raw,
        "pca": centred @ np.linalg.eigh(centred.T @ centred)[1][:, -width:],
        "autoencoder": encoder(torch.from_numpy(raw)).detach().numpy(),
        "feature_selection": selected,
    }

    def error(rows: Rows) -> float:
        torch.manual_seed(trial.seed)
        som, x = Som(8, rows.shape[1]), torch.from_numpy(rows)
        fit_som(som, x, PAPER[SOVAE].schedule.som_rate)
        return float((x - som.weights[som(x)]).square().sum(1).mean())

    return {name: error(rows) for name, rows in inputs.items()}


def timing(trial: Trial) -> dict[str, float]:
    """The second paper's table 7, at its sizes: seconds for 100,000 samples. Weights do not affect the time."""
    features, seconds = len(trial.data.features) - len(as_published(trial).pruned), {}
    windows = np.random.default_rng(0).random((_TIMED_ROWS // trial.window, trial.window, features), np.float32)
    for name in (name for name in DETECTORS if name != SOVAE):
        detector = build_detector(name, {"features": features, **PAPER[name].sizes}).to(trial.device).eval()
        seconds[f"{name} parameters"] = float(sum(weights.numel() for weights in detector.parameters()))
        detector.gpu_factor = 1
        for detector.block in _BATCHES:
            detector.errors(windows[:1])
            start = time.perf_counter()
            detector.errors(windows)
            seconds[f"{name} {detector.block}"] = (time.perf_counter() - start) * 100_000 / len(windows)
    return seconds


SCORED: dict[str, Callable[[Trial], dict[str, Scores]]] = {
    each.__name__: each for each in (baselines, ablation, contamination)
}
MEASURED: dict[str, Callable[[Trial], dict[str, float]]] = {each.__name__: each for each in (quantization, timing)}
