"""`python -m benchmarks.commands` times the commands on simulated logs. It needs Linux and 3 GB of temporary disk."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

_READ = """
import sys, time
from zeekml.logs.reader import open_log
start = time.perf_counter()
with open_log(sys.argv[1:]) as log:
    flows = sum(map(len, log))
print(f"{flows / (time.perf_counter() - start):,.0f}")
"""


def _simulate(path: Path, flows: int, hosts: int, first_hour: int = 8) -> Path:
    # In a process of its own, because Linux counts a parent's memory in its children's peaks.
    subprocess.run([sys.executable, "-m", "benchmarks.logs", path, str(flows), str(hosts), str(first_hour)], check=True)
    return path


def _time(title: str, flows: int, *arguments: str | Path, numba_cache: Path) -> None:
    start = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(numba_cache)}
    with subprocess.Popen(
        [sys.executable, "-m", "zeekml", *arguments], stdout=subprocess.DEVNULL, env=environment
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise click.ClickException(f"{title} failed")
    seconds = time.perf_counter() - start
    click.echo(
        f"{title:<16}{flows:>12,} flows{seconds:8.1f} s"
        f"{flows / seconds:>12,.0f} flows/s{usage.ru_maxrss / 1024:8.0f} MB"
    )


def _time_reader(log: Path) -> None:
    core = str(min(os.sched_getaffinity(0)))
    rate = subprocess.check_output(["taskset", "-c", core, sys.executable, "-c", _READ, log], text=True).strip()
    click.echo(f"read {log.name} on one core: {rate} flows/s")


@click.command()
@click.option("--flows", "sizes", multiple=True, default=[1_000_000, 10_000_000], show_default=True)
def main(sizes: tuple[int, ...]) -> None:
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        model, cache = ("--model", work / "model"), work / "numba"
        log = _simulate(work / "conn.log", 10_000, hosts=10)
        _time("train, cold", 10_000, "train", log, *model, numba_cache=cache)
        _time("score, cold", 10_000, "score", log, *model, numba_cache=work / "empty")
        for flows, hosts in [(10_000, 10), *((size, 2000) for size in sizes)]:
            _time("train", flows, "train", _simulate(log, flows, hosts), *model, numba_cache=cache)
            # A later week, so that the model has not seen it.
            _time("score", flows, "score", _simulate(log, flows, hosts, first_hour=176), *model, numba_cache=cache)
            _time("inspect", flows, "inspect", log, numba_cache=cache)
        for name in ("conn.log", "conn.json"):
            _time_reader(_simulate(work / name, min(sizes), hosts=2000))


if __name__ == "__main__":
    main()
