"""The threshold that a number of false notices a day allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from zeekml.constants import CHANCE_NOTICES, FALSE_NOTICE_DECAY, HOSTS_PER_DAILY_NOTICE
from zeekml.errors import ZeekmlError

THRESHOLDS = tuple(round(0.6 + 0.05 * step, 2) for step in range(29))  # from 0.6 to 2


def default_notices_per_day(hosts: int) -> float:
    return 1 + hosts // HOSTS_PER_DAILY_NOTICE


@dataclass(frozen=True)
class Budget:
    notices_per_day: float
    hosts: int
    days: float  # that the replay covered
    counts: Sequence[int] = (0,) * len(THRESHOLDS)  # the replay's notices at each of THRESHOLDS
    worst_host: Sequence[int] = (0,) * len(THRESHOLDS)  # of those, the ones beyond one a day for each host

    def of(self, notices_per_day: float | None) -> Budget:
        if notices_per_day is not None and not notices_per_day > 0:
            raise ZeekmlError(f"the notices a day must be a number over 0, not {notices_per_day}")
        return self if notices_per_day is None else replace(self, notices_per_day=notices_per_day)

    @property
    def covers_a_day(self) -> bool:
        return self.days >= 0.95  # the first and last minutes of a day's log are often empty

    @property
    def threshold(self) -> float:
        return THRESHOLDS[self._place]

    @property
    def expected_range(self) -> tuple[float, float]:
        """Notices a day, at about 95%: the square root of a Poisson count has a standard deviation of one half."""
        count = self.counts[self._place]
        recurring = max(count - self.worst_host[self._place] - CHANCE_NOTICES, 0)
        return max(recurring**0.5 - 0.98, 0) ** 2 / self.days, ((count + 1) ** 0.5 + 0.98) ** 2 / self.days

    @property
    def _place(self) -> int:
        """The lowest threshold at which neither the replay nor a typical network would go over the budget."""
        typical = default_notices_per_day(self.hosts) * np.exp(-FALSE_NOTICE_DECAY * (np.array(THRESHOLDS) - 1))
        # A host's many notices, and what even the highest threshold reports, may be attacks, so they do not count.
        counts = np.subtract(self.counts, self.worst_host)
        replayed = (counts - counts[-1] - CHANCE_NOTICES) / self.days
        over = np.flatnonzero(np.maximum(typical, replayed) > self.notices_per_day)
        return min(int(over.max(initial=-1)) + 1, len(THRESHOLDS) - 1)
