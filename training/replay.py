"""A dry run over the training log. It sets the budget's threshold, and finds the incidents not to learn from."""

import heapq
import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from zeekml.constants import (
    BUSY_A_DAY,
    BUSY_MARGIN,
    BUSY_MOST_ROOM,
    BUSY_PARTS,
    NOTABLE,
    SUSPICIOUS,
    SUSPICIOUS_ON_NEW_HOST,
)
from zeekml.engine import Engine
from zeekml.incidents.allowlist import Rule, first_matches
from zeekml.incidents.ledger import Ledger
from zeekml.incidents.naming import Named, Type, name_findings
from zeekml.incidents.notice import Notice
from zeekml.incidents.tracker import PARTS_OF, Tracker
from zeekml.incidents.write_up import incident_id, incident_key, retell, write_up
from zeekml.logs.flows import Direction, Flows, ends, join
from zeekml.logs.packed import BATCH
from zeekml.scoring.budget import THRESHOLDS
from zeekml.scoring.busy_hosts import BusyHosts
from zeekml.scoring.model import Model
from zeekml.summaries.measures import Kind
from zeekml.tables import Table
from zeekml.units import DAY

from .parts import PARTS, Parts
from .sampling import witnesses

_RECENT_PARTS, _RECENT_BATCHES = 3, 6
MAX_LISTED = 1000
_MAX_ROWS = 200_000
_FAMILIES = np.array([Kind.RHYTHM if kind == Kind.RATE else kind for kind in Kind])


@dataclass(frozen=True)
class Replay:
    counts: tuple[int, ...]  # at each of THRESHOLDS
    worst_host: tuple[int, ...]
    busy_hosts: BusyHosts
    suspects: list[Notice]
    left_out: pl.DataFrame  # what they are about, for Gathered.leave_out
    recent: Flows  # the log's end


class Replayed(NamedTuple):
    """What one shard found."""

    subjects: pl.DataFrame
    suspects: list[Notice]
    recent: list[Flows]  # its last


def replay(batches: Iterable[tuple[Flows, Model, int]], parts: Parts, seed: int, rules: tuple[Rule, ...]) -> Replayed:
    engine, tracker, ledger, tables = None, Tracker(seed), Ledger(seed), list[pl.DataFrame]()
    suspects, recent = list[Notice](), deque[Flows](maxlen=_RECENT_BATCHES)
    for flows, model, part in batches:
        engine = engine or Engine(model, is_shard=parts.is_shard)
        engine.model = model
        if part >= PARTS - _RECENT_PARTS:
            recent.append(flows)
        batch, findings, *_ = engine.find(flows)
        named = name_findings(findings)
        named = named.take(np.flatnonzero(first_matches(rules, named) < 0))
        steps = tracker.add(named, SUSPICIOUS)
        for row, entry in ledger.follow(batch, named, steps, 1.0):
            if steps[row]["number"] == 1 and len(suspects) < MAX_LISTED:
                suspects.append(write_up(steps[row], named, row, entry, model.scorers))
        tables.append(_subjects(named, steps, parts))
        if sum(map(len, tables[1:])) > _MAX_ROWS / 2:
            tables = [_merge(tables)]
    entries = [(each, ledger.entry(incident_key(each.incident))) for each in suspects]
    return Replayed(
        _merge(tables), [each if entry is None else retell(each, entry) for each, entry in entries], list(recent)
    )


def conclude_replay(shards: list[Replayed], parts: Parts) -> Replay:
    merged = _merge([each.subjects for each in shards])
    days = math.ceil(round(parts.seconds * PARTS / DAY, 1))
    room = _room(merged, days)
    subjects = merged.join(room, ["side", "family"], "left")
    subjects = subjects.with_columns(pl.col("score", "doubt") / pl.col("room").fill_null(1))
    peaks = subjects.group_by("incident", "day", "host").agg(pl.col("score").max())
    by_host = [peaks.filter(pl.col("score") >= threshold)["host"].value_counts()["count"] for threshold in THRESHOLDS]
    counts = tuple(int(each.sum()) for each in by_host)
    worst = tuple(int((each.cast(pl.Int64) - days).clip(0).sum()) for each in by_host)
    left_out = subjects.filter(pl.col("doubt").max().over("incident") >= 1)
    incidents = set(map(incident_id, left_out["incident"].unique()))
    suspects = heapq.merge(*(each.suspects for each in shards), key=lambda notice: notice.ts)
    recent = join([flows for each in shards for flows in each.recent])
    return Replay(
        counts,
        worst,
        _busy_hosts(room),
        [notice for notice in suspects if notice.incident in incidents][:MAX_LISTED],
        left_out.select("level", "key", "first", "last", "parts").unique(),
        recent.take(ends(recent).argsort(kind="stable")[-_RECENT_BATCHES * BATCH :]),
    )


def _room(subjects: pl.DataFrame, days: int) -> pl.DataFrame:
    """A host is busy if new incidents of one family begin in most parts of the log. One attack does not do that."""
    incidents = subjects.group_by("side", "family", "incident").agg(pl.col("part").min(), pl.col("score").max())
    typical = pl.col("score").top_k(BUSY_A_DAY * days).min()
    hosts = incidents.filter(pl.col("score") > NOTABLE).group_by("side", "family")
    found = hosts.agg(pl.col("part").n_unique(), room=(BUSY_MARGIN * typical).clip(1, BUSY_MOST_ROOM))
    return found.filter(pl.col("part") >= BUSY_PARTS, pl.col("room") > 1).drop("part")


def _busy_hosts(room: pl.DataFrame) -> BusyHosts:
    sides = np.unique(room["side"].to_numpy())
    table = np.ones((len(sides), len(Kind)), np.float32)
    for side, family, factor in room.iter_rows():
        table[sides.searchsorted(np.uint64(side)), family == _FAMILIES] = factor
    return BusyHosts(sides, table)


def _merge(tables: list[pl.DataFrame]) -> pl.DataFrame:
    subjects = pl.concat(tables, how="diagonal").group_by("incident", "day", "host", "side", "family", "level", "key")
    merged = subjects.agg(
        pl.col("first", "part").min(), pl.col("last", "score", "doubt").max(), pl.col("parts").bitwise_or()
    )
    return merged.top_k(_MAX_ROWS, by=["score", "key", "incident", "day"])


def _subjects(named: Named, steps: Table, parts: Parts) -> pl.DataFrame:
    """Return what each finding is about, and in which parts."""
    calls, facts = named.findings.calls, named.findings.facts
    is_flooded = (named.types == Type.Flood) & (calls["direction"] == Direction.INBOUND)
    cases = [named.is_spread, is_flooded]
    # Every call of an unfamiliar relation is part of it. Earlier calls of a familiar one are not.
    is_whole = (facts["own_hours"] == 0) & ~named.is_spread & ~is_flooded
    return pl.DataFrame(
        {
            "incident": steps["incident"],
            "day": (calls["clock"] - steps["began"]) // DAY,  # it would remind on each
            "host": witnesses(calls, facts),
            "side": calls["side"],
            "family": _FAMILIES[named.findings.kinds],
            "part": parts.of(calls["clock"]),
            "level": pl.Series(np.select(cases, ["side", "route"], "relation").tolist(), dtype=pl.String),
            "key": np.select(cases, [calls["side"], calls["route"]], calls["relation"]),
            "first": np.where(is_whole, 0, parts.of(calls["start"])),
            "last": np.where(is_whole, PARTS, parts.of(calls["clock"])),
            "parts": PARTS_OF[named.types] & facts["fed"],
            "score": steps["score"],
            "doubt": steps["score"] / np.where(facts["is_new_host"], SUSPICIOUS_ON_NEW_HOST, SUSPICIOUS),
        }
    )
