"""One seed's run on a data set: fit on three quarters of the training rows, and set thresholds on the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from numpy.typing import NDArray

from zeekml.models.detector import Errors
from zeekml.models.kinds import DEFAULT_DETECTORS, SOVAE
from zeekml.models.sovae import Sovae

from ..fitting import fit_detector
from ..presets import PAPER, TABLES, Recipe
from ..selection import Pruned, Selection, prune_correlated, select_by_communities
from .dataset import Dataset, Rows
from .scaling import Scaling, fill_gaps, log_min_max, min_max, normal_scores, ranks_and_sizes

Scores = NDArray[np.floating]

_MIC_ROWS = 600  # tables are wide, and MIC takes each pair of columns
_MOST_ROWS = 100_000  # for fitting; the second paper trains on as many
_TYPICAL = 0.9
# docs/papers.md says how these were chosen.
_SHARED_SPREAD, _OVERALL_WEIGHT, _LEAST_SPREAD = 0.15, 0.3, 0.01


@dataclass(frozen=True)
class Method:
    recipes: Mapping[str, Recipe]
    sovae_scaling: Scaling
    sequence_scaling: Scaling
    quantile: float  # of held-out training rows' scores, at which a detector's threshold lies
    ensemble_quantile: float
    as_published: bool


METHODS = {
    "default": Method(TABLES, ranks_and_sizes, normal_scores, 0.985, 0.98, as_published=False),
    "paper": Method(PAPER, log_min_max, min_max, 0.95, 0.95, as_published=True),
}


@dataclass(frozen=True)
class Scored:
    held_out: Scores
    test: Scores

    def over(self, quantile: float) -> "Scored":
        """Return the scores as multiples of a quantile of the held-out ones."""
        unit = max(float(np.quantile(self.held_out, quantile)), 1e-12)
        return Scored(self.held_out / unit, self.test / unit)


def either(first: Scored, second: Scored, quantile: float) -> Scored:
    """SOVAE's rule: a row is an anomaly if either error is over its threshold. They share the false positives."""
    a, b = (scored.over(quantile) for scored in (first, second))
    return Scored(np.maximum(a.held_out, b.held_out), np.maximum(a.test, b.test)).over(quantile)


def _add(first: Scored, second: Scored, weight: float = 1) -> Scored:
    return Scored(first.held_out + weight * second.held_out, first.test + weight * second.test)


@dataclass(frozen=True)
class Trial:
    data: Dataset
    method: Method
    seed: int
    device: torch.device
    detectors: tuple[str, ...] = DEFAULT_DETECTORS
    window: int = 1

    def run(self) -> dict[str, Scores]:
        """Return each detector's and the ensemble's scores on the test rows, as multiples of the threshold."""
        members = {
            name: self._score_sovae() if name == SOVAE else self._score_sequence(name) for name in self.detectors
        }
        together = reduce(_add, (scored.over(_TYPICAL) for scored in members.values()))
        scores = {name: scored.over(self.method.quantile).test for name, scored in members.items()}
        return scores | {"ensemble": together.over(self.method.ensemble_quantile).test}

    @cached_property
    def _rows(self) -> list[Rows]:
        # Whole windows go to one side, so that they keep their order.
        size, random = self.window, np.random.default_rng(self.seed)
        windows = random.permutation(len(self.data.train) // size)[: _MOST_ROWS * 4 // 3 // size]
        train, cut = self.data.train[(windows[:, None] * size + np.arange(size)).ravel()], len(windows) * 3 // 4 * size
        fill = fill_gaps(train[:cut])
        return [fill(rows) for rows in (train[:cut], train[cut:], self.data.test)]

    def inputs(self, scaling: Scaling, features: tuple[str, ...] = ()) -> list[Rows]:
        """Return the rows to fit, those held out and those to test."""
        columns = [self.data.features.index(name) for name in features or self.data.features]
        scale = scaling(self._rows[0].take(columns, axis=1))
        return [scale(rows.take(columns, axis=1)) for rows in self._rows]

    @cached_property
    def selection(self) -> Selection:
        kept_share = 0.75 if self.method.as_published else 1
        return select_by_communities(self._rows[0], self.data.features, (), self.seed, _MIC_ROWS, kept_share)

    @cached_property
    def pruned(self) -> Pruned:
        table = self.method.sequence_scaling(self._rows[0])(self._rows[0])
        return prune_correlated(table, self.data.features, (), chained=self.method.as_published)

    def _score_sovae(self) -> Scored:
        detector, inputs = self.fit_sovae(self.selection, self.method.recipes[SOVAE])
        if self.method.as_published:
            return either(*sovae_errors(detector, inputs), self.method.quantile)
        return _weigh_by_neuron(detector, inputs)

    def fit_sovae(
        self, selection: Selection, recipe: Recipe, scaling: Scaling | None = None
    ) -> tuple[Sovae, list[Rows]]:
        inputs = self.inputs(scaling or self.method.sovae_scaling, selection.features)
        detector = fit_detector(SOVAE, inputs[0], recipe, self.seed, self.device, features_ii=len(selection.x_ii))
        assert isinstance(detector, Sovae)
        return detector, inputs

    def _score_sequence(self, name: str) -> Scored:
        features = tuple(feature for feature in self.data.features if feature not in self.pruned)
        fit, *others = self.inputs(self.method.sequence_scaling, features)
        detector = fit_detector(name, self._windows(fit), self.method.recipes[name], self.seed, self.device)

        def errors(rows: Rows) -> Errors:
            """Each row keeps its own error, whatever else is in its window."""
            return Errors(
                *(part.reshape(-1, part.shape[-1])[: len(rows)] for part in detector.errors(self._windows(rows)))
            )

        if self.method.as_published:
            return Scored(*(errors(rows).by_row[:, 0] for rows in others))
        spread = _spread(errors(fit).by_feature)
        return Scored(*(np.linalg.norm(np.maximum(errors(rows).by_feature, 0) / spread, axis=1) for rows in others))

    def _windows(self, rows: Rows) -> Rows:
        return np.pad(rows, [(0, -len(rows) % self.window), (0, 0)], "edge").reshape(-1, self.window, rows.shape[1])


def sovae_errors(detector: Sovae, inputs: list[Rows]) -> tuple[Scored, Scored]:
    """Return the reconstruction error and the quantization error."""
    held_out, test = (detector.errors(rows).by_row for rows in inputs[1:])
    return Scored(held_out[:, 0], test[:, 0]), Scored(held_out[:, 1], test[:, 1])


def _spread(errors: Rows) -> Rows:
    spread: Rows = np.abs(errors).mean(0)
    spread += _LEAST_SPREAD * spread.mean() + 1e-9
    return spread


def _weigh_by_neuron(detector: Sovae, inputs: list[Rows]) -> Scored:
    """An error counts against the usual one for that feature and neuron: some kinds of flow vary, and others do not."""
    errors = [np.abs(detector.errors(rows).by_feature) for rows in inputs]
    neurons = [detector.neurons(rows) for rows in inputs]
    totals = np.zeros((len(detector.som_i.weights), errors[0].shape[1]), np.float32)
    np.add.at(totals, neurons[0], errors[0])
    counts = np.bincount(neurons[0], minlength=len(totals))[:, None]
    spreads = totals / np.maximum(counts, 1) + _SHARED_SPREAD * _spread(errors[0])
    local = (np.linalg.norm(error / spreads[at], axis=1) for error, at in zip(errors[1:], neurons[1:], strict=True))
    overall = (np.linalg.norm(error / _spread(errors[0]), axis=1) for error in errors[1:])
    return _add(Scored(*local).over(_TYPICAL), Scored(*overall).over(_TYPICAL), _OVERALL_WEIGHT)
