"""What the ensemble found notable in a batch, in the order in which it came to know it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.features.extract import Measured
from zeekml.features.windows import WINDOW, FullWindows
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.models.kinds import DETECTORS, SOVAE

NOTABLE = 0.5  # weaker evidence neither opens an episode nor keeps one open


@dataclass(frozen=True)
class Evidence:
    rows: Measured
    detectors: tuple[str, ...]  # the whole ensemble
    members: NDArray[np.int64]  # who found each row, as a place in DETECTORS
    turns: NDArray[np.int64]  # the row of the batch at which it became known
    strengths: NDArray[np.float32]  # [rows, behaviours]
    clocks: NDArray[np.float64]
    streaks: NDArray[np.float32]
    errors: NDArray[np.float32]  # [rows, STREAK_FEATURES]

    @cached_property
    def owners(self) -> NDArray[np.uint64]:
        """Whose episode each row would be, for each behaviour."""
        return np.stack([self.rows.keys[kind.key] for kind in BEHAVIOURS], 1)


class Findings(NamedTuple):
    """One detector's, for every flow that it saw."""

    rows: NDArray[np.int64]  # of the batch, or of its windows laid end to end
    counts: NDArray[np.bool_]  # false where it was judged only for its scores
    strengths: NDArray[np.float32]
    streaks: NDArray[np.float32]
    errors: NDArray[np.float32]


def gather_evidence(windows: FullWindows, findings: dict[str, Findings]) -> Evidence:
    """A window's evidence takes its turn after the flow that filled it, wherever the batch was cut."""
    parts = []
    for name, found in findings.items():
        places, *values = _notable(found)
        rows, turns = (places, places) if name == SOVAE else (windows.rows[places], windows.last_rows[places // WINDOW])
        parts.append([turns, rows, np.full(len(rows), DETECTORS.index(name)), *values])
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    turns, rows, members, strengths, streaks, errors = (column[order] for column in columns)
    clocks = windows.batch.keys["clock"][turns]
    return Evidence(windows.take(rows), tuple(findings), members, turns, strengths, clocks, streaks, errors)


def merge_evidence(parts: list[Evidence]) -> Evidence:
    order = np.argsort(np.concatenate([part.turns for part in parts]), kind="stable")
    names = ("members", "turns", "strengths", "clocks", "streaks", "errors")
    columns = {name: np.concatenate([getattr(part, name) for part in parts])[order] for name in names}
    return Evidence(Measured.join([part.rows for part in parts]).take(order), parts[0].detectors, **columns)


def _notable(findings: Findings) -> list[NDArray[Any]]:
    notable = np.logical_or.reduce([column >= NOTABLE for column in findings.strengths.T]) & findings.counts
    return [part[notable] for part in (findings.rows, findings.strengths, findings.streaks, findings.errors)]
