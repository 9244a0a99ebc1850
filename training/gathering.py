"""Gathering the baseline: each relation's peaks in each part of the log, and from those what is usual."""

import pickle
from collections.abc import Collection, Iterable, Iterator
from compression import zstd
from functools import reduce
from io import BytesIO
from itertools import groupby
from operator import itemgetter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.baseline.baseline import SEEN, Baseline, make_baseline
from zeekml.constants import (
    RHYTHM_CALLS,
    SHORTEST_STRETCHED,
    TRAINING_SCAN_PROBES,
    USUAL_OVER_HOSTS,
    USUAL_OVER_OUTSIDERS,
)
from zeekml.logs.flows import Direction, Flows
from zeekml.logs.locality import Locality
from zeekml.stages import Advance
from zeekml.summaries.calls import read_calls, views_of
from zeekml.summaries.familiarity import BY_HOST, BY_SERVICE
from zeekml.summaries.measures import RELATION_MEASURES, TOTALS
from zeekml.summaries.summariser import Summaries, Summariser, no_baseline
from zeekml.units import HOUR

from .folding import fold
from .parts import PARTS, Parts, distant

MAX_ROWS, MAX_KEYS = 400_000, 300_000  # past these, the least used relations and keys are forgotten
LEVELS = ("own", "host_service", "side", "host", "responder", "shared", "route", "service", "network")
_NAMES = [measure.name for measure in RELATION_MEASURES]
_ROUTE = ["route_flows", "route_failures"]
_OF_RELATION = [*(measure.name for measure in TOTALS), *_ROUTE]
_PEAKS = [*_OF_RELATION, *BY_HOST]
_LOUD = ["burst", "flows_minute", *BY_SERVICE, *_ROUTE]
_KEYS = [*LEVELS, "caller", "direction"]
_FIXED = [*_KEYS, "named"]  # the same in all of a relation's rows
_OWN = pl.col("own")
_SEEN = list(SEEN.names or ())


def gather_peaks(parts: Parts, locality: Locality, seed: int, log: Iterable[Flows]) -> pl.DataFrame:
    """Return a row for each relation and part."""
    nothing, tables = no_baseline(), list[pl.DataFrame]()
    views = [(view, parts.new_clock()) for view in views_of(locality)]
    for _, batches in groupby(parts.cut(log), itemgetter(1)):
        # Totals start afresh, or an attack's would linger into the parts that are asked about it.
        summarisers = [Summariser(seed) for _ in views]
        for flows, _ in batches:
            read = [read_calls(flows, view, clock) for view, clock in views]
            for summariser, batch in zip(summarisers, read, strict=True):
                tables.append(_peaks(summariser.summarise(batch, nothing), read[0].calls["relation"], parts))
            if sum(map(len, tables)) > 1.5 * MAX_ROWS:
                tables = [_compact(tables)]
    return _compact(tables)


class Gathered:
    def __init__(self, parts: Parts, peaks: list[pl.DataFrame], remembered: Baseline | None = None) -> None:
        """`peaks` are those of each shard, and `remembered` is what earlier logs have taught."""
        self._parts, self._remembered = parts, remembered
        self._rows = reduce(lambda rows, more: _compact([rows, more]), peaks)

    def baseline(self, parts: Collection[int] = range(PARTS)) -> Baseline:
        own = self.own_baseline(parts)
        return merge_baselines(own, self._remembered) if self._remembered else own

    def own_baseline(self, parts: Collection[int] = range(PARTS)) -> Baseline:
        seconds = max(self._parts.seconds * len(parts), SHORTEST_STRETCHED)
        # A total over a span that the parts do not fill is worked out from their sum: twice it, as traffic bunches.
        stretch = {measure.name: 2 * measure.span / seconds for measure in RELATION_MEASURES}
        relations = (
            self._rows.filter(pl.col("part").is_in(parts))
            .group_by("relation", maintain_order=True)
            .agg(
                pl.col(_FIXED).first(),
                pl.col("flows").sum(),
                pl.col("hours").bitwise_count_ones().sum(),
                pl.col("is_served").any(),
                pl.col("hours").bitwise_or().bitwise_count_ones().alias("distinct_hours"),
                pl.col(_PEAKS).max(),
                pl.col(_OF_RELATION).sum().name.suffix("_sum"),
            )
            .with_columns(pl.max_horizontal(name, pl.col(f"{name}_sum") * stretch[name]) for name in _OF_RELATION)
        )
        # A part may be too short to show the rhythm of a relation that was there throughout.
        lasts = pl.col("distinct_hours") >= np.clip(self._parts.seconds * len(parts) / HOUR / 2, 2, 32)
        is_slow = lasts & (pl.col("flows") < RHYTHM_CALLS * len(parts))
        relations = relations.with_columns(
            pl.max_horizontal("steady_hours", lasts * pl.col("distinct_hours") * stretch["steady_hours"]),
            *(pl.max_horizontal(name, is_slow * pl.col("calls")) for name in ("beats", "repeats", "returns")),
        )
        return _to_baseline(pl.concat(_levels(relations), how="diagonal_relaxed"))

    def leave_out(self, suspects: pl.DataFrame) -> None:
        """Each suspect has a `level` (relation, route or side), a `key`, and its `first` and `last` part.

        One about a host's side also has the host measures that its relations fed, as `parts`.
        """
        rows = self._rows.with_row_index().with_columns(
            own_first=pl.col("part").min().over("own"), own_last=pl.col("part").max().over("own")
        )
        during = pl.col("part").is_between(pl.col("first") - 1, pl.col("last") + 1)

        def of(level: str, *conditions: pl.Expr) -> pl.Expr:
            column = "named" if level == "relation" else level
            found = rows.join(suspects.filter(level=level), left_on=column, right_on="key").filter(during, *conditions)
            return pl.col("index").is_in(found["index"].implode())

        # Of a host that scanned, only the probes go, and only those of places that it called at no other time.
        only_then = (
            pl.col("fed") & pl.col("parts") > 0,
            pl.col("own_first") >= pl.col("first") - 1,
            pl.col("own_last") <= pl.col("last") + 1,
        )
        kept = rows.with_columns(pl.col(BY_HOST) * ~of("side")).filter(
            ~(of("relation") | of("route") | of("side", *only_then))
        )
        self._rows = kept.select(self._rows.columns)

    def forget(self, relations: list[int]) -> None:
        self._rows = self._rows.filter(~pl.col("named").is_in(pl.Series(relations, dtype=pl.UInt64).implode()))


class DistantBaselines:
    """What the distant parts saw, for each part. They are kept compressed, since only one is needed at a time."""

    def __init__(self, gathered: Gathered, parts: Parts, advance: Advance) -> None:
        self._parts, self._packed = parts, list[bytes]()
        for part in range(PARTS):
            self._packed.append(zstd.compress(pickle.dumps(gathered.baseline(distant(part))), level=1))
            advance(1 / PARTS)

    def beside(self, log: Iterable[Flows]) -> Iterator[tuple[Flows, Baseline, int]]:
        """Yield each batch with its part's, so that training too meets things for the first time."""
        for part, batches in groupby(self._parts.cut(log), itemgetter(1)):
            baseline = pickle.load(zstd.ZstdFile(BytesIO(self._packed[part])))
            yield from ((flows, baseline, part) for flows, _ in batches)


def _peaks(summaries: Summaries, named: NDArray[np.uint64], parts: Parts) -> pl.DataFrame:
    """`named` has each flow's relation by name, so that what is left out by name goes by address too."""
    calls, peaks = summaries.calls, pl.DataFrame(summaries.observed, _NAMES, orient="row")
    is_local = np.isin(calls["direction"], (Direction.INTERNAL, Direction.INBOUND))
    columns = {name: calls[name] for name in ("relation", *_KEYS)} | {
        "named": named[summaries.facts["row"]],
        "part": parts.of(calls["start"]),
        "flows": summaries.facts["flows"],
        "hours": np.uint64(1) << (calls["start"] // HOUR % 64).astype(np.uint64),
        "fed": summaries.facts["fed"],
        "is_served": is_local & ~calls["is_empty"] & (calls["weight"] == 1),
    }
    # Outsiders who only knock come in millions, and count as one caller of each port.
    knocks = (calls["direction"] == Direction.INBOUND) & ~columns["is_served"]
    columns |= {name: np.where(knocks, ~calls["route"], calls[name]) for name in ("relation", "own", "caller")}
    columns["named"] = np.where(knocks, columns["relation"], columns["named"])
    return _by_relation(pl.DataFrame(columns).hstack(peaks.select(_PEAKS)))


def merge_baselines(new: Baseline, old: Baseline, wanted: NDArray[np.bool_] | bool = True) -> Baseline:
    """Return the higher of the two, for all of `new` and the `wanted` keys of `old`."""
    return _to_baseline(pl.concat([_to_table(new), _to_table(old).filter(wanted)]).group_by("key").max())


def _by_relation(rows: pl.DataFrame) -> pl.DataFrame:
    ways = {np.maximum: ("flows", *_PEAKS), np.bitwise_or: ("is_served", "hours", "fed")}
    return fold(rows, ("relation", "part"), ways)


def _compact(tables: list[pl.DataFrame]) -> pl.DataFrame:
    rows = _by_relation(pl.concat(tables))
    if len(rows) <= MAX_ROWS:
        return rows
    # Inside the site, a relation that is forgotten would come back as lateral movement. Outside it, two callers keep
    # a prefix familiar, and what a host seldom does goes first.
    worth = rows.select(
        inside=pl.col("direction") == Direction.INTERNAL,
        vouches=pl.col("own").rank("dense").over("shared") <= 2,
        uses=pl.len().over("own"),
        relation="relation",
        part="part",
    )
    return rows[worth.select(pl.arg_sort_by(worth.columns, descending=True)).to_series().head(MAX_ROWS)]


def _levels(relations: pl.DataFrame) -> Iterable[pl.DataFrame]:
    sums, inbound = pl.col("flows", "hours").sum(), pl.col("direction") == Direction.INBOUND

    def own(rows: pl.DataFrame, level: str, names: Collection[str] = (), member: pl.Expr = _OWN) -> pl.DataFrame:
        return rows.group_by(key=level).agg(sums, *(pl.col(name).max() for name in names), members=member.n_unique())

    def shared(rows: pl.DataFrame, level: str, names: Collection[str], *, of_outsiders: bool = False) -> pl.DataFrame:
        callers = rows.group_by("caller", key=level).agg(sums, pl.col(names).max())
        quantile, highest = (USUAL_OVER_OUTSIDERS, _LOUD) if of_outsiders else (USUAL_OVER_HOSTS, [])
        usual = (pl.col(name).max() if name in highest else pl.col(name).quantile(quantile, "lower") for name in names)
        return callers.group_by("key").agg(sums, *usual, members=pl.len())

    yield own(relations, "own", _OF_RELATION)
    yield own(relations, "host_service", _OF_RELATION)
    yield own(relations, "side", BY_HOST, member=pl.col("own").filter(pl.col("calls") >= 0.5))
    yield own(relations, "host")
    yield own(relations.filter("is_served"), "responder", member=pl.col("caller"))
    honest = relations.filter(~inbound, pl.col("probed_hosts") + pl.col("probed_ports") < TRAINING_SCAN_PROBES)
    yield shared(honest, "shared", _OF_RELATION)
    yield own(honest.filter(pl.col("route") != pl.col("shared")), "route", member=pl.col("caller"))
    # Outsiders are not the site's hosts: the loudest of them is part of the local service's own past.
    # A closed port is not made familiar by their knocking.
    yield shared(
        relations.filter(inbound).with_columns(pl.col("hours") * pl.col("is_served")),
        "shared",
        _OF_RELATION,
        of_outsiders=True,
    )
    for level in ("service", "network"):
        yield shared(honest, level, BY_SERVICE)
        yield own(relations.filter(inbound), level, member=pl.col("host"))


def _to_table(baseline: Baseline) -> pl.DataFrame:
    usual = pl.DataFrame(baseline.usual[:-1], _NAMES, orient="row")
    return pl.DataFrame({"key": baseline.keys, **{name: baseline.seen[name][:-1] for name in _SEEN}}).hstack(usual)


def _to_baseline(table: pl.DataFrame) -> Baseline:
    table = table.top_k(MAX_KEYS, by=["flows", "key"]).sort("key")
    usual = table.select((pl.col(name) if name in table else pl.lit(0)).cast(pl.Float32).alias(name) for name in _NAMES)
    return make_baseline(table["key"].to_numpy(), table.select(_SEEN).to_numpy(), usual.fill_null(0).to_numpy())
