"""What a log holds, from one reading in bounded memory."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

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

    @property
    def has_rows(self) -> bool:
        return bool(self._parts)

    def table(self) -> pl.DataFrame:
        keys = pl.exclude("flows")
        table = pl.concat(self._parts).group_by(keys).sum()
        while len(table := table.filter(pl.struct(keys).hash() % self.scale == 0)) > self._limit:
            self.scale *= 2
        return table


def survey_log(log: Iterable[Flows], locality: Locality) -> Survey:
    count, size, first, last, strays = 0, 0, math.inf, -math.inf, 0
    minutes, services, hosts, pairs = _Counts(5_000_000), _Counts(1_000_000), _Counts(250_000), _Counts(20_000)
    with_name, leases = 0, _Counts(100_000)
    for flows in log:
        if has_names(flows):
            with_name += int(np.count_nonzero(flows["named"]["evidence"] >= Evidence.RESOLVED))
            leased = flows.compress(flows["named"]["orig_machine"] > 0)
            leases.add(
                machine=leased["named"]["orig_machine"], high=leased["orig_h"]["high"], low=leased["orig_h"]["low"]
            )
        count += len(flows)
        size += int(flows["orig_bytes"].sum()) + int(flows["resp_bytes"].sum())
        first, last = min(first, flows["ts"].min()), max(last, flows["ts"].max())
        minutes.add(minute=(flows["ts"] + flows["duration"]) // MINUTE)
        named = flows["service"] != b""
        ports = np.where(
            named, 0, (flows["proto"] != Proto.ICMP) * flows["resp_p"].astype(np.int64) << 8 | flows["proto"]
        )
        services.add(name=pl.Series(flows["service"].tolist(), dtype=pl.Binary), port=ports)
        # A host counts once it speaks, or a sweep of empty addresses would fill the network.
        for end, speaks in (("orig", True), ("resp", flows["resp_bytes"] > 0)):
            local = locality.is_local(flows, end) & speaks
            hosts.add(high=flows[f"{end}_h"]["high"][local], low=flows[f"{end}_h"]["low"][local])
        stray = locality.has_no_local_end(flows)
        strays += int(stray.sum())
        pairs.add(
            **{f"{end}{half}": flows[end][half][stray] for end in ("orig_h", "resp_h") for half in ("high", "low")}
        )

    local_hosts, stray_share, inferred = len(hosts.table()) * hosts.scale, strays / count, False
    if stray_share >= _STRAY_SHARE_TO_INFER and not locality.exclusive:
        between = {(to_ip(*row[:2]), to_ip(*row[2:4])): row[4] for row in pairs.table().iter_rows()}
        networks, unexplained = infer_networks(between)
        locality, inferred = replace(locality, networks=tuple(networks)), bool(networks)
        local_hosts += len({host for host, _ in between if any(host in network for network in networks)})
        stray_share *= unexplained

    if leases.has_rows:
        locality = replace(locality, uses_names=with_name > 0, machines=_usual_addresses(leases.table()))
    active = [MINUTE * minute for minute in minutes.table()["minute"].sort()]
    gaps = [(start + MINUTE, end) for start, end in pairwise(active) if end - start > _GAP + MINUTE]
    seconds = active[-1] + MINUTE - active[0] - sum(end - start for start, end in gaps)
    commonest = services.table().sort("flows", "name", "port", descending=[True, False, False]).head(_TOP_SERVICES)
    names = {name.decode() or port_name(*divmod(port, 256)): flows for name, port, flows in commonest.iter_rows()}
    return Survey(
        count,
        size,
        float(first),
        float(last),
        active[0],
        seconds,
        gaps,
        local_hosts,
        names,
        locality,
        inferred,
        stray_share,
        with_name / count,
    )


def _usual_addresses(leases: pl.DataFrame) -> tuple[tuple[int, tuple[int, int]], ...]:
    """Each machine gets the address that it used most, unless another used that more."""
    machines, taken = dict[int, tuple[int, int]](), set[tuple[int, int]]()
    for machine, high, low, _ in leases.sort(-pl.col("flows"), "machine", "high", "low").rows():
        if machine not in machines and (high, low) not in taken:
            taken.add(machines.setdefault(machine, (high, low)))
    return tuple(sorted(({machine: own_address(machine) for machine in leases["machine"]} | machines).items()))
