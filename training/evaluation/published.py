"""A trial of the papers' own methods, for `--preset paper`."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from zeekml.models.kinds import SOVAE

from ..fitting import fit_detector
from ..presets import PAPER, Recipe
from ..selection import Pruned, Selection, prune_correlated, select_by_communities
from .dataset import Dataset, Mask, Rows
from .scaling import log_min_max, min_max
from .trial import Scored, Scores, Trial

_MIC_ROWS = 600
_QUANTILE = 0.95  # neither paper gives its thresholds


class PaperTrial(Trial):
    def run(self) -> dict[str, Scores]:
        members = {
            name: either(*self.sovae_errors(self.selection, PAPER[name])) if name == SOVAE else self._sequence(name)
            for name in self.detectors
        }
        return {name: scored.test for name, scored in (members | {"ensemble": either(*members.values())}).items()}

    @cached_property
    def selection(self) -> Selection:
        return select_by_communities(self.rows[0], self.data.features, (), self.seed, _MIC_ROWS)

    @cached_property
    def pruned(self) -> Pruned:
        return prune_correlated(self.inputs(min_max)[0], self.data.features, (), chained=True)

    def sovae_errors(self, selection: Selection, recipe: Recipe) -> tuple[Scored, Scored]:
        """Return the reconstruction error and the quantization error."""
        fit, *others = self.inputs(log_min_max, selection.features)
        detector = fit_detector(SOVAE, fit, recipe, self.seed, self.device, features_ii=len(selection.x_ii))
        held_out, test = (detector.errors(rows).by_row for rows in others)
        return Scored(held_out[:, 0], test[:, 0]), Scored(held_out[:, 1], test[:, 1])

    def _sequence(self, name: str) -> Scored:
        fit, *others = self.inputs(min_max, self.unpruned)
        detector = fit_detector(name, self.windows(fit), PAPER[name], self.seed, self.device)
        return at_percentile(Scored(*(detector.errors(self.windows(x)).by_row.ravel()[: len(x)] for x in others)))


def as_published(trial: Trial) -> PaperTrial:
    if isinstance(trial, PaperTrial):
        return trial
    return PaperTrial(trial.data, trial.seed, trial.device, trial.detectors, trial.window)


def at_percentile(scored: Scored) -> Scored:
    threshold = max(float(np.quantile(scored.held_out, _QUANTILE)), 1e-12)
    return Scored(scored.held_out / threshold, scored.test / threshold)


def either(*errors: Scored) -> Scored:
    """SOVAE's rule: a row is an anomaly if either error is over its threshold. They share the false positives."""
    return at_percentile(Scored(*(np.max(side, 0) for side in zip(*map(at_percentile, errors), strict=True))))


def without_gaps_and_copies(data: Dataset) -> Dataset:
    """The second paper's cleaning, section 3.1.2. Each table is cleaned by itself, so no test row shapes training."""
    filled = np.isnan(data.train).mean(0) < 0.01  # UNSW-NB15 leaves some counts blank on whole days, to mean 0

    def kept(rows: Rows) -> Mask:
        first = pl.DataFrame(rows, orient="row").select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
        wanted: Mask = first & ~np.isnan(rows[:, filled]).any(1)
        return wanted

    clean = data.keep(kept(data.train), kept(data.test))
    gone = len(data.train) - len(clean.train), len(data.test) - len(clean.test)
    note = f"Left out {gone[0]:,} rows of TRAIN and {gone[1]:,} of TEST that are copies or have blanks, as published."
    return replace(clean, notes=(*data.notes, note))
