"""Recognising rows that have been read before."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.logs.flows import FLOW, Flows

REPEAT_WINDOW = 50_000  # rows within which a copy is recognised
_FINGERPRINT_WEIGHTS = np.random.default_rng(0).integers(2**63, size=FLOW.itemsize // 4, dtype=np.uint64) * 2 + 1


class Repeats:
    def __init__(self) -> None:
        self._recent = np.empty(0, np.uint64)
        self._twins = np.empty(0, np.uint64)  # every row of the earlier files that begin as this one does, sorted
        self._kept: list[NDArray[np.uint64]] | None = None

    def begin_file(self, has_later_twin: bool) -> None:
        """Twins, such as conn.log beside its own .gz, are compared whole, at 8 bytes a row."""
        self._twins = np.sort(np.concatenate(self._kept)) if self._kept else np.empty(0, np.uint64)
        self._kept = [self._twins] if has_later_twin else None

    def find(self, flows: Flows) -> NDArray[np.bool_]:
        new = np.einsum("ij,j->i", flows.view(np.uint32).reshape(len(flows), -1), _FINGERPRINT_WEIGHTS)
        prints = np.concatenate([self._recent, new])
        self._recent = prints[-REPEAT_WINDOW:]
        repeated = ~pl.Series(prints).is_first_distinct().to_numpy()[-len(flows) :]
        if len(self._twins):
            repeated |= self._twins.take(self._twins.searchsorted(new), mode="clip") == new
        if self._kept:
            self._kept.append(new)
        # Without a uid, equal rows may be separate connections.
        return repeated & (flows["uid"] != b"") if repeated.any() else repeated
