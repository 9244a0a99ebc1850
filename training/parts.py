"""Cutting a training log into parts of equal time, so that each can be judged by what the others saw."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from zeekml.logs.flows import Flows
from zeekml.logs.survey import Survey
from zeekml.summaries.clock import new_clock, tick
from zeekml.tables import Table

PARTS = 12


def distant(part: int) -> list[int]:
    """An attack that runs over a part's edge must not vouch for itself, so the part's neighbours are not asked."""
    return [other for other in range(PARTS) if abs(other - part) > 1]


class Parts:
    def __init__(self, survey: Survey, is_shard: bool = False) -> None:
        self.seconds, self._edges, self.is_shard = survey.seconds / PARTS, survey.edges(PARTS), is_shard

    def of(self, times: NDArray[np.float64]) -> NDArray[np.int64]:
        return self._edges.searchsorted(times, "right")

    def new_clock(self) -> Table:
        return new_clock(self.is_shard)

    def cut(self, log: Iterable[Flows]) -> Iterator[tuple[Flows, int]]:
        """Yield batches with the part that each lies in."""
        clock, reached = self.new_clock(), 0
        for flows in log:
            parts = np.maximum.accumulate(np.maximum(self.of(tick(clock, flows)), reached))
            reached, starts = parts[-1], np.flatnonzero(np.diff(parts, prepend=-1))
            yield from zip(np.split(flows, starts[1:]), parts[starts].tolist(), strict=True)
