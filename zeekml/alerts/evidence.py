"""What the ensemble found notable in a batch, in the order in which it came to know it."""

from dataclasses import dataclass
from functools import cached_property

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

    @cached_property
    def owners(self) -> NDArray[np.uint64]:
        """Whose episode each row would be, for each behaviour."""
        return np.stack([self.rows.keys[kind.key] for kind in BEHAVIOURS], 1)


def gather_evidence(windows: FullWindows, of_flows: NDArray[np.float32], of_windows: NDArray[np.float32]) -> Evidence:
    """A window's evidence takes its turn after the flow that filled it, wherever the batch was cut."""
    flows, steps = _notable(of_flows), _notable(of_windows)
    turns = np.concatenate([flows, windows.last_rows[steps // WINDOW]])
    order = np.argsort(turns, kind="stable")
    return Evidence(
        windows.take(np.concatenate([flows, windows.rows[steps]])[order]),
        np.where(order < len(flows), SOVAE, SEQUENCE),
        np.concatenate([of_flows[flows], of_windows[steps]])[order],
        windows.batch.keys["clock"][turns[order]],
    )


def _notable(strengths: NDArray[np.float32]) -> NDArray[np.int64]:
    return np.flatnonzero(np.logical_or.reduce([column >= NOTABLE for column in strengths.T]))
