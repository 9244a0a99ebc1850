"""A bounded sample of a log's flows and windows, for fitting and for calibration."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.features.catalog import EXCESS_FEATURES, FEATURES
from zeekml.features.extract import Measured
from zeekml.features.windows import WINDOW, FullWindows, Windows
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.models.ensemble import by_behaviour

_FLOWS, _WINDOWS = 24_000, 6_000
_HELD_OUT_ONE_IN = 4
_FLOORS = np.array([kind.floor for kind in BEHAVIOURS], np.float32)


def excess_over_floors(batch: Measured) -> NDArray[np.float32]:
    """Return roughly the evidence that fitted models will find, for each flow and behaviour."""
    return by_behaviour(np.log1p(batch.columns(EXCESS_FEATURES)), EXCESS_FEATURES, batch.keys["direction"]) / _FLOORS


class Reservoir:
    """Half of it is drawn evenly. The rest goes to each host and each service in turn, so that rare ones are kept."""

    def __init__(self, size: int, shape: tuple[int, ...], random: np.random.Generator) -> None:
        self._size, self._random = size, random
        self._lots = pl.DataFrame(schema={"host": pl.UInt64, "service": pl.UInt64, "lot": pl.Float64})
        self.values = np.empty((0, *shape, len(FEATURES)), np.float32)
        self.pairs = np.empty((0, *shape), np.uint64)

    def add(self, values: NDArray[np.float32], pairs: NDArray[np.uint64], keys: NDArray[np.void]) -> None:
        drawn = pl.DataFrame({"host": keys["host"], "service": keys["service"], "lot": self._random.random(len(keys))})
        lots = pl.concat([self._lots, drawn]).with_row_index().sort("lot")
        rows = lots["index"].to_numpy()
        keep = np.arange(len(lots)) < (self._size if len(lots) <= self._size else self._size // 2)
        for stratum in ("host", "service"):
            turns = lots.select(pl.col("index").cum_count().over(stratum)).to_series().to_numpy()
            keep[np.argsort(np.minimum(turns, 2**16 - 1).astype(np.uint16), kind="stable")[: self._size // 4]] = True
        self._lots = lots.filter(keep).drop("index")
        self.values = np.concatenate([self.values, values]).take(rows[keep], axis=0)
        self.pairs = np.concatenate([self.pairs, pairs]).take(rows[keep], axis=0)

    def columns(self, names: tuple[str, ...]) -> NDArray[np.float32]:
        return self.values.take([FEATURES.index(name) for name in names], axis=-1)


@dataclass(frozen=True)
class Split:
    fit: Reservoir
    held_out: Reservoir


class Sampler:
    """Holds out whole source-destination pairs: a model's error on a pair that it has seen says little of a new one."""

    def __init__(self, seed: int, quarter: int) -> None:
        random = np.random.default_rng(seed)
        self._salt = np.uint64(seed + quarter)
        self.flows = Split(Reservoir(_FLOWS, (), random), Reservoir(_FLOWS, (), random))
        self.windows = Split(Reservoir(_WINDOWS, (WINDOW,), random), Reservoir(_WINDOWS, (WINDOW,), random))
        self._fit_windows, self._all_windows = Windows(seed), Windows(seed)

    def is_held_out(self, pairs: NDArray[np.uint64]) -> NDArray[np.bool_]:
        held_out: NDArray[np.bool_] = (pairs + self._salt) % _HELD_OUT_ONE_IN == 0
        return held_out

    def add(self, batch: Measured, excess: NDArray[np.float32]) -> None:
        held_out = self.is_held_out(batch.keys["pair"])
        # Nobody's history is clean, and a model that is fitted to an attack would rebuild the next one well.
        fit = batch.take(np.flatnonzero(~held_out & (excess < 0.5).all(1)))
        for reservoir, rows in ((self.flows.fit, fit), (self.flows.held_out, batch.take(np.flatnonzero(held_out)))):
            reservoir.add(rows.columns(FEATURES), rows.keys["pair"], rows.keys)
        _add_windows(self.windows.fit, self._fit_windows.add(fit))
        _add_windows(self.windows.held_out, self._all_windows.add(batch))


def _add_windows(reservoir: Reservoir, windows: FullWindows) -> None:
    pairs = windows.keys()["pair"].reshape(-1, WINDOW)
    reservoir.add(windows.columns(FEATURES), pairs, windows.batch.keys.take(windows.last_rows))
