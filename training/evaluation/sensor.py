"""A trial of the sensor's scorers, with its sizes, its fitting and its errors."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from zeekml.incidents.tracker import OTHER_SCORERS
from zeekml.models.kinds import SOVAE
from zeekml.scoring import relations
from zeekml.scoring.findings import length

from ..calibration import LEAST_HOST_ERROR, LEAST_RELATION_ERROR, Fitting, fit_sequences, fit_sovae
from ..presets import SENSOR
from ..selection import Pruned, Selection, prune_correlated, select_by_communities
from .dataset import Mask
from .scaling import both_ways, normal_scores, unscaled
from .trial import Scored, Scores, Trial

_MIC_ROWS = 300  # tables are wide, and MIC takes each pair of columns
# A threshold is so many times this quantile of the held-out errors. A higher quantile could lie among attacks.
_BULK, _TIMES = 0.9, 2.0
# In a clump, a row's nearest _FAR of rows lie further off than its nearest _NEAR, by _APART of the mean distance.
_NEAR, _FAR, _APART, _COMPARED = 0.002, 0.05, 0.7, 1000
_LEAST_FITTED = 0.8  # of the rows, since normal traffic may be all clumps
_HIGH_END = 0.97  # a table has no baseline, so the maps must learn how high each kind of row usually goes


class SensorTrial(Trial):
    def run(self) -> dict[str, Scores]:
        members = {name: self.surprises(name, self.errors(name)).test for name in self.detectors}
        return members | {"ensemble": together(members.values())}

    @cached_property
    def selection(self) -> Selection:
        """An attack may show in any one column, so none is dropped."""
        return select_by_communities(self.rows[0], self.data.features, self.data.features, self.seed, _MIC_ROWS)

    @cached_property
    def pruned(self) -> Pruned:
        return prune_correlated(normal_scores(self.rows[0])(self.rows[0]), self.data.features, ())

    @cached_property
    def trusted(self) -> Mask:
        """A map would give a clump of attacks its own neuron. A sensor tells them by time, which tables lack."""
        ranks = torch.from_numpy(normal_scores(self.rows[0])(self.rows[0]))
        rarity = ranks * ranks.abs()
        others = rarity[np.random.default_rng(self.seed).permutation(len(rarity))[:_COMPARED]]
        near, far = (math.ceil(share * len(others)) for share in (_NEAR, _FAR))
        gaps, means = [], []
        for block in rarity.split(_COMPARED):
            distances = np.sort(torch.cdist(block, others, p=1).numpy())
            gaps.append(distances[:, far] - distances[:, near])
            means.append(distances.mean(1))
        apart = np.concatenate(gaps)
        trusted: Mask = apart <= max(_APART * np.concatenate(means).mean(), np.quantile(apart, _LEAST_FITTED))
        return trusted

    def errors(self, name: str) -> Scored:
        features = self.selection.features if name == SOVAE else self.unpruned
        fit, *others = self.inputs(unscaled if self.data.is_conn_log else both_ways, features)
        schedule = replace(SENSOR[name].schedule, high_end=0 if self.data.is_conn_log else _HIGH_END)
        fitting = Fitting(replace(SENSOR[name], schedule=schedule), self.seed, self.device, 0, lambda _: None)
        essential, fit = np.ones(fit.shape[1], bool), fit[self.trusted]
        if name == SOVAE:
            features_ii = len(self.selection.x_ii) * fit.shape[1] // len(features)
            sovae = fit_sovae(fit, essential, features_ii, fitting)
            errors = [sovae.errors(rows / relations.SCALE).by_feature for rows in others]
        else:
            detector = fit_sequences(name, self.windows(fit / relations.SCALE), essential, fitting)
            errors = [np.concatenate(detector.errors(self.windows(x / relations.SCALE))[1])[: len(x)] for x in others]
        return Scored(*(relations.SCALE * length(error.clip(0)) for error in errors))

    def surprises(self, name: str, errors: Scored) -> Scored:
        least = (LEAST_RELATION_ERROR if name == SOVAE else LEAST_HOST_ERROR) if self.data.is_conn_log else 1e-3
        threshold = max(_TIMES * float(np.quantile(errors.held_out, _BULK)), least)
        return Scored(errors.held_out / threshold, errors.test / threshold)


def together(surprises: Iterable[Scores]) -> Scores:
    """Surprises add as squares: the strongest in full, and the others in part."""
    squares = np.square(list(surprises))
    total: Scores = np.sqrt((1 - OTHER_SCORERS) * squares.max(0) + OTHER_SCORERS * squares.sum(0))
    return total
