"""Cutting a training log into equal parts."""

from collections.abc import Iterable, Iterator

import numpy as np

from zeekml.errors import ZeekmlError
from zeekml.logs.flows import FLOW, Flows

from .fitting import Advance

PARTS = 4
_BATCH = 32_768
_RAW = np.dtype((np.void, FLOW.itemsize))  # joins several times faster than field by field


def in_parts(log: Iterable[Flows], total: int, advance: Advance) -> Iterator[tuple[Flows, int]]:
    """Yield batches with the part that each lies in.

    They are cut in the same places however the log is stored, so that its form cannot change the model. Flows past
    `total` are left out, since a live log grows between readings.
    """
    waiting, seen, part = np.empty(0, _RAW), 0, 0
    for flows in log:
        waiting = np.concatenate([waiting, flows.view(_RAW)])
        while part < PARTS:
            part_end = total * (part + 1) // PARTS
            if len(waiting) < (size := min(_BATCH, part_end - seen)):
                break
            yield waiting[:size].view(FLOW), part
            advance(size / total)
            waiting, seen = waiting[size:], seen + size
            part += seen == part_end
    if seen < total:
        raise ZeekmlError(
            "the log got shorter during training, as when Zeek rotates it; train on a copy or the archive"
        )
