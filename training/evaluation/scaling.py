"""Scalings of a table's columns, each fitted to training rows alone."""

from collections.abc import Callable

import numpy as np
import torch

from zeekml.scoring.relations import SCALE

from .dataset import Rows

Scale = Callable[[Rows], Rows]
Scaling = Callable[[Rows], Scale]

_RAREST = 1e-4
_LOW_END = 0.02  # the quantile that becomes 0, where the sensor's inputs start
_SIZE_SHARE = 0.3  # ranks alone would hide how far beyond the rest a value lies


def fill_gaps(train: Rows) -> Scale:
    """A blank is 0, and an infinite rate is the most that training has."""
    finite = np.where(np.isfinite(train), train, 0)
    low, high = finite.min(0), finite.max(0)
    return lambda rows: np.where(np.isinf(rows), np.where(rows > 0, high, low), np.nan_to_num(rows))


def unscaled(train: Rows) -> Scale:
    return lambda rows: rows


def min_max(train: Rows) -> Scale:
    """The second paper's equation 1."""
    low, span = train.min(0), np.ptp(train, axis=0)
    return lambda rows: (rows - low) / np.where(span > 0, span, 1)


def log_min_max(train: Rows) -> Scale:
    def logs(rows: Rows) -> Rows:
        return np.copysign(np.log1p(np.abs(rows)), rows)

    scale = min_max(logs(train))
    return lambda rows: scale(logs(rows))


def normal_scores(train: Rows) -> Scale:
    """Each value's rank, as a normal quantile: rare values lie far out, whatever their units."""
    columns = np.sort(train.T)

    def scale(rows: Rows) -> Rows:
        ranks = np.empty_like(rows)
        for index, (known, values) in enumerate(zip(columns, rows.T, strict=True)):
            ranks[:, index] = (known.searchsorted(values) + known.searchsorted(values, "right")) / (2 * len(known))
        scores: Rows = torch.special.ndtri(torch.from_numpy(ranks).clamp(_RAREST, 1 - _RAREST)).numpy()
        return scores

    return scale


def both_ways(train: Rows) -> Scale:
    """The sensor's models mind only what is too high, so each column gives two inputs: itself and its mirror image."""
    ranks, sizes = normal_scores(train), min_max(train)

    def mirrored(rows: Rows) -> Rows:
        high = (1 - _SIZE_SHARE) * ranks(rows) + _SIZE_SHARE * SCALE * sizes(rows).clip(-1, 2)
        return np.stack([high, -high], 2, dtype=np.float32).reshape(len(rows), -1)

    low = np.quantile(mirrored(train), _LOW_END, axis=0).astype(np.float32)
    return lambda rows: (mirrored(rows) - low).clip(0)
