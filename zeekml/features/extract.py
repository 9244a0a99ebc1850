"""The one loop that measures flows, for training and for scoring."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from zeekml.features.catalog import COLUMNS, MEASURES
from zeekml.features.clock import MAX_STEP, tick
from zeekml.features.context import LONG, Context, elapse, fading, is_first_try, update_channel, update_host
from zeekml.features.excess import fill_excess, highest_excess, is_past_peak, stride
from zeekml.features.keys import KEYS, fill_keys
from zeekml.features.knowledge import Knowledge, look_up
from zeekml.features.tables import Record, Table, claim, mix
from zeekml.logs.flows import FLOW, Direction, Flows, Proto, State, join
from zeekml.logs.locality import Locality
from zeekml.units import DAY, HOUR, MINUTE

_KEEP_ALIVE = 10.0  # seconds between packets


@dataclass(frozen=True)
class Measured:
    """Flows, with their keys and measures row by row."""

    flows: Flows
    keys: Table
    measures: Table

    def __len__(self) -> int:
        return len(self.flows)

    def __iter__(self) -> Iterator[Table]:
        return iter((self.flows, self.keys, self.measures))

    def take(self, rows: NDArray[np.integer]) -> "Measured":
        return Measured(self.flows.take(rows), self.keys.take(rows), self.measures.take(rows))

    @staticmethod
    def join(parts: list["Measured"]) -> "Measured":
        return Measured(*map(join, zip(*parts, strict=True)))

    @staticmethod
    def blank(rows: int) -> "Measured":
        return Measured(np.zeros(rows, FLOW), np.zeros(rows, KEYS), np.zeros(rows, MEASURES))

    def columns(self, names: tuple[str, ...]) -> NDArray[np.float32]:
        return columns(self.measures, names)


def columns(measures: Table, names: tuple[str, ...]) -> NDArray[np.float32]:
    return measures.view(np.float32).reshape(-1, len(COLUMNS)).take([COLUMNS.index(name) for name in names], axis=1)


class Placed(NamedTuple):
    """Flows with their directions, and the clock after each: all that depends on other hosts' flows."""

    flows: Flows
    directions: NDArray[np.uint8]
    clocks: NDArray[np.float64]

    def take(self, rows: NDArray[np.int64]) -> "Placed":
        return Placed(self.flows.take(rows), self.directions.take(rows), self.clocks.take(rows))

    def shards(self, count: int) -> NDArray[np.uint64]:
        """Return each flow's shard, which is that of its local host."""
        host = np.where(self.directions == Direction.INBOUND, self.flows["resp_h"]["low"], self.flows["orig_h"]["low"])
        return (host * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)


def place(flows: Flows, locality: Locality, clock: Table) -> Placed:
    flows = np.ascontiguousarray(flows)
    return Placed(flows, locality.directions(flows), tick(clock, flows))


def measure(flows: Flows, locality: Locality, knowledge: Knowledge, context: Context) -> Measured:
    return measure_placed(place(flows, locality, context.clock), knowledge, context)


def measure_placed(placed: Placed, knowledge: Knowledge, context: Context) -> Measured:
    """Measure each flow in turn, updating the context. An interim flow reads it and leaves it as it was."""
    keys, measures = np.zeros(len(placed.flows), KEYS), np.zeros(len(placed.flows), MEASURES)
    _measure(*placed, placed.flows["service"].astype("S1") != b"", knowledge, context, keys, measures)
    return Measured(placed.flows, keys, measures)


@njit(cache=True, nogil=True)
def _measure(
    flows: Flows,
    directions: NDArray[np.uint8],
    clocks: NDArray[np.float64],
    recognised: NDArray[np.bool_],
    knowledge: Knowledge,
    context: Context,
    all_keys: Table,
    measures: Table,
) -> None:
    known, entries, buckets = knowledge
    seed, _, hosts, tried, routes, channels, strangers = context
    for row in range(len(flows)):
        flow, keys, out, interim = flows[row], all_keys[row], measures[row], flows[row]["interim"]
        fill_keys(flow, directions[row], keys)
        _describe(flow, directions[row], recognised[row], out)
        clock = keys["clock"] = clocks[row]
        start = flow["ts"] if flow["ts"] <= clock + MAX_STEP else clock
        inbound, failed = bool(out["is_inbound"]), bool(out["is_refused"] or out["is_unanswered"])

        route = entries[look_up(known, buckets, keys["route"])]
        area = entries[look_up(known, buckets, keys["area"])]
        service = entries[look_up(known, buckets, keys["service"])]
        out["is_new_route"] = route["flows"] == 0
        out["is_new_area"] = area["flows"] == 0
        out["is_new_service"] = service["flows"] == 0

        if inbound:
            channel = strangers[claim(strangers, keys["channel"], seed, interim)]
            called = routes[claim(routes, keys["route"], seed, interim)]
            old, new = fading(elapse(called, start, clock), MINUTE)
            called["flows"] = out["route_flows"] = old * called["flows"] + new
            called["failures"] = out["route_failures"] = old * called["failures"] + new * failed
        else:
            channel = channels[claim(channels, keys["channel"], seed, interim)]
        elapsed = elapse(channel, start, clock)
        fresh = channel["flows"] == 0 or elapsed > HOUR
        out["channel_gap"] = min(abs(elapsed), DAY) if channel["flows"] else DAY
        update_channel(channel, start, elapsed, failed, out["sent_bytes"], out["sent_bytes"] + out["received_bytes"])

        # Outsiders scan all day, and multicast is never answered, so neither counts as probing.
        exploring = bool(out["is_new_route"]) and not inbound and not out["is_multicast"]
        # Inside the site, even answered calls to one unfamiliar service after another are a search.
        silent = flow["resp_bytes"] == 0 and flow["orig_bytes"] == 0
        probe = exploring and (failed or silent or bool(out["is_icmp"] or out["is_internal"]))
        new_host = probe and fresh and is_first_try(tried, keys["pair"], seed, interim, clock, HOUR)
        novel = exploring and bool(out["is_new_service"])
        new_port = novel and is_first_try(tried, mix(keys["host"], keys["service"]), seed, interim, clock, LONG)
        host = hosts[claim(hosts, keys["host"], seed, interim)]
        update_host(host, elapse(host, start, clock), failed, new_host, probe and fresh and not new_host, new_port)

        _read_context(host, channel, probe, novel, out)
        keys["may_be_odd"] = is_past_peak(area, out) and not (interim or out["is_failing"])
        own = entries[look_up(known, buckets, keys["host"])]
        out["is_new_host"] = keys["is_new_host"] = own["flows"] == 0
        fill_excess(own, route, area, service, entries[look_up(known, buckets, keys["network"])], out)
        keys["excess"], keys["stride"] = highest_excess(out), stride(out)


@njit(cache=True)
def _describe(flow: Record, direction: int, recognised: bool, out: Record) -> None:
    # Zeek takes payload sizes from sequence numbers, which can dwarf the bytes that were really seen.
    orig_bytes = min(flow["orig_bytes"], flow["orig_ip_bytes"] or flow["orig_bytes"])
    resp_bytes = min(flow["resp_bytes"], flow["resp_ip_bytes"] or flow["resp_bytes"])
    inbound, state = direction == Direction.INBOUND.value, flow["conn_state"]
    out["duration"] = flow["duration"]
    out["sent_bytes"], out["received_bytes"] = (resp_bytes, orig_bytes) if inbound else (orig_bytes, resp_bytes)
    out["sent_packets"] = flow["resp_pkts"] if inbound else flow["orig_pkts"]
    out["received_packets"] = flow["orig_pkts"] if inbound else flow["resp_pkts"]
    # However long an idle connection is held open, its keep-alives do not make it busy.
    out["busy_seconds"] = min(flow["duration"], max(out["sent_packets"] - flow["duration"] / _KEEP_ALIVE, 0))
    out["is_tcp"] = flow["proto"] == Proto.TCP.value
    out["is_udp"] = flow["proto"] == Proto.UDP.value
    out["is_icmp"] = flow["proto"] == Proto.ICMP.value
    out["is_internal"] = direction == Direction.INTERNAL.value
    out["is_inbound"] = inbound
    out["is_multicast"] = direction == Direction.MULTICAST.value
    out["is_refused"] = state == State.REJ.value
    out["is_reset"] = state in (State.RSTO.value, State.RSTR.value, State.RSTRH.value)
    out["is_unanswered"] = state in (State.S0.value, State.RSTOS0.value, State.SH.value)
    out["is_recognised"] = recognised
    out["is_system_port"] = flow["resp_p"] < 1024


@njit(cache=True)
def _read_context(host: Record, channel: Record, probe: bool, novel: bool, out: Record) -> None:
    out["host_flows_minute"], out["host_flows_hour"] = host["flows_minute"], host["flows_hour"]
    out["host_failures_minute"], out["host_failures_hour"] = host["failures_minute"], host["failures_hour"]
    # Only a scan's own flows carry its counts, so that its notice never names an innocent flow.
    out["probed_hosts"], out["probed_ports"] = host["probed_hosts"] * probe, host["probed_ports"] * probe
    out["new_services"] = host["new_services"] * novel
    out["burst"], out["channel_sent_hour"] = channel["burst"], channel["sent_hour"]
    out["channel_flows_minute"], out["channel_flows_hour"] = channel["flows_minute"], channel["flows_hour"]
    out["gap_regularity"], out["size_regularity"] = channel["gap_regularity"], channel["size_regularity"]
    out["visits"], out["beats"] = channel["visits"], channel["beats"]
    out["repeats"], out["spells"] = channel["repeats"], channel["spells"]
    out["channel_flows"], out["channel_age"] = channel["flows"], channel["latest"] - channel["first"]
    out["is_failing"] = channel["failures_hour"] > channel["flows_hour"] / 2
    out["period"] = channel["period"]
