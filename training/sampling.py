"""Bounded samples of a log's summaries to fit the models to, and what each host does in an ordinary interval."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.baseline.baseline import HostBaseline
from zeekml.constants import USUAL_INTERVAL
from zeekml.scoring.findings import length
from zeekml.scoring.hosts import host_inputs
from zeekml.scoring.relations import relation_inputs
from zeekml.summaries.measures import HOST_MEASURES, INTERVAL, STEPS, Kind
from zeekml.summaries.summariser import Summaries
from zeekml.tables import Table, hash_rows

from .parts import PARTS, distant

RELATIONS, HOSTS = 8000, 4000  # summaries in each sample
_MAX_INTERVALS = 500_000
_NAMES = [measure.name for measure in HOST_MEASURES]


class Sample(NamedTuple):
    inputs: NDArray[np.float32]
    witnesses: NDArray[np.uint64]
    owners: NDArray[np.uint64]  # rows with one owner would be one incident
    parts: NDArray[np.int64]


def witnesses(calls: Table, facts: Table) -> NDArray[np.uint64]:
    """Return the hosts, with 0 for all that the distant parts never saw: all they do is new, which proves little."""
    hosts: NDArray[np.uint64] = calls["host"] * ~facts["is_new_host"]
    return hosts


class Sampler:
    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._relations, self._hosts, self._intervals = list[pl.DataFrame](), list[pl.DataFrame](), list[pl.DataFrame]()

    def add(self, summaries: Summaries, part: int) -> None:
        calls, inputs = summaries.calls, relation_inputs(summaries)
        rows = pl.DataFrame(
            {name: calls[name] for name in ("host", "pair", "relation")}
            | {"witness": witnesses(calls, summaries.facts)}
            | {"size": length(inputs), "print": hash_rows(inputs), "inputs": inputs}
        )
        self._relations = [_thin_relations(pl.concat([*self._relations, self._drawn(rows, part)]))]
        calls, steps = calls[summaries.host_rows], summaries.intervals
        keys = pl.DataFrame(
            {
                "host": calls["host"],
                "witness": witnesses(calls, summaries.facts[summaries.host_rows]),
                "interval": calls["clock"] // INTERVAL,
            }
        )
        rows = self._drawn(keys.with_columns(steps=steps.reshape(-1, STEPS * len(_NAMES))), part)
        rows = rows.unique(["host", "interval"], keep="last", maintain_order=True)
        whole = pl.concat([*self._hosts, rows]).unique(["host", "interval"], keep="last", maintain_order=True)
        self._hosts = [whole.sort("draw").head(HOSTS)]
        self._add_intervals(rows)

    def take_in(self, other: Sampler) -> None:
        """It has sampled other hosts."""
        self._relations = [_thin_relations(pl.concat(self._relations + other._relations))]
        self._hosts = [pl.concat(self._hosts + other._hosts).sort("draw").head(HOSTS)]
        self._intervals = [_merge_intervals(self._intervals + other._intervals)]

    def relations(self) -> Sample:
        [rows] = self._relations
        return Sample(*(rows[name].to_numpy() for name in ("inputs", "witness", "pair", "part")))

    def hosts(self) -> Sample:
        [rows] = self._hosts
        steps, hosts, parts = _steps(rows), rows["host"].to_numpy(), rows["part"].to_numpy()
        usual = np.zeros((len(rows), len(_NAMES)), np.float32)
        for part in np.unique(parts).tolist():
            usual[parts == part] = self.host_baseline(distant(part)).of(hosts[parts == part])
        return Sample(host_inputs(steps, usual), rows["witness"].to_numpy(), hosts, parts)

    def host_baseline(self, parts: Collection[int] = range(PARTS)) -> HostBaseline:
        self._intervals = [_merge_intervals(self._intervals)] if len(self._intervals) > 1 else self._intervals
        rows = self._intervals[0].filter(pl.col("part").is_in(parts))
        usual = rows.group_by("host").agg(pl.col(_NAMES).quantile(USUAL_INTERVAL, "nearest")).sort("host")
        # A host that training never saw may be the busiest one renumbered, but is not taken for the one that scans.
        harmless = (Kind.CONTEXT, Kind.VARIETY)
        unknown = usual.select(
            pl.col(each.name).quantile(1 if each.kind in harmless else USUAL_INTERVAL, "lower")
            for each in HOST_MEASURES
        )
        values = np.vstack([usual.drop("host").to_numpy(), unknown.fill_null(0).to_numpy()])
        return HostBaseline(usual["host"].to_numpy().copy(), values.astype(np.float32, "C"))

    def _drawn(self, rows: pl.DataFrame, part: int) -> pl.DataFrame:
        return rows.with_columns(part=pl.lit(part, pl.Int64), draw=self._random.random(len(rows)))

    def _add_intervals(self, rows: pl.DataFrame) -> None:
        """A summary may come before its interval's last call, but the next one has that interval whole."""
        steps = _steps(rows)
        active = np.nonzero(steps.any(2))
        keys = rows.select("host", "interval", "part")[active[0]].with_columns(
            pl.col("interval") + active[1] - STEPS + 1
        )
        self._intervals.append(keys.hstack(pl.DataFrame(steps[active], _NAMES, orient="row")))
        if sum(map(len, self._intervals[1:])) > _MAX_INTERVALS / 2:
            self._intervals = [_merge_intervals(self._intervals)]


def _merge_intervals(tables: list[pl.DataFrame]) -> pl.DataFrame:
    merged = pl.concat(tables).group_by("host", "interval").agg(pl.col("part").min(), pl.col(_NAMES).max())
    if len(merged) <= _MAX_INTERVALS:
        return merged
    age = pl.col("interval").rank(descending=True).over("host")  # each host keeps its latest
    return merged.sort(age, "host").head(_MAX_INTERVALS)


def _steps(rows: pl.DataFrame) -> NDArray[np.float32]:
    return rows["steps"].to_numpy().reshape(-1, STEPS, len(_NAMES))


def _thin_relations(rows: pl.DataFrame) -> pl.DataFrame:
    """A relation gives its largest summary of each part, or a busy one would own the map; and alike ones count once.

    Half of the sample is drawn evenly. The rest is each host's largest, in turn, since the edge is what matters.
    """
    rows = rows.sort("size", descending=True, maintain_order=True)
    rows = rows.unique(["relation", "part"], keep="first", maintain_order=True)
    rows = rows.unique(["print", "part"], keep="first", maintain_order=True)
    if len(rows) <= RELATIONS:
        return rows
    turn = pl.int_range(pl.len()).over("host").rank("ordinal")
    return rows.filter((turn <= RELATIONS // 2) | (pl.col("draw").rank("ordinal") <= RELATIONS // 2))
