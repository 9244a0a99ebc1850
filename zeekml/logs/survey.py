"""What a log holds, from one reading in bounded memory."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.logs.addresses import to_ip
from zeekml.logs.flows import Flows, Proto, port_name
from zeekml.logs.locality import Locality, own_address
from zeekml.logs.named_flows import Evidence, has_names
from zeekml.logs.site import infer_networks
from zeekml.units import HOUR, MINUTE, counted

MIN_FLOWS = 1000
_GAP = HOUR
_STRAY_SHARE_TO_INFER, STRAY_SHARE_TO_ASK = 0.02, 0.2
_TOP_SERVICES = 8
_LIMITS = {"minutes": 5_000_000, "services": 1_000_000, "hosts": 250_000, "pairs": 20_000, "leases": 100_000}


@dataclass(frozen=True)
class Survey:
    flows: int
    bytes: int
    first: float
    last: float
    start: float  # of the first minute in which a flow ended
    seconds: float  # with traffic, so without the gaps
    gaps: list[tuple[float, float]]
    local_hosts: int
    services: dict[str, int]  # the commonest, with their flows
    locality: Locality
    inferred: bool  # whether the locality's networks were worked out from the log
    stray_share: float  # of flows with no local end
    named_share: float  # of flows whose peer has a name that can be trusted

    def edges(self, parts: int) -> NDArray[np.float64]:
        """Return the times that cut the log into parts with equally long traffic."""
        edges: NDArray[np.float64] = self.start + self.seconds / parts * np.arange(1, parts)
        for start, end in self.gaps:
            edges[edges > start] += end - start
        return edges

    @property
    def shortfall(self) -> str | None:
        """Why this is not enough to train on."""
        if self.flows < MIN_FLOWS:
            return (
                f"too little traffic to train on: found {counted(self.flows, 'flow')}, "
                f"and at least {MIN_FLOWS:,} are needed; a full day of logs is better"
            )
        return self.unclear_site

    @property
    def unclear_site(self) -> str | None:
        if self.stray_share >= STRAY_SHARE_TO_ASK:
            return (
                f"cannot tell which hosts are local: {self.stray_share:.0%} of flows have no local end; "
                "list all the site's networks, as in --local-nets 192.0.2.0/24,2001:db8::/48"
            )
        return None


class _Counts:
    """Flows for each distinct row. Past `limit` rows it keeps an even sample of them, and `scale` says how thin."""

    def __init__(self, limit: int) -> None:
        self._limit, self._parts, self.scale = limit, list[pl.DataFrame](), 1

    def add(self, **columns: np.ndarray | pl.Series) -> None:
        self._parts.append(pl.DataFrame(columns).group_by(*columns).agg(flows=pl.len().cast(pl.Int64)))
        if len(self._parts) > 16:
            self._parts = [self.table()]

    def take_in(self, other: _Counts) -> None:
        self._parts, self.scale = self._parts + other._parts, max(self.scale, other.scale)

    @property
    def has_rows(self) -> bool:
        return bool(self._parts)

    def table(self) -> pl.DataFrame:
        keys = pl.exclude("flows")
        table = pl.concat(self._parts).group_by(keys).sum()
        while len(table := table.filter(pl.struct(keys).hash() % self.scale == 0)) > self._limit:
            self.scale *= 2
        return table


class Census(NamedTuple):
    """The counts of one shard."""

    sums: Counter[str]
    first: float
    last: float
    counts: dict[str, _Counts]


def survey_log(log: Iterable[Flows], locality: Locality) -> Survey:
    return conclude_survey([take_census(log, locality)], locality)


def take_census(log: Iterable[Flows], locality: Locality) -> Census:
    sums, first, last = Counter[str](), math.inf, -math.inf
    counts = {name: _Counts(limit) for name, limit in _LIMITS.items()}
    for flows in log:
        if has_names(flows):
            sums["named"] += int(np.count_nonzero(flows["named"]["evidence"] >= Evidence.RESOLVED))
            leased = flows.compress(flows["named"]["orig_machine"] > 0)
            counts["leases"].add(
                machine=leased["named"]["orig_machine"], high=leased["orig_h"]["high"], low=leased["orig_h"]["low"]
            )
        starts, stray = flows["ts"].copy(), locality.has_no_local_end(flows)
        size = int(flows["orig_bytes"].sum()) + int(flows["resp_bytes"].sum())
        sums.update(flows=len(flows), bytes=size, strays=int(stray.sum()))
        first, last = min(first, starts.min()), max(last, starts.max())
        counts["minutes"].add(minute=np.floor((starts + flows["duration"]) / MINUTE))
        # A service's name is counted as two numbers, which is much quicker than as text.
        halves = flows["service"].astype("S16").view(np.uint64).reshape(-1, 2)
        ports = (flows["proto"] != Proto.ICMP) * flows["resp_p"].astype(np.int64) << 8 | flows["proto"]
        counts["services"].add(start=halves[:, 0], end=halves[:, 1], port=ports * (halves[:, 0] == 0))
        # A host counts once it speaks, or a sweep of empty addresses would fill the network.
        for end, speaks in (("orig", True), ("resp", flows["resp_bytes"] > 0)):
            local = locality.is_local(flows, end) & speaks
            counts["hosts"].add(high=flows[f"{end}_h"]["high"][local], low=flows[f"{end}_h"]["low"][local])
        counts["pairs"].add(
            **{f"{end}{half}": flows[end][half][stray] for end in ("orig_h", "resp_h") for half in ("high", "low")}
        )
    return Census(sums, float(first), float(last), counts)


def conclude_survey(shards: Sequence[Census], locality: Locality) -> Survey:
    """Machines that the `locality` already has keep their addresses."""
    sums, counts = Counter[str](), {name: _Counts(limit) for name, limit in _LIMITS.items()}
    for census in shards:
        sums.update(census.sums)
        for name, each in counts.items():
            each.take_in(census.counts[name])
    local_hosts, stray_share = len(counts["hosts"].table()) * counts["hosts"].scale, sums["strays"] / sums["flows"]
    inferred = False
    if stray_share >= _STRAY_SHARE_TO_INFER and not locality.exclusive:
        between = {(to_ip(*row[:2]), to_ip(*row[2:4])): row[4] for row in counts["pairs"].table().iter_rows()}
        networks, unexplained = infer_networks(between)
        locality, inferred = replace(locality, networks=tuple(networks)), bool(networks)
        local_hosts += len({host for host, _ in between if any(host in network for network in networks)})
        stray_share *= unexplained
    if counts["leases"].has_rows:
        machines = _usual_addresses(counts["leases"].table(), dict(locality.machines))
        locality = replace(locality, uses_names=sums["named"] > 0, machines=machines)
    active = [MINUTE * minute for minute in counts["minutes"].table()["minute"].sort()]
    gaps = [(start + MINUTE, end) for start, end in pairwise(active) if end - start > _GAP + MINUTE]
    return Survey(
        sums["flows"],
        sums["bytes"],
        min(census.first for census in shards),
        max(census.last for census in shards),
        active[0],
        active[-1] + MINUTE - active[0] - sum(end - start for start, end in gaps),
        gaps,
        local_hosts,
        _commonest_services(counts["services"].table()),
        locality,
        inferred,
        stray_share,
        sums["named"] / sums["flows"],
    )


def _commonest_services(table: pl.DataFrame) -> dict[str, int]:
    names = np.ascontiguousarray(table.select("start", "end").to_numpy()).view("S16").ravel()
    services = table.select("port", "flows", name=pl.Series(names.tolist(), dtype=pl.Binary))
    commonest = services.sort("flows", "name", "port", descending=[True, False, False]).head(_TOP_SERVICES)
    return {name.decode() or port_name(*divmod(port, 256)): flows for port, flows, name in commonest.iter_rows()}


def _usual_addresses(
    leases: pl.DataFrame, earlier: dict[int, tuple[int, int]]
) -> tuple[tuple[int, tuple[int, int]], ...]:
    """Each machine gets the address that it used most, unless another used that more."""
    machines = {machine: earlier[machine] for machine in leases["machine"] if machine in earlier}
    taken = set(machines.values())
    for machine, high, low, _ in leases.sort(-pl.col("flows"), "machine", "high", "low").rows():
        if machine not in machines and (high, low) not in taken:
            taken.add(machines.setdefault(machine, (high, low)))
    return tuple(sorted(({machine: own_address(machine) for machine in leases["machine"]} | machines).items()))
