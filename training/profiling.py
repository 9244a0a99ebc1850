"""Gathering each host's profile."""

import numpy as np
import polars as pl

from zeekml.baseline.profiles import HOST, PEER, SERVICE, Profiles
from zeekml.logs.flows import Direction
from zeekml.logs.locality import Locality
from zeekml.logs.named_flows import Evidence, to_texts
from zeekml.summaries.calls import Calls
from zeekml.summaries.protocols import DNS
from zeekml.units import HOUR

from .hunting.totals import ENDS

MAX_HOSTS = 2**16
_MOST_TABLES = 16
_LISTED = 10  # services, and peers
_AMOUNTS = ("flows", "bytes_sent", "bytes_received")
PROFILED = (
    "relation",
    *ENDS,
    "direction",
    "resp_p",
    "proto",
    "failures",
    "name",
    "evidence",
    *_AMOUNTS,
)  # of a relation's totals


class Profiler:
    def __init__(self, locality: Locality) -> None:
        self._hours, self._locality = list[pl.DataFrame](), locality
        self._names = pl.DataFrame(schema=dict.fromkeys(HOST, pl.UInt64) | {"name": pl.String})

    def add(self, batch: Calls) -> None:
        flows, calls, namings = batch
        if len(leased := np.flatnonzero(namings["orig_name"][:, 0])):
            ends, names = flows["orig_h"][leased], to_texts(namings["orig_name"][leased]).astype(str)
            latest = pl.DataFrame([ends["high"], ends["low"], names], self._names.schema)
            self._names = (
                pl.concat([self._names, latest]).unique(HOST, keep="last", maintain_order=True).tail(MAX_HOSTS)
            )
        columns = {name: flows[name.partition(".")[0]][name.partition(".")[2]] for name in ENDS}
        columns |= {
            "bytes_sent": calls["sent"].astype(np.float64),
            "bytes_received": calls["received"].astype(np.float64),
        }
        columns |= {"direction": self._locality.directions(flows), "is_empty": calls["is_empty"]}
        rows = pl.DataFrame(columns | {"hour": (calls["start"] // HOUR % 24).astype(np.uint8)})
        by_hour = _by_local_end(rows.with_columns(flows=pl.lit(1, pl.Int64)), ~pl.col("is_empty"))
        self._hours.append(by_hour.group_by(*HOST, "hour").agg(pl.col(_AMOUNTS).sum()))
        if len(self._hours) > _MOST_TABLES:
            self._compact()

    def take_in(self, other: Profiler) -> None:
        self._hours, self._names = self._hours + other._hours, pl.concat([self._names, other._names]).tail(MAX_HOSTS)
        self._compact()

    def _compact(self) -> None:
        hours = pl.concat(self._hours).group_by(*HOST, "hour").sum()
        self._hours = [hours.top_k(24 * MAX_HOSTS, by="flows") if len(hours) > 24 * MAX_HOSTS else hours]

    def profiles(self, relations: pl.DataFrame, left_out: list[int]) -> Profiles:
        """`relations` are the totals of each, and `left_out` the keys of those that were not learned."""
        self._compact()
        in_hour = [pl.col("flows").filter(hour=hour).sum().alias(str(hour)) for hour in range(24)]
        hosts = self._hours[0].group_by(HOST).agg(pl.col(_AMOUNTS).sum(), *in_hour)
        hosts = hosts.select(*HOST, *_AMOUNTS, hours=pl.concat_arr(map(str, range(24))))
        is_learned = ~pl.col("relation").is_in(pl.Series(left_out, dtype=pl.UInt64).implode())
        answered = relations.filter(is_learned, pl.col("failures") < pl.col("flows")).rename({"resp_p": "port"})
        # Lookups and calls through a proxy were taken for outbound, and a lookup's name is not its peer's.
        is_relayed, is_query = pl.col("evidence") >= Evidence.PROXIED, pl.col("evidence") == Evidence.QUERIED
        answered = answered.join(
            hosts.select(pl.col(own).alias(end) for own, end in zip(HOST, ENDS[2:], strict=True)).with_columns(
                is_to_local=True
            ),
            ENDS[2:],
            "left",
        ).with_columns(
            direction=pl.when(is_relayed & pl.col("is_to_local")).then(Direction.INTERNAL.value).otherwise("direction"),
            name=pl.when(is_query | (pl.col("port") == DNS)).then(pl.lit("")).otherwise("name"),
        )
        peers = _by_local_end(answered, pl.lit(True)).with_columns(
            name=pl.when(~pl.col("is_served")).then("name").otherwise(pl.lit(""))
        )
        peers = peers.group_by(*HOST, *PEER, *SERVICE, "name").agg(pl.col(_AMOUNTS).sum())
        services = peers.group_by(*HOST, *SERVICE).agg(pl.col("flows").sum(), peers=pl.len())
        named = hosts.join(self._names.unique(HOST, keep="last"), HOST, "left").fill_null("").sort(HOST)
        return Profiles(named, _commonest(services), _commonest(peers))


def _by_local_end(rows: pl.DataFrame, is_answered: pl.Expr) -> pl.DataFrame:
    """Return a row for each local end, so two for traffic inside the site."""
    direction, orig, resp = pl.col("direction"), ENDS[:2], ENDS[2:]
    made = rows.filter(direction != Direction.INBOUND).rename(dict(zip(orig + resp, HOST + PEER, strict=True)))
    served = rows.filter(direction.is_in([Direction.INBOUND, Direction.INTERNAL]), is_answered).with_columns(
        pl.when(direction == Direction.INTERNAL).then(other).otherwise(own).alias(own)
        for own, other in (_AMOUNTS[1:], _AMOUNTS[:0:-1])
    )
    served = served.rename(dict(zip(resp + orig, HOST + PEER, strict=True))).select(made.columns)
    return pl.concat([made.with_columns(is_served=False), served.with_columns(is_served=True)])


def _commonest(rows: pl.DataFrame) -> pl.DataFrame:
    ranked = rows.sort(*HOST, -pl.col("flows"), pl.exclude(*HOST, "flows"))
    return ranked.filter(pl.int_range(pl.len()).over(HOST) < _LISTED)
