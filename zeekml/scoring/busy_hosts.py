"""More room for hosts such as proxies, whose users do all day what would be an incident elsewhere."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from zeekml.baseline.baseline import find_sorted
from zeekml.constants import NOTABLE
from zeekml.scoring.findings import Findings
from zeekml.summaries.measures import Kind


@dataclass(frozen=True)
class BusyHosts:
    sides: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted
    room: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, len(Kind)), np.float32))  # 1 or more

    def discount(self, findings: Findings) -> Findings:
        if not len(self.sides):
            return findings
        room = np.pad(self.room, [(0, 1), (0, 0)], constant_values=1)
        findings.found["surprise"] /= room[find_sorted(self.sides, findings.calls["side"]), findings.kinds]
        return findings.take(np.flatnonzero(findings.found["surprise"] >= NOTABLE))
