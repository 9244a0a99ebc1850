"""Each relation's totals over a whole log, in bounded memory."""

from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.logs.flows import Direction
from zeekml.logs.named_flows import to_texts
from zeekml.logs.survey import Survey
from zeekml.summaries.calls import Calls
from zeekml.summaries.measures import PLACES
from zeekml.summaries.summariser import Summariser, no_baseline
from zeekml.units import HOUR

from ..folding import fold

SLOTS = 64  # the log's time is cut into this many, and a relation has a bit for each
MAX_RELATIONS = 200_000
_SPARED = 3 * HOUR  # how much longer a relation is kept for each slot that it was in, and each megabyte that it moved

ENDS = ("orig_h.high", "orig_h.low", "resp_h.high", "resp_h.low")
_KEYS = ("relation", "host", "side", "pair", "route", "shared", "service", "caller", "direction")
_OF_FIRST_FLOW = (*_KEYS, *ENDS, "orig_p", "resp_p", "proto", "uid", "is_turned", "name", "orig_name", "evidence")
_PEAKS = ("calls", "visits", "beats", "repeats", "seconds", "busy", "sent", "received")
_SUMS = ("flows", "weight", "failures", "empties", "bytes_sent", "bytes_received")
_LEAST = ("request", "answer")  # an implant's smallest call is the one that finds no orders, and is the same each time
_TRAITS = ("is_access", "is_kept_open", "is_lookup", "is_by_domain")

_WAYS = {
    np.add: (*_SUMS, "targets"),
    np.maximum: (*_PEAKS, "ended"),
    np.minimum: ("began", *_LEAST),
    np.bitwise_or: (*_TRAITS, "addresses", "slots", "open_slots"),
}

_AGGREGATES = {
    np.add: pl.Expr.sum,
    np.maximum: pl.Expr.max,
    np.minimum: pl.Expr.min,
    np.bitwise_or: pl.Expr.bitwise_or,
}
# What `merge` does, as expressions for a group_by that has other work to do as well.
MERGED = {name: pl.col(name).first() for name in _OF_FIRST_FLOW} | {
    name: _AGGREGATES[way](pl.col(name)) for way, names in _WAYS.items() for name in names
}

IS_PROBE = (
    (pl.col("empties") == pl.col("flows"))
    & (pl.col("weight") == pl.col("flows"))
    & (pl.col("direction") != Direction.INBOUND)
)


class Tables(NamedTuple):
    relations: pl.DataFrame
    forgotten_probes: pl.DataFrame  # a row for each host's probes of the relations that there was no room for


class Totals:
    def __init__(self, survey: Survey, seed: int) -> None:
        self._summariser, self._nothing, self._edges = Summariser(seed), no_baseline(), survey.edges(SLOTS)
        self._tables, self._forgotten_probes = list[pl.DataFrame](), list[pl.DataFrame]()

    def add(self, batch: Calls) -> None:
        calls = batch.calls
        knocks = (calls["direction"] == Direction.INBOUND) & (calls["is_empty"] | (calls["weight"] < 1))
        batch = batch.take(np.flatnonzero(~knocks & (calls["direction"] != Direction.MULTICAST)))
        summaries = self._summariser.summarise(batch, self._nothing)
        peaks = np.zeros((len(batch.flows), len(_PEAKS)), np.float32)
        peaks[summaries.facts["row"]] = summaries.observed.take([PLACES[name] for name in _PEAKS], axis=1)
        self._tables.append(merge(self._rows(batch).hstack(pl.DataFrame(peaks, _PEAKS, orient="row")), "relation"))
        if sum(map(len, self._tables)) > 1.5 * MAX_RELATIONS:
            self.tables()

    def tables(self) -> Tables:
        tables = _compact(self._tables, self._forgotten_probes)
        self._tables, self._forgotten_probes = [tables.relations], [tables.forgotten_probes]
        return tables

    def _rows(self, batch: Calls) -> pl.DataFrame:
        flows, calls, namings = batch
        ended, no_data = calls["start"] + flows["duration"], np.where(calls["is_empty"], np.inf, 0)
        columns = {
            **{name: calls[name] for name in (*_KEYS, *_TRAITS, "is_turned")},
            **{name: flows[name.partition(".")[0]][name.partition(".")[2]] for name in ENDS},
            **{name: flows[name] for name in ("orig_p", "resp_p", "proto")},
            "uid": pl.Series(flows["uid"].tolist(), dtype=pl.Binary),
            **{name: _texts(namings[name]) for name in ("name", "orig_name")},
            "evidence": namings["evidence"],
            # A bit for each address of a domain, to tell roughly how many it has.
            "addresses": np.uint64(1) << (flows["resp_h"]["low"] % np.uint64(61)),
            "began": calls["start"],
            "ended": ended,
            "slots": self._slots(calls["start"], calls["start"]),  # those in which a call began
            "open_slots": self._slots(calls["start"], ended),
            "flows": np.ones(len(flows), np.int64),
            "targets": np.ones(len(flows), np.int64),
            "weight": calls["weight"].astype(np.float64),
            "failures": calls["is_failed"].astype(np.int64),
            "empties": calls["is_empty"].astype(np.int64),
            "bytes_sent": calls["sent"].astype(np.float64),
            "bytes_received": calls["received"].astype(np.float64),
            "request": calls["sent"] + no_data,
            "answer": calls["received"] + no_data,
        }
        return pl.DataFrame(columns)

    def _slots(self, start: NDArray[np.float64], end: NDArray[np.float64]) -> NDArray[np.uint64]:
        first, last = (self._edges.searchsorted(times, "right").astype(np.uint64) for times in (start, end))
        slots: NDArray[np.uint64] = (~np.uint64(0) << first) & (~np.uint64(0) >> (np.uint64(SLOTS - 1) - last))
        return slots


def merge_totals(shards: list[Tables]) -> Tables:
    return reduce(lambda *two: _compact(*map(list, zip(*two, strict=True))), shards)


def _compact(relations: list[pl.DataFrame], forgotten_probes: list[pl.DataFrame]) -> Tables:
    rows = merge(pl.concat(relations), "relation").with_columns(targets=pl.lit(1, pl.Int64))
    megabytes = (pl.col("sent") + pl.col("received") * (pl.col("direction") == Direction.INTERNAL)) / 1e6
    credit = pl.col("open_slots").bitwise_count_ones() + megabytes + SLOTS * pl.col("is_access")
    is_kept = (pl.col("ended") + _SPARED * credit).rank("ordinal", descending=True) <= MAX_RELATIONS
    probes = pl.concat([*forgotten_probes, rows.filter(~is_kept & IS_PROBE)])
    return Tables(rows.filter(is_kept), merge(probes, "side").select(rows.columns))


def _texts(words: NDArray[np.uint64]) -> pl.Series:
    texts = to_texts(words).tolist() if words[:, 0].any() else []
    return pl.Series(texts, dtype=pl.Binary).cast(pl.String).extend_constant("", len(words) - len(texts))


def merge(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    """Add rows up. The first of each group gives its keys and its flow."""
    return fold(rows.select(*dict.fromkeys(chain(_OF_FIRST_FLOW, *_WAYS.values(), by))), by, _WAYS)
