"""A trial of the sensor's scorers, with its sizes, its fitting and its errors."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from zeekml.constants import LEAST_HOST_ERROR, LEAST_RELATION_ERROR, OTHER_SCORERS
from zeekml.models.kinds import SOVAE
from zeekml.scoring.findings import length
from zeekml.scoring.relations import SCALE

from ..calibration import Fitting, fit_sequences, fit_sovae
from ..presets import SENSOR
from ..selection import Pruned, Selection, prune_correlated, select_by_communities
from .dataset import Rows
from .scaling import both_ways, normal_scores
from .trial import Scores, Trial

_MIC_ROWS = 300  # tables are wide, and MIC takes each pair of columns
# In a clump, a row's nearest _FAR of rows lie further off than its nearest _NEAR, by _APART of the mean distance.
_NEAR, _FAR, _APART, _COMPARED = 0.002, 0.05, 0.7, 1000
_LEAST_FITTED = 0.8  # of the rows, since normal traffic may be all clumps
# One SOVAE is fitted for every so many rows, each to its own sample: one alone depends too much on what it drew.
_ROWS_PER_FIT, _MOST_FITS, _SAMPLE = 500, 5, 2200
_HIGH_END = 0.97  # a table has no baseline, so the maps must learn how high each kind of row usually goes
_DISTRUST, _POWER = 5, 1.5  # how fast a feature's weight falls with its spread
# A threshold is a share of the held-out errors' _TAIL quantile, which may be an attack's, and never within their _BULK.
_BULK, _TAIL, _SHARE = 0.9, 0.955, 0.7
_BESIDE_SOVAE = 0.5  # the weight of a sequence model, which finds the same rare values with more false ones


class SensorTrial(Trial):
    def run(self) -> dict[str, Scores]:
        members = {name: self.surprises(name, self.errors(name)) for name in self.detectors}
        weight = _BESIDE_SOVAE if SOVAE in members and not self.data.is_conn_log else 1
        # As in an incident, surprises add as squares: the strongest in full, and the others in part.
        squares = np.square([scores * (1 if name == SOVAE else weight) for name, scores in members.items()])
        return members | {"ensemble": np.sqrt((1 - OTHER_SCORERS) * squares.max(0) + OTHER_SCORERS * squares.sum(0))}

    @cached_property
    def selection(self) -> Selection:
        """An attack may show in any one column, so none is dropped."""
        return select_by_communities(self.rows[0], self.data.features, self.data.features, self.seed, _MIC_ROWS)

    @cached_property
    def _ranks(self) -> Rows:
        return normal_scores(self.rows[0], self.rows[0])

    @cached_property
    def pruned(self) -> Pruned:
        return prune_correlated(self._ranks, self.data.features, ())

    def trusted(self, seed: int, most: int | None = None) -> NDArray[np.intp]:
        """Draw rows to fit, less the clumps: a map would give a flood its own neuron. A sensor tells them by time."""
        drawn = np.random.default_rng(seed).permutation(len(self._ranks))[:most]
        rarity = torch.from_numpy(self._ranks[drawn] * np.abs(self._ranks[drawn]))
        near, far = (math.ceil(share * min(len(drawn), _COMPARED)) for share in (_NEAR, _FAR))
        blocks = (np.sort(torch.cdist(block, rarity[:_COMPARED], p=1).numpy()) for block in rarity.split(_COMPARED))
        apart, means = np.hstack([(each[:, far] - each[:, near], each.mean(1)) for each in blocks])
        kept: NDArray[np.intp] = drawn[apart <= max(_APART * means.mean(), np.quantile(apart, _LEAST_FITTED))]
        return np.sort(kept)

    def errors(self, name: str) -> Scores:
        features = self.selection.features if name == SOVAE else self.unpruned
        fit, scored = self.inputs((lambda _, rows: rows) if self.data.is_conn_log else both_ways, features)
        fitting = Fitting(SENSOR[name], self.seed, self.device, 0, lambda _: None)
        essential, scored = np.ones(fit.shape[1], bool), scored / SCALE
        if name != SOVAE:
            detector = fit_sequences(name, self.windows(fit[self.trusted(self.seed)] / SCALE), essential, fitting)
            return SCALE * length(detector.errors(self.windows(scored)).by_feature.clip(0)).ravel()[: len(scored)]
        features_ii = len(self.selection.x_ii) * fit.shape[1] // len(features)
        if self.data.is_conn_log:
            sovae = fit_sovae(fit[self.trusted(self.seed)], essential, features_ii, fitting)
            return SCALE * length(sovae.errors(scored).by_feature)
        recipe, errors = replace(fitting.recipe, schedule=replace(fitting.recipe.schedule, high_end=_HIGH_END)), []
        for step in range(np.clip(len(fit) // _ROWS_PER_FIT, 1, _MOST_FITS)):
            sample = fit[self.trusted(seed := self.seed * _MOST_FITS + step, _SAMPLE)]
            sovae = fit_sovae(sample, essential, features_ii, replace(fitting, recipe=recipe, seed=seed))
            # A feature that hardly varies among rows of one kind tells most when it does.
            spread = torch.cat(sovae.residuals(torch.from_numpy(sample / SCALE).to(self.device))[1:], 1).abs().mean(0)
            sovae.precision.copy_((1 + _DISTRUST * spread / (spread.mean() + 1e-9)) ** -_POWER)
            errors.append(SCALE * length(sovae.errors(scored).by_feature))
        median: Scores = np.median(errors, 0)
        return median

    def surprises(self, name: str, errors: Scores) -> Scores:
        least = (LEAST_RELATION_ERROR if name == SOVAE else LEAST_HOST_ERROR) if self.data.is_conn_log else 1e-4
        bulk, tail = np.quantile(self.held_out(errors), [_BULK, _TAIL])
        return errors / max(float(bulk), _SHARE * float(tail), least)
