"""Fitting and calibrating the ensemble's members on a sample of the log."""

from dataclasses import dataclass

import numpy as np
import torch

from zeekml.alerts.allowlist import Rule
from zeekml.features.catalog import EXCESS_FEATURES, FEATURES
from zeekml.models.ensemble import Member
from zeekml.models.kinds import DEFAULT_DETECTORS, SOVAE, TITLES

from .calibration import calibrate, fit_scaler
from .fitting import Stages, fit_detector
from .presets import PAPER, SENSOR
from .sampling import Sampler
from .selection import Pruned, Selection, prune_correlated, select_by_communities


@dataclass(frozen=True)
class Plan:
    """What the user chose."""

    device: torch.device
    seed: int = 0
    notices_per_day: float | None = None
    detectors: tuple[str, ...] = DEFAULT_DETECTORS
    preset: str = "default"
    rules: tuple[Rule, ...] = ()  # what is harmless, however it looks


def fit_members(sampler: Sampler, plan: Plan, stage: Stages) -> tuple[dict[str, Member], Selection, Pruned]:
    advance = stage("Selecting features")
    table = np.log1p(sampler.flows.fit.values)
    selection = select_by_communities(table, FEATURES, EXCESS_FEATURES, plan.seed)
    pruned = prune_correlated(table, FEATURES, EXCESS_FEATURES)
    advance(1)
    members, unpruned = {}, tuple(name for name in FEATURES if name not in pruned)
    for name in plan.detectors:
        samples, features = (sampler.flows, selection.features) if name == SOVAE else (sampler.windows, unpruned)
        scaler = fit_scaler(values := samples.fit.columns(features), features)
        recipe, advance = (PAPER if plan.preset == "paper" else SENSOR)[name], stage(f"Fitting {TITLES[name]}")
        detector = fit_detector(name, scaler(values), recipe, plan.seed, plan.device, advance, len(selection.x_ii))
        members[name] = calibrate(detector, features, scaler, samples, sampler.is_held_out)
    return members, selection, pruned
