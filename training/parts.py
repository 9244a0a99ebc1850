"""Cutting a training log into parts of equal time, so that each can be judged by what the others saw."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from zeekml.errors import ZeekmlError
from zeekml.logs.ahead import read_ahead
from zeekml.logs.flows import Flows, join
from zeekml.logs.survey import Survey
from zeekml.summaries.clock import new_clock, tick

from .fitting import Advance

PARTS = 12
_BATCH = 32_768


def distant(part: int) -> list[int]:
    """An attack that runs over a part's edge must not vouch for itself, so the part's neighbours are not asked."""
    return [other for other in range(PARTS) if abs(other - part) > 1]


class Parts:
    def __init__(self, log: Iterable[Flows], survey: Survey) -> None:
        self._log, self._total, self.seconds = log, survey.flows, survey.seconds / PARTS
        self._edges = survey.edges(PARTS)

    def of(self, times: NDArray[np.float64]) -> NDArray[np.int64]:
        return self._edges.searchsorted(times, "right")

    def read(self, advance: Advance) -> Iterator[tuple[Flows, int]]:
        """Yield batches with the part that each lies in."""
        clock, reached = new_clock(), 0
        for flows in self._batches():
            parts = np.maximum.accumulate(np.maximum(self.of(tick(clock, flows)), reached))
            reached, starts = parts[-1], np.flatnonzero(np.diff(parts, prepend=-1))
            yield from zip(np.split(flows, starts[1:]), parts[starts].tolist(), strict=True)
            advance(len(flows) / self._total)

    def _batches(self) -> Iterator[Flows]:
        """They are cut in the same places however the log is stored, so that its form cannot change the model.

        Flows past the survey's are left out, since a live log grows between readings.
        """
        waiting, left = join([]), self._total
        for flows in read_ahead(self._log):
            waiting = join([waiting, flows]) if len(waiting) else flows
            while left and len(waiting) >= (size := min(_BATCH, left)):
                yield waiting[:size]
                waiting, left = waiting[size:], left - size
        if left:
            raise ZeekmlError(
                "the log got shorter during training, as when Zeek rotates it; train on a copy or the archive"
            )
