"""Fitting the learned scorers, and setting their scale on time that they were not fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from torch import Tensor

from zeekml.baseline.baseline import HostBaseline
from zeekml.constants import (
    LEAST_HOST_ERROR,
    LEAST_RELATION_ERROR,
    MAY_BE_ATTACK,
    MOST_FITTED_HOST_EXCESS,
    MOST_OVER_LEAST,
    OUTLIER,
)
from zeekml.models.detector import Detector
from zeekml.models.kinds import SOVAE
from zeekml.models.one_sided_sovae import OneSidedSovae
from zeekml.scoring import hosts, relations
from zeekml.scoring.findings import length
from zeekml.scoring.hosts import HostScorer
from zeekml.scoring.relations import RelationScorer
from zeekml.stages import Advance
from zeekml.summaries.measures import HOST_MEASURES, Kind

from .fitting import fit_detector
from .parts import PARTS
from .presets import Recipe
from .sampling import Sample
from .selection import Selection

Rows = NDArray[np.float32]

_FOLDS, _CHANCE = 3, 3
PAIRS = 192
_DISTRUST, _PRIOR_ROWS = 0.4, 10
_HARMLESS_KINDS = (Kind.CONTEXT, Kind.VARIETY)  # browsing makes these counts large too


@dataclass(frozen=True)
class Fitting:
    recipe: Recipe
    seed: int
    device: torch.device
    expected: float  # the false notices that the default budget allows in a log of this length
    advance: Advance


def fit_relation_scorer(sample: Sample, selection: Selection, fitting: Fitting) -> RelationScorer:
    columns = [relations.FEATURES.index(name) for name in selection.features]
    essential = np.isin(selection.features, relations.ESSENTIAL)

    def fit(rows: Rows, recipe: Recipe, advance: Advance) -> RelationScorer:
        part = replace(fitting, recipe=recipe, advance=advance)
        detector = fit_sovae(rows.take(columns, axis=1), essential, len(selection.x_ii), part)
        return RelationScorer(detector, selection.features, LEAST_RELATION_ERROR)

    return _fit_and_calibrate(fit, sample, np.ones(len(sample.inputs), bool), fitting, by_owner=True)


def fit_sovae(rows: Rows, essential: NDArray[np.bool_], features_ii: int, fitting: Fitting) -> OneSidedSovae:
    """`rows` are in natural-log units, and an attack would raise their `essential` columns."""
    recipe = replace(fitting.recipe, sizes={**fitting.recipe.sizes, "pairs": PAIRS})
    inflate, x = partial(_inflate_relations, torch.from_numpy(essential)), rows / relations.SCALE
    detector = fit_detector(SOVAE, x, recipe, fitting.seed, fitting.device, fitting.advance, features_ii, inflate)
    assert isinstance(detector, OneSidedSovae)
    detector.precision.copy_(torch.from_numpy(_precision(rows, essential)))
    return detector


def _precision(rows: Rows, essential: NDArray[np.bool_]) -> Rows:
    """Each feature's weight falls with its root mean square, over the relations that are not trivial."""
    stirring = rows[length(rows[:, essential]) > 1]
    spread: Rows = np.sqrt(np.square(stirring).sum(0) / (len(stirring) + _PRIOR_ROWS))
    return np.reciprocal(1 + _DISTRUST * spread).astype(np.float32)


def fit_host_scorer(
    name: str, sample: Sample, features: tuple[str, ...], baseline: HostBaseline, fitting: Fitting
) -> HostScorer:
    columns = [hosts.FEATURES.index(feature) for feature in features]
    essential = np.isin(features, hosts.ESSENTIAL)

    def fit(rows: Rows, recipe: Recipe, advance: Advance) -> HostScorer:
        part = replace(fitting, recipe=recipe, advance=advance)
        detector = fit_sequences(name, rows.take(columns, axis=2) / hosts.SCALE, essential, part)
        return HostScorer(name, detector, features, LEAST_HOST_ERROR, baseline)

    telling = [place for place, measure in enumerate(HOST_MEASURES) if measure.kind not in _HARMLESS_KINDS]
    trusted = length(sample.inputs[..., telling].transpose(0, 2, 1)).max(1) < MOST_FITTED_HOST_EXCESS
    return _fit_and_calibrate(fit, sample, trusted, fitting, by_owner=False)


def fit_sequences(name: str, x: Rows, essential: NDArray[np.bool_], fitting: Fitting) -> Detector:
    """`x` is [windows, steps, features], within 0 and 1."""
    inflate = partial(_inflate_hosts, torch.from_numpy(essential))
    return fit_detector(name, x, fitting.recipe, fitting.seed, fitting.device, fitting.advance, inflate=inflate)


def _fit_and_calibrate[Learned: (RelationScorer, HostScorer)](
    fit: Callable[[Rows, Recipe, Advance], Learned],
    sample: Sample,
    trusted: NDArray[np.bool_],
    fitting: Fitting,
    by_owner: bool,
) -> Learned:
    """Each stretch of the log is scored by a quick fit to the others. With `by_owner`, its owners are kept out too."""
    quick = replace(fitting.recipe, schedule=fitting.recipe.schedule.shortened(_FOLDS + 1))
    # Doing nothing unusual is ordinary, however little the log shows of it.
    blank = np.zeros((2, *sample.inputs.shape[1:]), np.float32)
    errors, folds = np.zeros(len(trusted), np.float32), sample.parts * _FOLDS // PARTS
    for fold in range(_FOLDS):
        held_out = folds == fold
        others = trusted & ~(np.isin(sample.owners, sample.owners[held_out]) if by_owner else held_out)
        scorer = fit(
            np.concatenate([blank, sample.inputs[others]]), quick, lambda share: fitting.advance(share / 2 / _FOLDS)
        )
        errors[held_out] = length(scorer.errors(sample.inputs[held_out])[0]) / scorer.error_of_one
    outliers = errors > OUTLIER
    fitted = trusted & ~(np.isin(sample.owners, sample.owners[outliers]) if by_owner else outliers)
    scorer = fit(
        np.concatenate([blank, sample.inputs[fitted]]), fitting.recipe, lambda share: fitting.advance(share / 2)
    )
    return replace(scorer, error_of_one=scorer.error_of_one * _harmless_level(errors, sample, fitting.expected))


def _harmless_level(errors: NDArray[np.float32], sample: Sample, expected: float) -> float:
    """Return the error that as many hosts reached as the budget allows, with a few more for chance and for attacks."""
    peaks = pl.DataFrame({"host": sample.witnesses, "error": errors}).filter(pl.col("error") < MAY_BE_ATTACK)
    ranked = peaks.group_by("host").max()["error"].sort(descending=True)[round(expected) + _CHANCE :]
    return float(np.clip(ranked[0] if len(ranked) else 0, 1, MOST_OVER_LEAST))


def _inflate_relations(essential: Tensor, x: Tensor) -> Tensor:
    chosen = (torch.rand(x.shape) < 0.15) * (torch.rand(len(x), 1) < 0.5) * essential
    return x + (chosen * torch.rand(x.shape) * 4 / relations.SCALE).to(x.device)


def _inflate_hosts(essential: Tensor, x: Tensor) -> Tensor:
    """Some counts are raised in the latest steps: most often in a few, and at times in all."""
    rows, steps, features = x.shape
    chosen = (torch.rand(rows, 1, features) < 0.15) * (torch.rand(rows, 1, 1) < 0.6) * essential
    lately = torch.linspace(1, 0, steps)[:, None] <= 1.2 * torch.rand(rows, 1, 1) ** 2
    heights = 3 * torch.rand(rows, 1, features) * (0.7 + 0.6 * torch.rand(x.shape))
    return x + (chosen * lately * heights / hosts.SCALE).to(x.device)
