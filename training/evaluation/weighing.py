"""Errors by feature to one score for each row, by how much each feature usually varies.

Every list holds arrays for the rows that were fitted, those held out and those tested; scores are for the last two.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from zeekml.models.som import Som

from ..fitting import fit_som
from .dataset import Rows

Scores = NDArray[np.floating]

_TYPICAL = 0.9
# docs/papers.md says how these were chosen.
_SHARED_SPREAD, _LEAST_SPREAD = 0.3, 0.01
_BLOCK = 65_536


@dataclass(frozen=True)
class Scored:
    held_out: Scores
    test: Scores

    def over(self, quantile: float) -> Scored:
        """Return the scores as multiples of a quantile of the held-out ones."""
        unit = max(float(np.quantile(self.held_out, quantile)), 1e-12)
        return Scored(self.held_out / unit, self.test / unit)


def either(first: Scored, second: Scored, quantile: float) -> Scored:
    """SOVAE's rule: a row is an anomaly if either error is over its threshold. They share the false positives."""
    a, b = (scored.over(quantile) for scored in (first, second))
    return Scored(np.maximum(a.held_out, b.held_out), np.maximum(a.test, b.test)).over(quantile)


def together(parts: list[Scored], weights: list[float]) -> Scored:
    """Return the length of the scores, each as a multiple of its own typical one."""
    alike = [(weight, part.over(_TYPICAL)) for weight, part in zip(weights, parts, strict=True)]
    return Scored(
        np.linalg.norm([weight * part.held_out for weight, part in alike], axis=0),
        np.linalg.norm([weight * part.test for weight, part in alike], axis=0),
    )


def geometric_mean(parts: list[Scored]) -> Scored:
    sides = [part.held_out for part in parts], [part.test for part in parts]
    return Scored(*(np.exp(np.log(np.add(side, 1e-3)).mean(0)) for side in sides))


def weigh_overall(errors: list[Rows]) -> Scored:
    """Only what is more than expected counts, as on a sensor."""
    return Scored(*(np.linalg.norm(np.maximum(error, 0) / _spread(errors[0]), axis=1) for error in errors[1:]))


def weigh_by_neuron(inputs: list[Rows], som: Som) -> Scored:
    """A map's error counts against the usual one for that neuron: some kinds of flow vary, and others do not."""
    weights = som.weights.numpy()
    neurons = [torch.cat([som(x) for x in torch.from_numpy(rows).split(_BLOCK)]).numpy() for rows in inputs]
    errors = [np.abs(rows - weights[at]) for rows, at in zip(inputs, neurons, strict=True)]
    totals = np.zeros_like(weights)
    np.add.at(totals, neurons[0], errors[0])
    counts = np.bincount(neurons[0], minlength=len(totals))[:, None].astype(np.float32)
    spreads = totals / np.maximum(counts, 1) + _SHARED_SPREAD * _spread(errors[0])
    return Scored(
        *(np.linalg.norm(error / spreads[at], axis=1) for error, at in zip(errors[1:], neurons[1:], strict=True))
    )


def fit_map(rows: Rows, side: int, rate: float = 0) -> Som:
    fit_som(som := Som(side, rows.shape[1]), torch.from_numpy(rows), rate)
    return som


def _spread(errors: Rows) -> Rows:
    spread = np.abs(errors).mean(0)
    floored: Rows = (spread + _LEAST_SPREAD * spread.mean() + 1e-9).astype(np.float32)
    return floored
