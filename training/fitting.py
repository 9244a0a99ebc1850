"""Fitting the detectors to plain arrays that are already scaled."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zeekml.models.cnn_bilstm_ae import CnnBiLstmAe, CnnBiLstmConfig
from zeekml.models.som import Som
from zeekml.models.sovae import Sovae, SovaeConfig

Advance = Callable[[float], None]  # told each share of the work as it is done

_SOM_EPOCHS = 20
# Steps are fixed, not epochs, so that a small log is fitted as well as a large one and no log takes longer.
_SOVAE_STEPS, _SOVAE_BATCH, _SOVAE_RATE = 800, 256, 6e-3
_SEQUENCE_STEPS, _SEQUENCE_BATCH, _SEQUENCE_RATE = 400, 64, 1e-2


def fit_sovae(
    rows: NDArray[np.float32], config: SovaeConfig, seed: int, device: torch.device, advance: Advance
) -> Sovae:
    torch.manual_seed(seed)
    model, x = Sovae(config).to(device), torch.from_numpy(rows).to(device)
    for som, part in zip((model.som_i, model.som_ii), model.split(x), strict=True):
        _fit_som(som, part)
    _descend(model, x, _SOVAE_STEPS, _SOVAE_BATCH, _SOVAE_RATE, advance)
    return model


def fit_sequence(
    windows: NDArray[np.float32], config: CnnBiLstmConfig, seed: int, device: torch.device, advance: Advance
) -> CnnBiLstmAe:
    torch.manual_seed(seed)
    model = CnnBiLstmAe(config).to(device)
    _descend(model, torch.from_numpy(windows).to(device), _SEQUENCE_STEPS, _SEQUENCE_BATCH, _SEQUENCE_RATE, advance)
    return model


def _fit_som(som: Som, x: Tensor) -> None:
    """The batch form of equations 3 and 4: each neuron moves to the mean of the rows, weighted by neighbourhood."""
    neurons = len(som.weights)
    axis = torch.arange(som.side, dtype=x.dtype, device=x.device)
    grid = torch.cartesian_prod(axis, axis)
    squared_distances = (grid[:, None] - grid).square().sum(2)
    som.weights.copy_(x[torch.randint(len(x), (neurons,))])
    for sigma in np.geomspace(som.side / 2, 0.3, _SOM_EPOCHS):
        neighbourhood = torch.exp(-squared_distances / (2 * sigma**2))
        winners = torch.nn.functional.one_hot(som(x), neurons).to(x.dtype)  # [rows, neurons]
        mass = (neighbourhood @ winners.sum(0))[:, None]
        som.weights.copy_(torch.where(mass > 1e-6, neighbourhood @ (winners.T @ x) / mass, som.weights))


def _descend(model: Sovae | CnnBiLstmAe, x: Tensor, steps: int, batch: int, rate: float, advance: Advance) -> None:
    optimiser = torch.optim.Adam(model.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    model.train()
    for _ in range(steps):
        optimiser.zero_grad()
        model.loss(x[torch.randint(len(x), (batch,))]).backward()
        optimiser.step()
        schedule.step()
        advance(1 / steps)
    model.eval()
