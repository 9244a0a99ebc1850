"""Finding hosts for which unusual is usual."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.features.extract import Measured
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.models.habits import Habits

from .parts import PARTS

_MARGIN = 1.25  # over the host's typical worst
_HIGHEST = 2.0
_QUARTERS = 4


class HabitTable:
    """Each host's highest excess in each quarter of the log."""

    def __init__(self) -> None:
        self._names = [kind.name for kind in BEHAVIOURS]
        self._peaks = pl.DataFrame(
            schema={"host": pl.UInt64, "quarter": pl.Int32, **dict.fromkeys(self._names, pl.Float32)}
        )

    def add(self, batch: Measured, excess: NDArray[np.float32], part: int) -> None:
        if len(rows := np.flatnonzero((excess * _MARGIN > 1).any(1))):
            peaks = pl.DataFrame(excess[rows], self._names, orient="row")
            peaks = peaks.select(
                pl.Series("host", batch.keys["host"][rows]),
                pl.lit(part * _QUARTERS // PARTS, pl.Int32).alias("quarter"),
                pl.all(),
            )
            self._peaks = pl.concat([self._peaks, peaks]).group_by("host", "quarter").max()

    def habits(self) -> Habits:
        """A habit shows in three quarters or more. An attack that lasted so long would vouch for itself anyway."""
        typical = pl.col(self._names).sort(descending=True).get(_QUARTERS - 2)
        regular = self._peaks.filter(pl.len().over("host") >= _QUARTERS - 1).group_by("host").agg(typical).sort("host")
        bars = np.clip(regular.drop("host").to_numpy() * _MARGIN, 1, _HIGHEST).astype(np.float32, "C")
        raised = (bars > 1).any(1)
        return Habits(regular["host"].to_numpy()[raised], bars[raised])
