"""Adding evidence up by episode, and deciding when an episode becomes a notice."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.alerts.evidence import NOTABLE, Evidence
from zeekml.alerts.notice import Notice
from zeekml.alerts.write_up import FIRING, write_up
from zeekml.features.tables import Key, Table, claim, mix, new_table
from zeekml.models.behaviours import BEHAVIOURS, SCAN
from zeekml.models.kinds import DETECTORS
from zeekml.units import DAY, HOUR

QUIET = 6 * HOUR  # an episode ends after this long with no notable flow
# The strongest member's share of the score; the rest is the runner-up's. Unsupported, it can raise a notice, which a
# one-flow attack needs, but it must then be a quarter over the bar.
_LEAD = 0.8
_GROUPS = np.array([[other.episode for other in BEHAVIOURS].index(kind.episode) for kind in BEHAVIOURS], np.uint64)


class Episodes:
    def __init__(self, seed: int) -> None:
        self._seed = np.uint64(seed)
        times = [(name, "f8") for name in ("began", "latest", "quiet_until")]
        self.table = new_table(2**16, [*times, ("notices", "i8"), ("peaks", "f4", (len(BEHAVIOURS), len(DETECTORS)))])

    def fire(self, evidence: Evidence, threshold: float) -> Table:
        """Return a FIRING for each piece of evidence, whose number is 0 if it raises nothing."""
        firings = np.zeros(len(evidence.members), FIRING)
        _accumulate(
            self.table,
            self._seed,
            threshold,
            _LEAD if len(evidence.detectors) > 1 else 1.0,
            evidence.owners,
            evidence.members,
            evidence.strengths,
            evidence.clocks,
            firings,
        )
        return firings

    def add(self, evidence: Evidence, threshold: float, score: float = 1.0) -> list[Notice]:
        """Return a notice for each episode that reaches `score` times the threshold."""
        firings = self.fire(evidence, score * threshold)
        return [write_up(firings[row], evidence, row, threshold) for row in np.flatnonzero(firings["number"]).tolist()]


@njit(cache=True, nogil=True)
def _accumulate(
    table: Table,
    seed: Key,
    threshold: float,
    lead: float,
    owners: NDArray[np.uint64],
    members: NDArray[np.int64],
    strengths: NDArray[np.float32],
    clocks: NDArray[np.float64],
    firings: Table,
) -> None:
    for row in range(len(members)):
        clock, firing = clocks[row], firings[row]
        for kind in range(len(_GROUPS)):
            if strengths[row, kind] < NOTABLE:
                continue
            episode = table[claim(table, mix(owners[row, kind], _GROUPS[kind]), seed, False)]
            peaks = episode["peaks"]
            if episode["worth"] == 0 or abs(clock - episode["latest"]) > QUIET:
                episode["began"], episode["quiet_until"], episode["notices"] = clock, 0, 0
                peaks[:] = 0
            elif 0 < episode["quiet_until"] <= clock:  # a reminder must earn its score afresh
                episode["quiet_until"] = 0
                peaks[:] = 0
            episode["latest"] = clock
            peaks[kind, members[row]] = max(peaks[kind, members[row]], strengths[row, kind])
            best = second = 0.0
            for peak in peaks[kind]:
                best, second = max(best, peak), max(second, min(best, peak))
            score = lead * best + (1 - lead) * second
            if score >= threshold and not episode["quiet_until"] and not firing["number"]:
                episode["quiet_until"] = clock + DAY
                episode["notices"] += 1
                firing["kind"], firing["score"], firing["number"] = kind, score, episode["notices"]
                firing["incident"], firing["began"] = mix(episode["key"], np.uint64(episode["began"])), episode["began"]
                firing["peaks"][:] = peaks[kind]
            episode["worth"] = clock + 1 + DAY * (episode["notices"] > 0)
            if kind == SCAN and episode["notices"]:
                break  # a reported scan's retries are not a notice for each target
