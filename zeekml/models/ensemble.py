"""From a detector's errors by feature to evidence for each behaviour."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.features.catalog import STREAK_FEATURES
from zeekml.logs.flows import Direction
from zeekml.models.behaviours import BEHAVIOURS, STREAK
from zeekml.models.detector import Detector

_STREAK_ALLOWANCE = np.float32(25)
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


class Judgement(NamedTuple):
    scores: NDArray[np.float32]  # [flows, scores], the detector's own
    evidence: NDArray[np.float32]  # [flows, behaviours]
    errors: NDArray[np.float32]  # [flows, STREAK_FEATURES], in log units; 0 unless more than expected
    oddness: NDArray[np.float32]  # the length of those errors


@dataclass(frozen=True)
class Member:
    """One detector of the ensemble, with its inputs and its calibration."""

    detector: Detector
    features: tuple[str, ...]
    scaler: Scaler
    bars: NDArray[np.float32]  # for each behaviour, the error that counts as evidence of 1
    odd_from: float  # the oddness at which a flow adds to a streak

    def judge(self, values: NDArray[np.float32], directions: NDArray[np.integer]) -> Judgement:
        by_row, by_feature = self.detector.errors(self.scaler(values))
        by_feature *= self.scaler.span  # back to log units, which mean the same on every network
        by_feature = by_feature.reshape(-1, len(self.features))
        errors, squares = (
            np.zeros((len(STREAK_FEATURES), len(by_feature)), np.float32),
            np.zeros(len(by_feature), np.float32),
        )
        for error, name in zip(errors, STREAK_FEATURES, strict=True):
            if name in self.features:
                squares += np.square(np.maximum(by_feature[:, self.features.index(name)], 0, out=error))
        evidence = by_behaviour(by_feature, self.features, directions) / self.bars
        oddness = np.sqrt(squares) * _APPLIES[:, STREAK].take(directions)
        return Judgement(by_row.reshape(-1, by_row.shape[-1]), evidence, errors.T, oddness)

    def least_excess(self, evidence: float) -> float:
        """No error exceeds its feature's value, so a flow whose excesses are all below this has less evidence."""
        reach = (
            bar / np.sqrt(len(kind.features)) for kind, bar in zip(BEHAVIOURS, self.bars, strict=True) if kind.features
        )
        return float(0.99 * np.expm1(evidence * min(reach)))

    def weigh(self, streaks: NDArray[np.float32]) -> NDArray[np.float32]:
        evidence: NDArray[np.float32] = np.log1p(streaks / _STREAK_ALLOWANCE) / self.bars[STREAK]
        return evidence
