"""Cutting a training log into equal parts."""

from collections.abc import Iterable, Iterator

import numpy as np

from zeekml.errors import ZeekmlError
from zeekml.logs.ahead import read_ahead
from zeekml.logs.flows import FLOW, Flows, join

from .fitting import Advance

PARTS = 12
_BATCH = 32_768


def around(part: int) -> range:
    """An attack that runs over a part's edge must not vouch for itself, so its neighbours go with it."""
    return range(max(part - 1, 0), min(part + 2, PARTS))


def in_parts(log: Iterable[Flows], total: int, advance: Advance) -> Iterator[tuple[Flows, int]]:
    """Yield batches with the part that each lies in.

    They are cut in the same places however the log is stored, so that its form cannot change the model. Flows past
    `total` are left out, since a live log grows between readings.
    """
    waiting, seen, part = np.empty(0, FLOW), 0, 0
    for flows in read_ahead(log):
        waiting = join([waiting, flows])
        while part < PARTS:
            part_end = total * (part + 1) // PARTS
            if len(waiting) < (size := min(_BATCH, part_end - seen)):
                break
            yield waiting[:size], part
            advance(size / total)
            waiting, seen = waiting[size:], seen + size
            part += seen == part_end
    if seen < total:
        raise ZeekmlError(
            "the log got shorter during training, as when Zeek rotates it; train on a copy or the archive"
        )
