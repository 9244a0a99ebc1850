"""SOVAE's view of each candidate, from a fit to the log's other relations."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.constants import EXPECTED_WEIGHT, MOST_FITTED_CANDIDATE, STRONG_LEAD, TRIVIAL_CANDIDATE
from zeekml.scoring.findings import length
from zeekml.scoring.relations import SCALE

from ..calibration import Fitting, fit_sovae
from .candidates import KINDS, SIZES

_FOLDS, _ROWS = 3, 4000


def score_candidates(candidates: pl.DataFrame, fitting: Fitting) -> pl.DataFrame:
    """Return those that are not trivial, the strongest first. SIZES become the errors, and `score` is their length."""
    size = pl.sum_horizontal(pl.col(*SIZES) ** 2).sqrt()
    rows = candidates.filter(size >= TRIVIAL_CANDIDATE).sort("relation", "shape", maintain_order=True)
    inputs = rows.select(pl.col(*SIZES, *KINDS).cast(pl.Float32)).to_numpy(order="c")
    # All that goes to one place is in one fold, so that it never vouches for itself.
    errors = _errors(inputs, rows["shared"].to_numpy() % np.uint64(_FOLDS), fitting)[:, : len(SIZES)]
    errors = (1 - EXPECTED_WEIGHT) * errors + EXPECTED_WEIGHT * inputs[:, : len(SIZES)]
    scored = rows.with_columns(**dict(zip(SIZES, errors.T, strict=True)), score=length(errors) / STRONG_LEAD)
    return scored.sort("score", descending=True, maintain_order=True)


def _errors(inputs: NDArray[np.float32], folds: NDArray[np.uint64], fitting: Fitting) -> NDArray[np.float32]:
    essential, errors = np.arange(inputs.shape[1]) < len(SIZES), np.zeros_like(inputs)
    quick = replace(fitting.recipe, schedule=fitting.recipe.schedule.shortened(_FOLDS + 1))
    each = replace(fitting, recipe=quick, advance=lambda share: fitting.advance(share / _FOLDS))
    modest, blank = length(inputs[:, essential]) < MOST_FITTED_CANDIDATE, np.zeros((2, inputs.shape[1]), np.float32)
    for fold in np.unique(folds):
        others = np.concatenate([blank, inputs[modest & (folds != fold)][:_ROWS]])
        detector = fit_sovae(others, essential, len(KINDS), each)
        errors[folds == fold] = SCALE * detector.errors(inputs[folds == fold] / np.float32(SCALE))[1]
    return errors
