"""Gathering what the network does into the model's table of knowledge."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.features.catalog import PEAKS
from zeekml.features.extract import Measured
from zeekml.features.knowledge import Knowledge, index_knowledge, knowledge_values

MAX_KEYS = 250_000
LEVELS = ("host", "route", "area", "service", "network")


class PeakTable:
    """Flows and peaks for each key. Past MAX_KEYS, the least used keys are forgotten."""

    def __init__(self) -> None:
        schema = {"key": pl.UInt64, "flows": pl.Float64, **dict.fromkeys(PEAKS, pl.Float32)}
        self._parts = [pl.DataFrame(schema=schema)]

    def add(self, batch: Measured) -> None:
        values = pl.DataFrame(batch.columns(PEAKS), PEAKS, orient="row").with_columns(flows=pl.lit(1, pl.Float64))
        self._parts += [_gather(values.with_columns(key=batch.keys[level])) for level in LEVELS]
        if sum(map(len, self._parts)) > 2 * MAX_KEYS:
            self.compact()

    def inherit(self, knowledge: Knowledge, wanted: NDArray[np.bool_] | slice = slice(None)) -> "PeakTable":
        values = pl.DataFrame(knowledge_values(knowledge)[wanted], ["flows", *PEAKS], orient="row")
        self._parts.append(
            values.select(pl.Series("key", knowledge.keys[wanted]), pl.col("flows").cast(pl.Float64), *PEAKS)
        )
        return self

    def compact(self) -> None:
        self._parts = [_merge(self._parts)]

    @staticmethod
    def knowledge(tables: Iterable["PeakTable"]) -> Knowledge:
        merged = _merge([part for table in tables for part in table._parts]).sort("key")
        return index_knowledge(merged["key"].to_numpy().copy(), merged.drop("key").to_numpy().astype(np.float32, "C"))


def _gather(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by("key").agg(pl.col("flows").sum(), pl.col(PEAKS).max())


def _merge(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return _gather(pl.concat(parts)).top_k(MAX_KEYS, by=["flows", "key"])
