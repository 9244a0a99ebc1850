"""`python -m benchmarks.hunt` hunts through days of the simulated campus, with three implants there from the start."""

import json
from functools import partial
from multiprocessing import Process
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.speed import ZEEKML, run
from zeekml.simulator.campus import Campus
from zeekml.simulator.conn_log import write_conn_log
from zeekml.simulator.office import MONDAY
from zeekml.simulator.traffic import connections
from zeekml.units import DAY, HOUR, MINUTE

_PERIODS = {"198.18.40.9": MINUTE, "198.19.3.66": 15 * MINUTE, "192.0.2.200": HOUR}  # by controller


def _write(path: Path, hosts: int, days: int, seed: int) -> None:
    campus, random = Campus(hosts, seed), np.random.default_rng(seed)
    web = partial(connections, random, port=443, service="ssl", duration=0.3, sent=640, received=320)
    implants = []
    for host, (peer, period) in zip(
        random.choice(campus.workstations, 3, replace=False), _PERIODS.items(), strict=True
    ):
        count = int(days * DAY / period)
        implants.append(web(MONDAY + period * (np.arange(count) + random.uniform(0, 0.4, count)), str(host), peer))
    write_conn_log(path, campus.hours(range(24 * days)), implants)


@click.command()
@click.option("--hosts", default=2000)
@click.option("--days", default=1)
@click.option("--seed", default=0)
def main(hosts: int, days: int, seed: int) -> None:
    with TemporaryDirectory() as scratch:
        writer = Process(target=_write, args=(log := Path(scratch, "conn.log"), hosts, days, seed))
        writer.start()
        writer.join()
        timing = run(*ZEEKML, "hunt", log, "--json", "--state", scratch)
    leads = json.loads(timing.output)
    for lead in leads[:6]:
        click.echo(f"{lead['score']:.2f} {lead['msg']}")
    places = [place for place, lead in enumerate(leads, 1) if lead["dst"] in _PERIODS]
    click.echo(f"The implants' places: {places}; {timing.seconds:.0f} s, {timing.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
