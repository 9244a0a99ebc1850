"""`python -m benchmarks.logs PATH FLOWS` writes a simulated log: JSON if PATH ends in .json."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import click
import numpy as np
import polars as pl

from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY, WEB_SERVER, Office
from zeekml.simulator.traffic import connections, public_addresses
from zeekml.units import HOUR, MINUTE

SHAPES = ("office", "server", "flood")
TRAINING_HOUR, LATER_HOUR = 8, 176  # a week apart
_SERVERS = [WEB_SERVER, *(f"10.0.0.{host}" for host in range(20, 51))]


def first_flows(flows: int, hosts: int, first_hour: int, shape: str = "office") -> Iterator[pl.DataFrame]:
    """A `server` is four fifths scans by ever-new sources. A `flood` is nine tenths floods, after training."""
    for hour, office in zip(count(first_hour), Office(hosts, seed=7).hours(count(first_hour))):
        random, start = np.random.default_rng(hour), MONDAY + hour * HOUR
        parts = [office]
        if shape == "server":
            ts = start + HOUR * random.random(4 * len(office))
            ports = random.zipf(1.3, len(ts)) % 65536
            parts.append(
                connections(
                    random, ts, public_addresses(random, len(ts)), random.choice(_SERVERS, len(ts)), ports, state="S0"
                )
            )
        if shape == "flood" and hour >= LATER_HOUR:
            inbound, outbound = start + MINUTE + (HOUR - MINUTE) * random.random((2, 9 * len(office) // 2))
            parts.append(
                connections(random, inbound, public_addresses(random, len(inbound)), WEB_SERVER, 443, state="S0")
            )
            bots = random.choice([f"10.0.1.{host}" for host in range(10, 18)], len(outbound))
            parts.append(connections(random, outbound, bots, "203.0.113.9", 80, duration=0.1, sent=300, received=500))
        yield (every := pl.concat(parts)).sort("ts").head(flows)
        if (flows := flows - len(every)) <= 0:
            return


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.argument("flows", type=int)
@click.option("--hosts", default=2000)
@click.option("--first-hour", default=LATER_HOUR)
@click.option("--shape", type=click.Choice(SHAPES), default="office")
def main(path: Path, flows: int, hosts: int, first_hour: int, shape: str) -> None:
    write_conn_log(path, first_flows(flows, hosts, first_hour, shape), as_json=path.suffix == ".json")


if __name__ == "__main__":
    main()
