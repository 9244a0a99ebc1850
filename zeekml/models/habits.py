"""Higher bars for hosts whose own history is full of what would be an incident elsewhere, such as proxies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Habits:
    hosts: NDArray[np.uint64]  # sorted
    bars: NDArray[np.float32]  # [hosts, behaviours], each 1 or more

    def discount(self, evidence: NDArray[np.float32], hosts: NDArray[np.uint64]) -> NDArray[np.float32]:
        if len(self.hosts):
            rows = np.flatnonzero(np.isin(hosts, self.hosts))
            evidence[rows] /= self.bars[self.hosts.searchsorted(hosts[rows])]
        return evidence
