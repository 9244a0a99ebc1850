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
from .trial import Scores, Trial

_MIC_ROWS = 600
_QUANTILE = 0.95  # neither paper gives its thresholds


class PaperTrial(Trial):
    def run(self) -> dict[str, Scores]:
        members = {name: self.either(*self._errors(name)) for name in self.detectors}
        return members | {"ensemble": self.either(*members.values())}

    @cached_property
    def selection(self) -> Selection:
        return select_by_communities(self.rows[0], self.data.features, (), self.seed, _MIC_ROWS)

    @cached_property
    def pruned(self) -> Pruned:
        return prune_correlated(min_max(self.rows[0], self.rows[0]), self.data.features, (), chained=True)

    def either(self, *errors: Scores) -> Scores:
        """SOVAE's rule: a row is an anomaly if any error is over its threshold. They share the false positives."""

        def over_threshold(scores: Scores) -> Scores:
            return scores / max(float(np.quantile(self.held_out(scores), _QUANTILE)), 1e-12)

        return over_threshold(np.stack([over_threshold(each) for each in errors]).max(0))

    def sovae_errors(self, selection: Selection, recipe: Recipe) -> Rows:
        """Return the reconstruction errors and the quantization errors."""
        fit, scored = self.inputs(log_min_max, selection.features)
        detector = fit_detector(SOVAE, fit, recipe, self.seed, self.device, features_ii=len(selection.x_ii))
        return detector.errors(scored).by_row.T

    def _errors(self, name: str) -> Rows:
        if name == SOVAE:
            return self.sovae_errors(self.selection, PAPER[name])
        fit, scored = self.inputs(min_max, self.unpruned)
        detector = fit_detector(name, self.windows(fit), PAPER[name], self.seed, self.device)
        return detector.errors(self.windows(scored)).by_row.reshape(1, -1)[:, : len(scored)]


def without_gaps_and_copies(data: Dataset) -> Dataset:
    """The second paper's cleaning, section 3.1.2. Each table is cleaned by itself, so no test row shapes training."""
    filled = np.isnan(data.train).mean(0) < 0.01  # UNSW-NB15 leaves some counts blank on whole days, to mean 0

    def kept(rows: Rows) -> Mask:
        first = pl.DataFrame(rows, orient="row").select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
        wanted: Mask = first & ~np.isnan(rows[:, filled]).any(1)
        return wanted

    train, test = kept(data.train), kept(data.test)
    note = (
        f"Left out {(~train).sum():,} rows of TRAIN and {(~test).sum():,} of TEST that are copies or have blanks, "
        "as published."
    )
    tested = {name: getattr(data, name)[test] for name in ("test", "is_attack", "classes")}
    return replace(data, train=data.train[train], notes=(*data.notes, note), **tested)
