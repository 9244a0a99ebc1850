"""One seed's run on a data set: fit on three quarters of the training rows, and set thresholds on the rest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from zeekml.models.detector import Errors
from zeekml.models.kinds import DEFAULT_DETECTORS, SOVAE
from zeekml.models.sovae import Sovae

from ..fitting import fit_detector
from ..presets import PAPER, TABLES, Recipe
from ..selection import Pruned, Selection, prune_correlated, select_by_communities
from .dataset import Dataset, Rows
from .scaling import Scaling, fill_gaps, log_min_max, min_max, normal_scores, ranks_and_sizes
from .weighing import Scored, Scores, either, fit_map, geometric_mean, together, weigh_by_neuron, weigh_overall

_MIC_ROWS = 600  # tables are wide, and MIC takes each pair of columns
_MOST_ROWS = 100_000  # for fitting; the second paper trains on as many
_MAPS, _MAP_SIDE = 5, 12  # for each scaling; one map's score depends too much on where its neurons began
# Of SOVAE's own errors beside the maps'. A sequence model finds the same rare values, with fewer false ones.
_OWN_WEIGHT_ALONE, _OWN_WEIGHT_BESIDE = 0.8, 0.15


@dataclass(frozen=True)
class Method:
    recipes: Mapping[str, Recipe]
    sovae_scaling: Scaling
    sequence_scaling: Scaling
    quantile: float  # of held-out training rows' scores, at which a detector's threshold lies
    ensemble_quantile: float
    as_published: bool


METHODS = {
    "default": Method(TABLES, ranks_and_sizes, normal_scores, 0.98, 0.975, as_published=False),
    "paper": Method(PAPER, log_min_max, min_max, 0.95, 0.95, as_published=True),
}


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
        members = {name: self._score_sequence(name) for name in self.detectors if name != SOVAE}
        parts = list(members.values())
        if SOVAE in self.detectors:
            alone, beside = self._score_sovae()
            members, parts = {SOVAE: alone, **members}, [beside if members else alone, *parts]
        ensemble = together(parts, [1] * len(parts))
        scores = {name: scored.over(self.method.quantile).test for name, scored in members.items()}
        return scores | {"ensemble": ensemble.over(self.method.ensemble_quantile).test}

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

    def _score_sovae(self) -> tuple[Scored, Scored]:
        """Return its score alone, and as a member."""
        detector, inputs = self.fit_sovae(self.selection, self.method.recipes[SOVAE])
        if self.method.as_published:
            scored = either(*sovae_errors(detector, inputs), self.method.quantile)
            return scored, scored
        maps = [
            weigh_by_neuron(rows, fit_map(rows[0], _MAP_SIDE))
            for rows in map(self.inputs, (normal_scores, ranks_and_sizes))
            for _ in range(_MAPS)
        ]
        parts = [geometric_mean(maps), weigh_overall([detector.errors(rows).by_feature for rows in inputs])]
        return together(parts, [1, _OWN_WEIGHT_ALONE]), together(parts, [1, _OWN_WEIGHT_BESIDE])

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
        return weigh_overall([errors(rows).by_feature for rows in (fit, *others)])

    def _windows(self, rows: Rows) -> Rows:
        return np.pad(rows, [(0, -len(rows) % self.window), (0, 0)], "edge").reshape(-1, self.window, rows.shape[1])


def sovae_errors(detector: Sovae, inputs: list[Rows]) -> tuple[Scored, Scored]:
    """Return the reconstruction error and the quantization error."""
    held_out, test = (detector.errors(rows).by_row for rows in inputs[1:])
    return Scored(held_out[:, 0], test[:, 0]), Scored(held_out[:, 1], test[:, 1])
