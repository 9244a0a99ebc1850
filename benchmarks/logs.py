"""`python -m benchmarks.logs PATH FLOWS HOSTS FIRST_HOUR` writes a simulated log: JSON if PATH ends in .json."""

import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import polars as pl

from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import Office


def first_flows(flows: int, hosts: int, first_hour: int) -> Iterator[pl.DataFrame]:
    for hour in Office(hosts, seed=7).hours(count(first_hour)):
        yield hour.sort("ts").head(flows)
        if (flows := flows - len(hour)) <= 0:
            return


if __name__ == "__main__":
    path = Path(sys.argv[1])
    write_conn_log(path, first_flows(*map(int, sys.argv[2:])), as_json=path.suffix == ".json")
