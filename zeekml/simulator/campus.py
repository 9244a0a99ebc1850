"""A simulated campus: the office, with hosts that speak for many others and the harmless oddities of a big network."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl

from zeekml.simulator.office import BUSY_HOURS, MONDAY, RESOLVER, Office
from zeekml.simulator.traffic import connections, public_addresses
from zeekml.units import HOUR, MINUTE

PROXY, GATEWAY, MAIL_RELAY = "10.0.0.5", "10.0.0.6", "10.0.0.7"
_LAPTOP_SHARE = 0.3
_MAIL_SERVER = "198.51.100.25"  # the one that every workstation polls
_OUTAGE_HOUR = 38  # of each week


class Campus(Office):
    def __init__(self, hosts: int, seed: int) -> None:
        super().__init__(hosts, seed)
        random = np.random.default_rng([seed, 2])
        self._long_tail = public_addresses(random, 200_000, networks=4000)
        self._exchangers = public_addresses(random, 20_000, networks=1500)
        self._conference = public_addresses(random, 400, networks=6)
        self._updates = public_addresses(random, 12, networks=3)

    def hours(self, hours: Iterable[int]) -> Iterator[pl.DataFrame]:
        for hour in hours:
            random, start = np.random.default_rng([self.seed, hour, 2]), MONDAY + hour * HOUR
            busy = 1.0 if hour % 24 in BUSY_HOURS else 0.08
            own = self._oddities(random, start, busy, waking=hour % 24 == BUSY_HOURS[0])
            flows = pl.concat([*super().hours([hour]), *self._roles(random, start, busy), *own])
            if hour % (7 * 24) == _OUTAGE_HOUR:
                down = pl.col("id.resp_h") == _MAIL_SERVER
                polls = flows.filter(down)
                ts = (polls["ts"].to_numpy()[:, None] + 30 * np.arange(20)).ravel()
                retries = connections(random, ts, np.repeat(polls["id.orig_h"], 20), _MAIL_SERVER, 993, state="REJ")
                flows = pl.concat([flows.filter(~down), retries])
            yield flows.with_columns(pl.col("id.orig_h").replace(self._leases(hour // 24)))

    def _leases(self, day: int) -> dict[str, str]:
        """Each day, laptops get addresses from a pool that is larger than their number."""
        count = int(_LAPTOP_SHARE * len(self.workstations))
        places = np.random.default_rng([self.seed, day, 3]).permutation(count * 3 // 2)[:count]
        return dict(zip(self.workstations[::-1], (f"10.1.{n // 200}.{10 + n % 200}" for n in places), strict=False))

    def _roles(self, random: np.random.Generator, start: float, busy: float) -> Iterator[pl.DataFrame]:
        flows, people = partial(connections, random), len(self.workstations)

        def varied(median: float, spread: float) -> np.ndarray:
            return median * random.lognormal(0, spread, len(ts))

        for host in (PROXY, GATEWAY):
            # The people behind it visit sites that nobody else does, and leave some pages open to refresh.
            ts = start + HOUR * random.random(random.poisson(2 * people * busy))
            sites = self._long_tail[random.zipf(1.15, len(ts)) % len(self._long_tail)]
            calls = np.where(
                random.random(len(ts)) < 0.01, random.integers(5, 60, len(ts)), random.geometric(0.45, len(ts))
            )
            gaps = np.repeat(np.where(calls > 10, random.uniform(10, 60, len(ts)), 0.3), calls)
            ts = np.repeat(ts, calls) + gaps * (np.arange(calls.sum()) - np.repeat(np.cumsum(calls) - calls, calls))
            web = partial(flows, port=443, service="ssl", duration=varied(4, 1.5))
            yield web(ts, host, np.repeat(sites, calls), sent=varied(1500, 1), received=varied(20_000, 1.8))
        for host, port, proto, service, rate in ((MAIL_RELAY, 25, "tcp", "smtp", 0.5), (RESOLVER, 53, "udp", "dns", 3)):
            ts = start + HOUR * random.random(random.poisson(rate * people * busy))
            peers = self._exchangers[random.zipf(1.2, len(ts)) % len(self._exchangers)]
            size, answered = varied(30_000, 1.5) if port == 25 else varied(50, 0.2), random.random(len(ts)) > 0.05
            calls_to = partial(flows, orig_h=host, port=port, proto=proto)
            yield calls_to(ts, resp_h=peers, service=service, duration=varied(0.5, 1), sent=size, received=400).filter(
                answered
            )
            yield calls_to(ts, resp_h=peers, state="S0").filter(~answered)

    def _oddities(self, random: np.random.Generator, start: float, busy: float, waking: bool) -> Iterator[pl.DataFrame]:
        flows = partial(connections, random)

        def events(per_host: float) -> tuple[np.ndarray, np.ndarray]:
            count = random.poisson(per_host * len(self.workstations))
            return start + HOUR * random.random(count), random.choice(self.workstations, count)

        ts, hosts = events(0.04 * busy)  # video calls
        length = random.uniform(10, 90, len(ts)) * MINUTE
        media = partial(flows, port=3478, proto="udp", duration=length, received=150_000 * length)
        yield media(
            ts, hosts, random.choice(self._conference, len(ts)), sent=random.uniform(2e4, 2e5, len(ts)) * length
        )
        ts, hosts = events(0.25)  # update checks, of which a few find something
        size = np.where(random.random(len(ts)) < 0.03, 3e8, 3000)
        update = partial(flows, port=80, service="http", duration=0.2 + size / 5e6, sent=400, received=size)
        yield update(ts, hosts, random.choice(self._updates, len(ts)))
        ts, hosts = events(0.3 if waking else 0.005)  # a laptop wakes, and all its programs reconnect
        ts, hosts = np.repeat(ts, 60) + random.exponential(3, 60 * len(ts)), np.repeat(hosts, 60)
        yield flows(ts, hosts, RESOLVER, 53, proto="udp", service="dns", duration=0.01, sent=40, received=120)
        sites, early = random.choice(self._sites, len(ts), p=self._popularity), random.random(len(ts)) < 0.3
        yield flows(ts, hosts, sites, 443, state="S0").filter(early)
        yield flows(ts, hosts, sites, 443, service="ssl", duration=2, sent=1500, received=6000).filter(~early)
