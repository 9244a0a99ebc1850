"""Everything that is counted. Models and baselines list these by name, so a changed definition needs a new name."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from zeekml.units import DAY, HOUR, MINUTE, format_count, format_duration, format_size


class Kind(IntEnum):
    """What too much of a measure suggests."""

    CONTEXT = 0  # nothing by itself
    PROBING = 1
    RATE = 2
    RHYTHM = 3
    SENDING = 4
    FETCHING = 5
    STAYING = 6
    ACCESS = 7
    VARIETY = 8


@dataclass(frozen=True)
class Measure:
    name: str
    label: str
    kind: Kind
    unit: float  # an amount too small to matter, so that 5 against a usual 1 is not five times over
    span: float = 0.0  # seconds in which a running total fades by a factor of e
    show: Callable[[float], str] = format_count
    is_spread: bool = False  # it adds up what a host did with many peers


LATELY = 12 * HOUR
PROBING_SPAN = 10 * MINUTE
INTERVAL, STEPS = 2 * HOUR, 8  # a host's summary is this many intervals

# A relation's running totals. "Sent" and "received" are from the local host's side.
TOTALS = (
    Measure("burst", "calls in 10 s", Kind.RATE, 5, 10),
    Measure("flows_minute", "calls in a minute", Kind.RATE, 5, MINUTE),
    Measure("flows_hour", "calls in an hour", Kind.RATE, 10, HOUR),
    Measure("sent_hour", "sent in an hour", Kind.SENDING, 20_000, HOUR, format_size),
    Measure("busy_seconds", "one connection's busy time", Kind.STAYING, 60, 1, format_duration),
    Measure("rush", "calls in 2 minutes", Kind.RATE, 10, 2 * MINUTE),
    Measure("calls", "calls", Kind.RATE, 10, LATELY),
    Measure("failures", "failed calls", Kind.RATE, 10, LATELY),
    Measure("visits", "separate calls", Kind.RHYTHM, 3, LATELY),
    Measure("beats", "calls at a steady pace", Kind.RHYTHM, 2, LATELY),
    Measure("repeats", "calls of one size", Kind.RHYTHM, 3, LATELY),
    Measure("returns", "returns after 5 minutes or more", Kind.RHYTHM, 2, LATELY),
    Measure("steady_hours", "hours with a call like the last", Kind.RHYTHM, 1, 7 * DAY),
    Measure("seconds", "time connected", Kind.STAYING, 60, LATELY, format_duration),
    Measure("busy", "time spent exchanging small packets", Kind.STAYING, 30, LATELY, format_duration),
    Measure("packets", "small packets sent", Kind.STAYING, 100, LATELY),
    Measure("sent", "sent", Kind.SENDING, 150_000, LATELY, format_size),
    Measure("received", "received", Kind.FETCHING, 200_000, LATELY, format_size),
    # Lookups under one domain. Only names that the host had not asked for lately count.
    Measure("names", "different names asked for", Kind.VARIETY, 8, LATELY),
    Measure("name_bytes", "that those names could carry", Kind.VARIETY, 150, LATELY, format_size),
    Measure("odd_records", "lookups of text and other roomy records", Kind.VARIETY, 4, LATELY),
)

RELATION_MEASURES = (
    *TOTALS,
    # Totals of the host, which are given only on its flows that probe.
    Measure("probed_hosts", "hosts probed", Kind.PROBING, 2, is_spread=True),
    Measure("probed_ports", "ports probed", Kind.PROBING, 2, is_spread=True),
    Measure("new_services", "new ports", Kind.PROBING, 2, is_spread=True),
    # Totals of the local service, which are given only on inbound flows.
    Measure("route_flows", "calls from anyone in a minute", Kind.RATE, 50),
    Measure("route_failures", "failed calls from anyone in a minute", Kind.RATE, 50),
    # A session on a port for remote administration, where training saw none.
    Measure("first_access", "first remote access by this caller", Kind.ACCESS, 1),
    Measure("first_access_by_anyone", "first remote access on this port", Kind.ACCESS, 1),
)

# What a host did in one interval. "New" peers are those that it did not call in training.
HOST_MEASURES = (
    Measure("inside_probes", "probes inside the site", Kind.PROBING, 2, is_spread=True),
    Measure("outside_probes", "probes of outside addresses", Kind.PROBING, 4, is_spread=True),
    Measure("inside_peers", "new local services called", Kind.PROBING, 2, is_spread=True),
    Measure("ports", "new outside ports called", Kind.PROBING, 2, is_spread=True),
    Measure("lookalikes", "calls of one size to different new peers", Kind.RHYTHM, 1, is_spread=True),
    Measure("uploads", "sent to new peers, up to 2 MB each", Kind.SENDING, 1e6, show=format_size, is_spread=True),
    Measure(
        "fetches", "fetched from new peers, up to 20 MB each", Kind.FETCHING, 1e7, show=format_size, is_spread=True
    ),
    Measure("revisits", "lone returns to new peers", Kind.RHYTHM, 3, is_spread=True),
    Measure("outside_peers", "new outside peers", Kind.VARIETY, 20, is_spread=True),
    Measure("server_peers", "new outside peers of a server", Kind.VARIETY, 1, is_spread=True),
    Measure("lookups", "DNS lookups that no call followed", Kind.VARIETY, 30),
    Measure("calls_made", "calls made", Kind.CONTEXT, 30),
    Measure("calls_served", "calls from outside", Kind.CONTEXT, 30),
    Measure("dead_domains", "domains asked for that do not exist", Kind.VARIETY, 2, is_spread=True),
)
# These are counted only where the other logs are read.
BY_NAME = ("names", "name_bytes", "odd_records", "dead_domains")

MEASURES = RELATION_MEASURES + HOST_MEASURES
PLACES = {measure.name: place for place, measure in enumerate(MEASURES)}

# Records that can also be viewed as rows of numbers.
RELATION_VALUES = np.dtype([(measure.name, "f4") for measure in RELATION_MEASURES])
HOST_VALUES = np.dtype([(measure.name, "f4") for measure in HOST_MEASURES])


def host_bits(*names: str) -> int:
    """Return a mask with a bit for each of these host measures."""
    return sum(1 << (PLACES[name] - len(RELATION_MEASURES)) for name in names)
