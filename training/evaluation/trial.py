"""One seed's run on a data set: fit on three quarters of the training rows, and set thresholds on the rest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from zeekml.models.kinds import DEFAULT_DETECTORS

from ..selection import Pruned, Selection
from .dataset import Dataset, Rows
from .scaling import Scaling, fill_gaps

Scores = NDArray[np.floating]  # of the held-out rows, and then of the test rows

_MOST_ROWS = 100_000  # for fitting; the second paper trains on as many


@dataclass(frozen=True)
class Trial(ABC):
    data: Dataset
    seed: int
    device: torch.device
    detectors: tuple[str, ...] = DEFAULT_DETECTORS
    window: int = 1

    @abstractmethod
    def run(self) -> dict[str, Scores]:
        """Return each detector's and the ensemble's scores, as multiples of the threshold."""

    @cached_property
    @abstractmethod
    def selection(self) -> Selection: ...

    @cached_property
    @abstractmethod
    def pruned(self) -> Pruned: ...

    @cached_property
    def rows(self) -> list[Rows]:
        """The rows to fit, and those to score. Whole windows are held out, to keep their order."""
        size, random = self.window, np.random.default_rng(self.seed)
        windows = random.permutation(len(self.data.train) // size)[: _MOST_ROWS * 4 // 3 // size]
        train, cut = self.data.train[(windows[:, None] * size + np.arange(size)).ravel()], len(windows) * 3 // 4 * size
        return [fill_gaps(train[:cut], rows) for rows in (train[:cut], np.vstack([train[cut:], self.data.test]))]

    def held_out(self, scores: Scores) -> Scores:
        return scores[: -len(self.data.test)]

    def inputs(self, scaling: Scaling, features: tuple[str, ...] = ()) -> list[Rows]:
        columns = [self.data.features.index(name) for name in features or self.data.features]
        return [scaling(self.rows[0].take(columns, axis=1), rows.take(columns, axis=1)) for rows in self.rows]

    @property
    def unpruned(self) -> tuple[str, ...]:
        return tuple(feature for feature in self.data.features if feature not in self.pruned)

    def windows(self, rows: Rows) -> Rows:
        return np.pad(rows, [(0, -len(rows) % self.window), (0, 0)], "edge").reshape(-1, self.window, rows.shape[1])
