"""What the ensemble found notable in a batch, in the order in which it came to know it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zeekml.features.extract import Measured
from zeekml.features.windows import WINDOW, FullWindows
from zeekml.models.behaviours import BEHAVIOURS

NOTABLE = 0.5  # weaker evidence neither opens an episode nor keeps one open
SOVAE, SEQUENCE = 0, 1


@dataclass(frozen=True)
class Evidence:
    rows: Measured
    members: NDArray[np.int64]  # SOVAE or SEQUENCE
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
    strengths: NDArray[np.float32]
    streaks: NDArray[np.float32]
    errors: NDArray[np.float32]


def gather_evidence(windows: FullWindows, of_flows: Findings, of_windows: Findings) -> Evidence:
    """A window's evidence takes its turn after the flow that filled it, wherever the batch was cut."""
    (flows, *by_flow), (steps, *by_step) = _notable(of_flows), _notable(of_windows)
    turns = np.concatenate([flows, windows.last_rows[steps // WINDOW]])
    order = np.argsort(turns, kind="stable")
    strengths, streaks, errors = (np.concatenate(both)[order] for both in zip(by_flow, by_step, strict=True))
    return Evidence(
        windows.take(np.concatenate([flows, windows.rows[steps]])[order]),
        np.where(order < len(flows), SOVAE, SEQUENCE),
        strengths,
        windows.batch.keys["clock"][turns[order]],
        streaks,
        errors,
    )


def _notable(findings: Findings) -> list[NDArray[Any]]:
    notable = np.flatnonzero(np.logical_or.reduce([column >= NOTABLE for column in findings.strengths.T]))
    return [part[notable] for part in findings]
