"""Scalings of a table's `rows`, each set by the rows to `fit` alone."""

from collections.abc import Callable

import numpy as np
import torch

from zeekml.scoring.relations import SCALE

from .dataset import Rows

Scaling = Callable[[Rows, Rows], Rows]

_RAREST = 1e-4
_LOW_END = 0.02  # the quantile that becomes 0, where the sensor's inputs start
_SIZE_SHARE = 0.1  # ranks alone would hide how far beyond the rest a value lies


def fill_gaps(fit: Rows, rows: Rows) -> Rows:
    """A blank is 0, and an infinite rate is the most that training has."""
    finite = np.where(np.isfinite(fit), fit, 0)
    return np.where(np.isinf(rows), np.where(rows > 0, finite.max(0), finite.min(0)), np.nan_to_num(rows))


def min_max(fit: Rows, rows: Rows) -> Rows:
    """The second paper's equation 1."""
    span = np.ptp(fit, axis=0)
    scaled: Rows = (rows - fit.min(0)) / np.where(span > 0, span, 1)
    return scaled


def log_min_max(fit: Rows, rows: Rows) -> Rows:
    return min_max(*(np.copysign(np.log1p(np.abs(each)), each) for each in (fit, rows)))


def normal_scores(fit: Rows, rows: Rows) -> Rows:
    """Each value's rank, as a normal quantile: rare values lie far out, whatever their units."""
    ranks = np.empty_like(rows)
    for index, (known, values) in enumerate(zip(np.sort(fit.T), rows.T, strict=True)):
        ranks[:, index] = (known.searchsorted(values) + known.searchsorted(values, "right")) / (2 * len(known))
    scores: Rows = torch.special.ndtri(torch.from_numpy(ranks).clamp(_RAREST, 1 - _RAREST)).numpy()
    return scores


def both_ways(fit: Rows, rows: Rows) -> Rows:
    """The sensor's models mind only what is too high, so each column gives two inputs: itself and its mirror image."""

    def mirrored(each: Rows) -> Rows:
        high = (1 - _SIZE_SHARE) * normal_scores(fit, each) + _SIZE_SHARE * SCALE * min_max(fit, each).clip(-1, 2)
        return np.stack([high, -high], 2, dtype=np.float32).reshape(len(each), -1)

    inputs: Rows = (mirrored(rows) - np.quantile(mirrored(fit), _LOW_END, axis=0).astype(np.float32)).clip(0)
    return inputs
