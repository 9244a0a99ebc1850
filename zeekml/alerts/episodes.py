"""Adding evidence up by episode, and deciding when an episode becomes a notice."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.alerts.evidence import NOTABLE, Evidence
from zeekml.alerts.notice import Notice, write_up
from zeekml.features.tables import Key, Table, claim, mix, new_table
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.units import DAY, HOUR

QUIET = 6 * HOUR  # an episode ends after this long with no notable flow
# The stronger member's share of the score. Alone it can raise a notice, which a one-flow attack needs, but it must
# then be a quarter over the bar.
_LEAD = 0.8
_GROUPS = np.array([[other.episode for other in BEHAVIOURS].index(kind.episode) for kind in BEHAVIOURS], np.uint64)
_SCAN = [kind.name for kind in BEHAVIOURS].index("scan")


class Episodes:
    def __init__(self, seed: int) -> None:
        self._seed = np.uint64(seed)
        self.table = new_table(2**16, [("latest", "f8"), ("raised", "?"), ("peaks", "f4", (len(BEHAVIOURS), 2))])

    def add(self, evidence: Evidence, threshold: float) -> list[Notice]:
        owners = np.stack([evidence.rows.keys[kind.key] for kind in BEHAVIOURS], 1)
        kinds, scores = _accumulate(
            self.table, self._seed, threshold, owners, evidence.members, evidence.strengths, evidence.clocks
        )
        rows = evidence.rows
        return [
            write_up(BEHAVIOURS[kinds[row]], rows.flows[row], rows.measures[row], evidence.clocks[row], scores[row])
            for row in np.flatnonzero(kinds >= 0)
        ]


@njit(cache=True, nogil=True)
def _accumulate(
    table: Table,
    seed: Key,
    threshold: float,
    owners: NDArray[np.uint64],
    members: NDArray[np.int64],
    strengths: NDArray[np.float32],
    clocks: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Return for each piece of evidence the behaviour whose notice it raises, or -1, and the episode's score."""
    kinds, scores = np.full(len(members), -1), np.zeros(len(members))
    for row in range(len(members)):
        for kind in range(len(_GROUPS)):
            if strengths[row, kind] < NOTABLE:
                continue
            episode = table[claim(table, mix(owners[row, kind], _GROUPS[kind]), seed, False)]
            peaks = episode["peaks"]
            if abs(clocks[row] - episode["latest"]) > QUIET:
                episode["raised"] = False
                peaks[:] = 0
            episode["latest"] = clocks[row]
            peaks[kind, members[row]] = max(peaks[kind, members[row]], strengths[row, kind])
            score = _LEAD * max(peaks[kind, 0], peaks[kind, 1]) + (1 - _LEAD) * min(peaks[kind, 0], peaks[kind, 1])
            if score >= threshold and not episode["raised"] and kinds[row] < 0:
                episode["raised"] = True
                kinds[row], scores[row] = kind, score / threshold
            episode["worth"] = clocks[row] + 1 + DAY * episode["raised"]
            if kind == _SCAN and episode["raised"]:
                break  # a reported scan's retries are not a notice for each target
    return kinds, scores
