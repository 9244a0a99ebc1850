"""The simpler detectors of the SOVAE paper's table 3."""

from dataclasses import replace

import torch
from sklearn.ensemble import IsolationForest
from torch import Tensor, nn

from zeekml.models.detector import Detector
from zeekml.models.kinds import SOVAE

from ..fitting import descend
from ..presets import TABLES, Recipe
from ..selection import Selection
from .dataset import Rows
from .published import PaperTrial
from .scaling import log_min_max
from .trial import Scored


class DenseAutoencoder(Detector):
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


def fit_autoencoder(trial: PaperTrial, rows: Rows, latent: int, noise: float) -> DenseAutoencoder:
    torch.manual_seed(trial.seed)
    model = DenseAutoencoder(rows.shape[1], latent, noise).to(trial.device)
    descend(model, torch.from_numpy(rows).to(trial.device), TABLES[SOVAE].schedule)
    return model


def without_maps(recipe: Recipe) -> Recipe:
    """With one neuron each, the labels say nothing."""
    return replace(recipe, sizes={**recipe.sizes, "side_i": 1, "side_ii": 1})


def isolation_forest(trial: PaperTrial) -> Scored:
    fit, *others = trial.inputs(log_min_max)
    forest = IsolationForest(random_state=trial.seed).fit(fit)
    return Scored(*(-forest.score_samples(rows) for rows in others))


def vae(trial: PaperTrial) -> Scored:
    everything = Selection(trial.data.features, (), (), ())
    return trial.sovae_errors(everything, without_maps(TABLES[SOVAE]))[0]


def denoising_autoencoder(trial: PaperTrial) -> Scored:
    fit, *others = trial.inputs(log_min_max)
    model = fit_autoencoder(trial, fit, latent=8, noise=0.1)
    return Scored(*(model.errors(rows).by_row[:, 0] for rows in others))
