"""Keeping what earlier versions learned, so that a retraining need read only the logs that are new."""

from pathlib import Path
from typing import NamedTuple

from zeekml.baseline.baseline import Baseline
from zeekml.errors import ZeekmlError
from zeekml.scoring.model import Model
from zeekml.store import load_own_baseline
from zeekml.versions import current_version

from .gathering import merge_baselines


class Remembered(NamedTuple):
    baseline: Baseline | None
    versions: list[tuple[int, float]]  # each with the end of its log
    warnings: list[str]


def remember(folder: Path, current: Model, since: float) -> Remembered:
    """Merge the baselines of the version in use, and of those that it remembers, whose logs reach this time."""
    baseline, versions, warnings = None, [], []
    for version, last in [*current.training.get("remembers", ()), (current_version(folder), current.training["last"])]:
        if last < since:
            continue
        try:
            own = load_own_baseline(folder, version)
        except ZeekmlError as error:
            warnings.append(f"Version {version} cannot be remembered: {error}")
            continue
        baseline = merge_baselines(own, baseline) if baseline else own
        versions.append((version, last))
    return Remembered(baseline, versions, warnings)
