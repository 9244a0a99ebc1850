"""Scaling a detector's inputs, and setting its bar for each behaviour."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.features.catalog import EXCESS_FEATURES
from zeekml.logs.flows import Direction
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.models.detector import Detector
from zeekml.models.ensemble import Judgement, Member, Scaler

from .sampling import Reservoir, Split

_QUANTILE = 0.995  # of held-out pairs' highest errors
_MOST_OVER_FLOOR = 1.3  # so that an attack in the training log cannot blind a behaviour
_ODD_QUANTILE = 0.99  # of all sampled flows
_LEAST_ODD = 1.0  # a count of e times what the detector expects


def fit_scaler(values: NDArray[np.float32], features: tuple[str, ...]) -> Scaler:
    """Each span has a minimum, or the least wobble in a nearly constant feature would drown all the others."""
    logs = np.log1p(values.reshape(-1, len(features)))
    least = [2.0 if name in EXCESS_FEATURES else np.log(2) for name in features]
    return Scaler(logs.min(0), np.maximum(np.ptp(logs, axis=0), least).astype(np.float32))


def calibrate(
    detector: Detector,
    features: tuple[str, ...],
    scaler: Scaler,
    samples: Split,
    is_held_out: Callable[[NDArray[np.uint64]], NDArray[np.bool_]],
) -> Member:
    raw = Member(detector, features, scaler, np.ones(len(BEHAVIOURS), np.float32), np.inf)
    fitted, unseen = _judge(raw, samples.fit), _judge(raw, samples.held_out)
    pairs = samples.held_out.pairs.ravel()
    peaks = pl.DataFrame(unseen.evidence, orient="row").with_columns(pair=pairs).filter(is_held_out(pairs))
    usual = peaks.group_by("pair").max().drop("pair").quantile(_QUANTILE, "lower").fill_null(0).to_numpy()[0]
    floors = np.array([kind.floor for kind in BEHAVIOURS])
    bars = np.clip(usual, floors, _MOST_OVER_FLOOR * floors).astype(np.float32)
    odd_from = np.quantile(np.concatenate([fitted.oddness, unseen.oddness]), _ODD_QUANTILE)
    return Member(detector, features, scaler, bars, max(float(odd_from), _LEAST_ODD))


def _judge(member: Member, sample: Reservoir) -> Judgement:
    flags = sample.columns(("is_internal", "is_inbound", "is_multicast")).reshape(-1, 3)
    directions = (flags @ [Direction.INTERNAL, Direction.INBOUND, Direction.MULTICAST]).astype(np.uint8)
    return member.judge(sample.columns(member.features), directions)
