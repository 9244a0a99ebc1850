"""Counts over minutes that span many relations: a host's probes, and the calls that a local service gets."""

from zeekml.compiled import inline
from zeekml.summaries.clock import elapse, fading
from zeekml.summaries.measures import LATELY, PROBING_SPAN
from zeekml.tables import Key, Record, Table, claim, new_table
from zeekml.units import MINUTE


def new_counts(slots: int, *names: str) -> Table:
    return new_table(slots, [("latest", "f8"), *((name, "f4") for name in names)])


@inline
def is_first_try(tried: Table, key: Key, seed: Key, interim: bool, clock: float, span: float) -> bool:
    """Return whether the key was not tried in the last `span` seconds, and note that it now is."""
    entry = tried[claim(tried, key, seed, interim)]
    first: bool = entry["worth"] == 0 or abs(clock - entry["worth"]) > span
    entry["worth"] = clock + 1
    return first


@inline
def count_probe(prober: Record, call: Record, new_host: bool, new_port: bool, new_service: bool) -> None:
    elapsed = elapse(prober, call["start"], call["clock"])
    old, new = fading(elapsed, PROBING_SPAN)
    prober["probed_hosts"] = old * prober["probed_hosts"] + new * new_host
    prober["probed_ports"] = old * prober["probed_ports"] + new * new_port
    old, new = fading(elapsed, LATELY)
    prober["new_services"] = old * prober["new_services"] + new * new_service


@inline
def count_inbound(route: Record, call: Record, weight: float, observed: Record) -> None:
    old, new = fading(elapse(route, call["start"], call["clock"]), MINUTE)
    route["flows"] = observed["route_flows"] = old * route["flows"] + new * weight
    route["failures"] = observed["route_failures"] = old * route["failures"] + new * weight * call["is_failed"]
