"""One seed's run on a data set: fit on three quarters of the training rows, and set thresholds on the rest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from zeekml.models.kinds import DEFAULT_DETECTORS

from ..selection import Pruned, Selection
from .dataset import Dataset, Rows
from .scaling import Scaling, fill_gaps

Scores = NDArray[np.floating]

_MOST_ROWS = 100_000  # for fitting; the second paper trains on as many


class Scored(NamedTuple):
    held_out: Scores
    test: Scores


@dataclass(frozen=True)
class Trial(ABC):
    data: Dataset
    seed: int
    device: torch.device
    detectors: tuple[str, ...] = DEFAULT_DETECTORS
    window: int = 1

    @abstractmethod
    def run(self) -> dict[str, Scores]:
        """Return each detector's and the ensemble's scores on the test rows, as multiples of the threshold."""

    @cached_property
    @abstractmethod
    def selection(self) -> Selection: ...

    @cached_property
    @abstractmethod
    def pruned(self) -> Pruned: ...

    @cached_property
    def rows(self) -> list[Rows]:
        """The rows to fit, those held out and those to test. Whole windows go to one side, to keep their order."""
        size, random = self.window, np.random.default_rng(self.seed)
        windows = random.permutation(len(self.data.train) // size)[: _MOST_ROWS * 4 // 3 // size]
        train, cut = self.data.train[(windows[:, None] * size + np.arange(size)).ravel()], len(windows) * 3 // 4 * size
        fill = fill_gaps(train[:cut])
        return [fill(rows) for rows in (train[:cut], train[cut:], self.data.test)]

    def inputs(self, scaling: Scaling, features: tuple[str, ...] = ()) -> list[Rows]:
        columns = [self.data.features.index(name) for name in features or self.data.features]
        scale = scaling(self.rows[0].take(columns, axis=1))
        return [scale(rows.take(columns, axis=1)) for rows in self.rows]

    @property
    def unpruned(self) -> tuple[str, ...]:
        return tuple(feature for feature in self.data.features if feature not in self.pruned)

    def windows(self, rows: Rows) -> Rows:
        return np.pad(rows, [(0, -len(rows) % self.window), (0, 0)], "edge").reshape(-1, self.window, rows.shape[1])
