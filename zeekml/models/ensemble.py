"""From a detector's errors by feature to evidence for each behaviour."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zeekml.logs.flows import Direction
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.models.detector import Detector

_APPLIES = np.array([[way in behaviour.directions for behaviour in BEHAVIOURS] for way in Direction], np.float32)


def behaviour_matrix(features: tuple[str, ...]) -> NDArray[np.bool_]:
    return np.array([[name in behaviour.features for behaviour in BEHAVIOURS] for name in features])


def by_behaviour(
    errors: NDArray[np.float32], features: tuple[str, ...], directions: NDArray[np.integer]
) -> NDArray[np.float32]:
    """Return the length of each behaviour's errors, counting only those that mean "more than usual"."""
    totals = np.zeros((len(BEHAVIOURS), len(errors)), np.float32)
    squares: dict[int, NDArray[np.float32]] = {}
    # Summed column by column, since a matrix product would round differently for each size of batch.
    for column, behaviour in np.argwhere(behaviour_matrix(features)):
        if column not in squares:
            squares[column] = np.square(np.maximum(errors[:, column], 0))
        totals[behaviour] += squares[column]
    evidence: NDArray[np.float32] = np.sqrt(totals.T) * _APPLIES.take(directions, axis=0)
    return evidence


@dataclass(frozen=True)
class Scaler:
    """log1p, then min-max without clipping: what lies beyond the range of training is the point."""

    low: NDArray[np.float32]
    span: NDArray[np.float32]

    def __call__(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        scaled = np.log1p(values)
        scaled -= self.low
        scaled /= self.span
        return scaled


@dataclass(frozen=True)
class Member:
    """One detector of the ensemble, with its inputs and its calibration."""

    detector: Detector
    features: tuple[str, ...]
    scaler: Scaler
    bars: NDArray[np.float32]  # for each behaviour, the error that counts as evidence of 1

    def judge(
        self, values: NDArray[np.float32], directions: NDArray[np.integer]
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return, for each flow, the detector's own scores and the evidence for each behaviour."""
        by_row, by_feature = self.detector.errors(self.scaler(values))
        by_feature *= self.scaler.span  # back to log units, which mean the same on every network
        evidence = by_behaviour(by_feature.reshape(-1, len(self.features)), self.features, directions)
        return by_row.reshape(-1, by_row.shape[-1]), evidence / self.bars
