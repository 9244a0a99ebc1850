"""The papers' experiments. Each takes one seed's trial."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from sklearn.ensemble import IsolationForest
from torch import Tensor, nn

from zeekml.errors import ZeekmlError
from zeekml.models.build import build_detector
from zeekml.models.detector import Detector
from zeekml.models.kinds import DETECTORS, SOVAE
from zeekml.models.som import Som

from ..fitting import descend, fit_som
from ..presets import BASELINE, PAPER, Recipe
from ..selection import Selection
from .dataset import Dataset, Rows
from .published import PaperTrial
from .scaling import log_min_max
from .trial import Scores, Trial

_SHARES = (0.01, 0.03, 0.05)
_BATCHES = (32, 64, 128, 256, 512)
_TIMED_ROWS = 2048
_NO_MAPS = {"side_i": 1, "side_ii": 1}  # with one neuron each, the labels say nothing


class _Autoencoder(Detector):
    block = 1024

    def __init__(self, features: int, latent: int, noise: float) -> None:
        super().__init__()
        self.noise = noise
        self.encoder = nn.Sequential(nn.Linear(features, 64), nn.LeakyReLU(), nn.Linear(64, latent), nn.Sigmoid())
        self.decoder = nn.Sequential(nn.Linear(latent, 64), nn.LeakyReLU(), nn.Linear(64, features), nn.Sigmoid())

    def loss(self, x: Tensor, seen: Tensor | None = None) -> Tensor:
        error: Tensor = x - self.decoder(self.encoder(x + self.noise * torch.randn_like(x)))
        return error.square().sum(1).mean()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        error = x - self.decoder(self.encoder(x))
        return error.square().mean(1, keepdim=True), error


def _fit_autoencoder(trial: Trial, rows: Rows, latent: int, noise: float) -> _Autoencoder:
    torch.manual_seed(trial.seed)
    model = _Autoencoder(rows.shape[1], latent, noise).to(trial.device)
    descend(model, torch.from_numpy(rows).to(trial.device), BASELINE)
    return model


def _as_published(trial: Trial) -> PaperTrial:
    if isinstance(trial, PaperTrial):
        return trial
    return PaperTrial(trial.data, trial.seed, trial.device, trial.detectors, trial.window)


def baselines(trial: Trial) -> dict[str, Scores]:
    """SOVAE's table 3."""
    trial, (fit, scored) = _as_published(trial), trial.inputs(log_min_max)
    errors = {
        "isolation_forest": -IsolationForest(random_state=trial.seed).fit(fit).score_samples(scored),
        "vae": trial.sovae_errors(Selection(trial.data.features, (), (), ()), Recipe(BASELINE, _NO_MAPS))[0],
        "denoising_autoencoder": _fit_autoencoder(trial, fit, latent=8, noise=0.1).errors(scored).by_row[:, 0],
    }
    return {name: trial.either(each) for name, each in errors.items()}


def ablation(trial: Trial) -> dict[str, Scores]:
    """SOVAE's table 5."""
    trial, recipe, scores = _as_published(trial), PAPER[SOVAE], {}
    for suffix, selection in (("", Selection(trial.data.features, (), (), ())), ("+fs", trial.selection)):
        alone = trial.sovae_errors(selection, Recipe(recipe.schedule, {**recipe.sizes, **_NO_MAPS}))[0]
        rebuilt, mapped = trial.sovae_errors(selection, recipe)
        for name, errors in (("vae", [alone]), ("som", [mapped]), ("vae+som", [rebuilt, mapped])):
            scores[name + suffix] = trial.either(*errors)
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
    trial = _as_published(trial)
    raw = trial.inputs(log_min_max)[0]
    selected = trial.inputs(log_min_max, trial.selection.features)[0]
    centred, width = raw - raw.mean(0), selected.shape[1]
    encoder = _fit_autoencoder(trial, raw, width, noise=0).encoder.cpu()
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
    features, seconds = len(trial.data.features) - len(_as_published(trial).pruned), {}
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
