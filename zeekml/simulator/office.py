"""A simulated office: workstations, their servers, and the internet's background noise."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.simulator.traffic import connections, public_addresses
from zeekml.units import HOUR

MONDAY = 1_767_571_200.0  # 2026-01-05 00:00 UTC, which is hour 0
RESOLVER, FILE_SERVER, WEB_SERVER = "10.0.0.2", "10.0.0.3", "10.0.0.4"
_SITES = 3000
BUSY_HOURS = range(8, 18)


class Office:
    def __init__(self, hosts: int, seed: int) -> None:
        self.seed = seed
        self.workstations = np.array([f"10.0.{1 + index // 200}.{10 + index % 200}" for index in range(hosts)])
        self._ipv6 = np.array([f"fd00:1::{index + 16:x}" for index in range(hosts)])
        random = np.random.default_rng(seed)
        self._sites = public_addresses(random, _SITES, networks=300)
        self._popularity = 1 / np.arange(1, _SITES + 1) / np.sum(1 / np.arange(1, _SITES + 1))
        self._phases = random.random(hosts)

    def hours(self, hours: Iterable[int]) -> Iterator[pl.DataFrame]:
        """Yield the flows that start in each hour. An hour's flows depend on the seed alone."""
        for hour in hours:
            random, start = np.random.default_rng([self.seed, hour]), MONDAY + hour * HOUR
            busy = 1.0 if hour % 24 in BUSY_HOURS else 0.08
            yield pl.concat(
                [*self._people(random, start, busy), *self._timers(random, start), *self._outsiders(random, start)]
            )

    def _people(self, random: np.random.Generator, start: float, busy: float) -> Iterator[pl.DataFrame]:
        flows = partial(connections, random)

        def events(per_host: float, hosts: NDArray[np.str_]) -> tuple[NDArray[np.float64], NDArray[np.str_]]:
            count = random.poisson(per_host * busy * len(hosts))
            return start + HOUR * random.random(count), random.choice(hosts, count)

        def varied(median: float, spread: float) -> NDArray[np.float64]:
            return median * random.lognormal(0, spread, len(ts))

        ts, hosts = events(25, self.workstations)
        sites = random.choice(self._sites, len(ts), p=self._popularity)
        lookup = partial(flows, port=53, proto="udp", service="dns")
        yield lookup(ts, hosts, RESOLVER, duration=varied(0.01, 1), sent=varied(40, 0.2), received=varied(120, 0.4))
        # A page opens several connections to its site.
        visit = np.repeat(np.arange(len(ts)), random.geometric(0.45, len(ts)))
        ts, hosts, sites = ts[visit] + random.exponential(0.4, len(visit)), hosts[visit], sites[visit]
        web = partial(flows, port=443, service="ssl")
        yield web(ts, hosts, sites, duration=varied(4, 1.5), sent=varied(1500, 1), received=varied(20_000, 1.8))
        ts, hosts = events(4, self._ipv6)
        sites = np.array([f"2001:db8:{site:x}::443" for site in random.zipf(1.6, len(ts)) % 200], np.str_)
        yield web(ts, hosts, sites, duration=varied(4, 1.5), sent=varied(1500, 1), received=varied(20_000, 1.8))
        ts, hosts = events(3, self.workstations)
        files = partial(flows, port=445, service="smb")
        yield files(
            ts, hosts, FILE_SERVER, duration=varied(20, 1), sent=varied(9000, 1.5), received=varied(60_000, 1.5)
        )
        ts, hosts = events(0.5, self.workstations)
        yield flows(ts, hosts, random.choice(self._sites, len(ts)), 443, state="S0", duration=3)
        ts, _ = events(6, self.workstations)
        yield lookup(
            ts, RESOLVER, "198.51.100.53", duration=varied(0.03, 1), sent=varied(50, 0.2), received=varied(150, 0.4)
        )

    def _timers(self, random: np.random.Generator, start: float) -> Iterator[pl.DataFrame]:
        def every(period: float) -> tuple[NDArray[np.float64], NDArray[np.str_]]:
            ticks = start + period * (self._phases[:, None] + np.arange(HOUR // period))
            return ticks.ravel() + random.random(ticks.size), np.repeat(self.workstations, ticks.shape[1])

        flows = partial(connections, random)
        yield flows(
            *every(1200), "198.51.100.123", 123, proto="udp", service="ntp", duration=0.02, sent=48, received=48
        )
        yield flows(*every(600), "198.51.100.25", 993, service="ssl", duration=0.8, sent=900, received=4200)
        yield flows(*every(900), "224.0.0.251", 5353, proto="udp", service="dns", state="S0", sent=80)

    def _outsiders(self, random: np.random.Generator, start: float) -> Iterator[pl.DataFrame]:
        def arrivals(mean: float) -> tuple[NDArray[np.float64], NDArray[np.str_]]:
            count = random.poisson(mean)
            return start + HOUR * random.random(count), public_addresses(random, count)

        flows = partial(connections, random)
        ts, visitors = arrivals(2 * len(self.workstations))
        pages = random.lognormal(10, 1, len(ts))
        yield flows(ts, visitors, WEB_SERVER, 443, service="ssl", duration=pages / 20_000, sent=800, received=pages)
        ts, scanners = arrivals(60)
        yield flows(ts, scanners, WEB_SERVER, random.choice([22, 23, 445, 3389, 8080], len(ts)), state="REJ")
