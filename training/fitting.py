"""Fitting the detectors to plain arrays that are already scaled."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from zeekml.models.build import build_detector
from zeekml.models.detector import Detector
from zeekml.models.kinds import SOVAE
from zeekml.models.one_sided_sovae import OneSidedSovae
from zeekml.models.som import Som
from zeekml.models.sovae import Sovae
from zeekml.stages import Advance

from .presets import Recipe, Schedule

Inflate = Callable[[Tensor], Tensor]  # makes some values of a batch too large

_SOM_EPOCHS = 20
_SOM_ROWS_AT_ONCE = 1024
_DECAY_EPOCHS = 25
_ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}


def fit_detector(
    name: str,
    rows: NDArray[np.float32],
    recipe: Recipe,
    seed: int,
    device: torch.device,
    advance: Advance = lambda _: None,
    features_ii: int = 0,
    inflate: Inflate | None = None,
) -> Detector:
    """SOVAE takes the last `features_ii` columns as X_II. With `inflate`, it learns to take back what that adds."""
    torch.manual_seed(seed)
    features, x = rows.shape[-1], torch.from_numpy(rows).to(device)
    inputs = (
        {"features_i": features - features_ii, "features_ii": features_ii} if name == SOVAE else {"features": features}
    )
    detector = build_detector(name, {**inputs, **recipe.sizes}).to(device)
    if isinstance(detector, Sovae):
        for som, part in zip((detector.som_i, detector.som_ii), detector.split(x), strict=True):
            fit_som(som, part, recipe.schedule.som_rate)
    if isinstance(detector, OneSidedSovae):
        _choose_pairs(detector, x)
        if recipe.schedule.high_end:
            for som, part in zip((detector.som_i, detector.som_ii), detector.split(x), strict=True):
                if part.shape[1]:  # X_II may be empty
                    _raise_neurons(som, part, recipe.schedule.high_end)
    descend(detector, x, recipe.schedule, advance, inflate)
    return detector


def _choose_pairs(sovae: OneSidedSovae, x: Tensor) -> None:
    """Keep the most used pairs of neurons. If there is room to spare, they are repeated."""
    x_i, x_ii = sovae.split(x)
    pairs, counts = torch.stack([sovae.som_i(x_i), sovae.som_ii(x_ii)], 1).unique(dim=0, return_counts=True)
    ranked = pairs[counts.argsort(descending=True, stable=True)]
    sovae.pairs.copy_(ranked[torch.arange(len(sovae.pairs)) % len(ranked)])


def _raise_neurons(som: Som, x: Tensor, quantile: float) -> None:
    """Move each neuron to the high end of its rows, so that a kind of row may vary where it did, and nowhere else."""
    winners = som(x)
    for neuron in winners.unique():
        som.weights[neuron] = x[winners == neuron].quantile(quantile, dim=0, interpolation="lower")


def fit_som(som: Som, x: Tensor, rate: float) -> None:
    """Equations 3 and 4. With no rate, their batch form: each neuron moves to the neighbourhood-weighted mean."""
    neurons = len(som.weights)
    axis = torch.arange(som.side, dtype=x.dtype, device=x.device)
    grid = torch.cartesian_prod(axis, axis)
    squared_distances = (grid[:, None] - grid).square().sum(2)
    som.weights.copy_(x[torch.randint(len(x), (neurons,))])
    for epoch, sigma in enumerate(np.geomspace(som.side / 2, 0.3, _SOM_EPOCHS)):
        neighbourhood = torch.exp(-squared_distances / (2 * sigma**2))
        # At the paper's rate a neuron hardly moves within so many rows, so they can be taken together.
        for rows in x.split(_SOM_ROWS_AT_ONCE) if rate else [x]:
            winners = som(rows)
            mass = neighbourhood @ winners.bincount(minlength=neurons).to(x.dtype)[:, None]
            pull = neighbourhood @ torch.zeros_like(som.weights).index_put_((winners,), rows, accumulate=True)
            if rate:
                som.weights += rate * (1 - epoch / _SOM_EPOCHS) * (pull - mass * som.weights)
            else:
                som.weights.copy_(torch.where(mass > 1e-6, pull / mass, som.weights))


def descend(
    model: Detector, x: Tensor, schedule: Schedule, advance: Advance = lambda _: None, inflate: Inflate | None = None
) -> None:
    # Adam as a function, since its class imports torch's compiler, which takes as long as a fit.
    weights: list[Tensor] = list(model.parameters())
    means, squares = ([torch.zeros_like(each) for each in weights] for _ in range(2))
    counts = [torch.zeros((), device=x.device) for _ in weights]

    def step(rate: Tensor, *batch: Tensor) -> None:
        found = torch.autograd.grad(model.loss(*batch), weights, materialize_grads=True)
        gradients = [each.contiguous() for each in found]
        with torch.no_grad():
            adam(weights, gradients, means, squares, [], counts, fused=True, lr=rate, **_ADAM)

    take_step = _Replayed(step) if x.is_cuda else step
    model.train()
    for rows, slowing, share in _steps(len(x), schedule):
        batch = (x[rows], inflate(x[rows])) if inflate else (x[rows],)
        take_step(torch.full((), schedule.rate * slowing, device=x.device), *batch)
        advance(share)
    model.eval()


class _Replayed:
    """A step as a CUDA graph. Launching its hundreds of small kernels one by one takes longer than running them."""

    def __init__(self, step: Callable[..., None]) -> None:
        self._step = step
        self._recorded: dict[int, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}  # by the size of the batch

    def __call__(self, *inputs: Tensor) -> None:
        if recorded := self._recorded.get(size := len(inputs[-1])):
            graph, slots = recorded
            for slot, values in zip(slots, inputs, strict=True):
                slot.copy_(values)
            graph.replay()
            return
        self._step(*inputs)  # recording runs nothing, and needs the libraries to be started
        graph, slots = self._recorded[size] = torch.cuda.CUDAGraph(), [each.clone() for each in inputs]
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._step(*slots)


def _steps(rows: int, schedule: Schedule) -> Iterator[tuple[Tensor, float, float]]:
    """Yield each step's rows, its share of the first rate, and its share of the work."""
    for step in range(schedule.steps):
        slowing = (1 + math.cos(math.pi * step / schedule.steps)) / 2
        yield torch.randint(rows, (schedule.batch,)), slowing, 1 / schedule.steps
    batches = math.ceil(rows / schedule.batch)
    for epoch in range(schedule.epochs):
        # Split evenly, since batch normalisation cannot take a last batch of one row.
        for batch in torch.randperm(rows).tensor_split(batches):
            yield batch, schedule.decay ** (epoch // _DECAY_EPOCHS), 1 / (batches * schedule.epochs)
