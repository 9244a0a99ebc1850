"""`python -m benchmarks.live EXPERIMENT` times the Zeek scripts and the daemon, on Linux with zeek on PATH."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPConnection
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import polars as pl

from benchmarks.logs import LATER_HOUR, TRAINING_HOUR, first_flows
from benchmarks.machine import CORES, available_transports
from zeekml.daemon.protocol import HEADER
from zeekml.simulator.capture import write_capture
from zeekml.simulator.conn_log import conn_rows, write_conn_log

_HOSTS, _CAPTURED, _ALERTS = 2000, 200_000, 300
_PORTS = {"broker": 27740, "websocket": 27741, "metrics": 27742}  # not those of a sensor on this machine
_TRANSPORTS = ("websocket", "broker")
_ZEEKML = [sys.executable, "-m", "zeekml"]
_CORES = list(map(str, CORES))


@contextmanager
def _running(*command: str | Path, work: Path, core: str) -> Iterator[subprocess.Popen[bytes]]:
    with (
        (work / "stderr").open("ab") as errors,
        subprocess.Popen(["taskset", "-c", core, *command], cwd=work, stderr=errors) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def _daemon(work: Path, transport: str) -> Iterator[subprocess.Popen[bytes]]:
    ports = [f"--{name}-port={port}" for name, port in _PORTS.items()]
    if transport == "broker":  # its port opens only with TLS
        key = ["-newkey", "rsa:2048", "-nodes", "-keyout", "tls.key", "-out", "tls.pem", "-subj", "/CN=zeekml"]
        subprocess.run(["openssl", "req", "-x509", *key], cwd=work, check=True, capture_output=True)
        ports += ["--tls-ca=tls.pem", "--tls-cert=tls.pem", "--tls-key=tls.key"]
    with TemporaryDirectory() as state:
        options = ["--model=model", f"--state={state}", f"--transport={transport}", "--notices-per-day=1000", *ports]
        with _running(*_ZEEKML, "run", *options, work=work, core=_CORES[0]) as process:
            while _metric("zeekml_healthy") < 0:
                _check(process, work)
                time.sleep(0.2)
            yield process


def _check(process: subprocess.Popen[bytes], work: Path) -> None:
    if process.poll() is not None:
        raise click.ClickException((work / "stderr").read_text()[-2000:])


def _zeek(transport: str, *arguments: str | Path) -> list[str | Path]:
    ports = [f"ZeekML::{name}_port={_PORTS[name]}/tcp" for name in _TRANSPORTS]
    tls = ["Broker::ssl_cafile=tls.pem", "Broker::ssl_certificate=tls.pem", "Broker::ssl_keyfile=tls.key"]
    return ["zeek", "-b", "-C", str(files("zeekml_scripts")), *arguments, *ports, *tls * (transport == "broker")]


def _metric(name: str) -> float:
    with suppress(OSError):
        connection = HTTPConnection("127.0.0.1", _PORTS["metrics"])
        connection.request("GET", "/metrics")
        return float(re.findall(rf"^{name} (\S+)", connection.getresponse().read().decode(), re.MULTILINE)[0])
    return -1


def _cpu_seconds(work: Path, *command: str | Path) -> float:
    with _running(*command, work=work, core=_CORES[-1]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException((work / "stderr").read_text()[-2000:])
    return usage.ru_utime + usage.ru_stime


def _side_by_side(work: Path, *commands: list[str | Path]) -> list[float]:
    """Return each one's CPU time. They share a core, so that a slow spell of the machine falls on all alike."""

    def run(place: int) -> float:
        (folder := work / str(place)).mkdir(exist_ok=True)
        return _cpu_seconds(folder, *commands[place])

    with ThreadPoolExecutor(len(commands)) as threads:
        return list(threads.map(run, range(len(commands))))


def site(work: Path, capture: Path | None) -> Iterator[str]:
    """Zeek's CPU time with `local`, with and without the scripts, on this capture or a simulated one."""
    if not capture:
        write_capture(capture := work / "x.pcap", pl.concat(first_flows(_CAPTURED // 4, _HOSTS, LATER_HOUR)))
    plain: list[str | Path] = ["zeek", "-C", "local"]
    loaded = [part for part in _zeek("websocket", "local") if part != "-b"]
    with _daemon(work, "websocket"):
        starting = _side_by_side(work, [*plain, "-a"], [*loaded, "-a"])
        reading = _side_by_side(work, *([*each, "-r", capture.absolute()] for each in (plain, loaded)))
    with (work / "0" / "conn.log").open("rb") as log:
        flows = sum(not line.startswith(b"#") for line in log)
    alone, with_scripts = np.subtract(reading, starting)
    added = with_scripts - alone
    yield f"Zeek alone logs {flows / alone:,.0f} flows/s"
    yield f"the scripts add {added / flows * 1e6:.0f} µs a flow, or {added / alone:.1%}"


def scripts(work: Path) -> Iterator[str]:
    """Zeek's CPU time on a capture, with and without the scripts: the least of three runs each."""
    flows = write_capture(work / "x.pcap", pl.concat(first_flows(_CAPTURED, _HOSTS, LATER_HOUR)))

    bare = ["zeek", "-b", "-C", "base/protocols/conn", "base/frameworks/notice"]

    for transport in available_transports():
        with _daemon(work, transport):
            runs = [
                (_cpu_seconds(work, *bare, "-r", "x.pcap"), _cpu_seconds(work, *_zeek(transport, "-r", "x.pcap")))
                for _ in range(3)
            ]
        alone, loaded = np.min(runs, 0) / flows * 1e6
        yield f"{transport}: Zeek alone {alone:.1f} µs a flow; the scripts add {loaded - alone:.1f}"


def _write_rows(path: Path, count: int, shape: str = "office") -> None:
    columns = HEADER.split("\t", 2)[2].split()[:-1]
    rows = pl.concat(conn_rows(first_flows(count, _HOSTS, LATER_HOUR, shape))).select(*columns, interim=False)
    rows = rows.with_columns(pl.col(pl.Boolean).replace_strict({True: "T", False: "F"}))
    rows.write_csv(path, include_header=False, separator="\t", null_value="-", float_precision=6)


def _sustain(work: Path, transport: str, count: int, *arguments: str) -> Iterator[tuple[float, ...]]:
    """Yield flows scored, seconds, and the daemon's megabytes and CPU seconds, until `count` flows."""
    feed = Path(__file__).with_name("feed.zeek")
    with _daemon(work, transport), _running(*_zeek(transport, feed, *arguments), work=work, core=_CORES[-1]) as zeek:
        while (scored := _metric("zeekml_flows_total")) < count:
            _check(zeek, work)
            if scored:
                yield (
                    scored,
                    time.monotonic(),
                    _metric("process_resident_memory_bytes") / 2**20,
                    _metric("process_cpu_seconds_total"),
                )
            time.sleep(0.2)


def memory(work: Path) -> Iterator[str]:
    samples = np.array(list(_sustain(work, "websocket", 20_000_000, "ZeekML::strangers=T")))
    for millions in (1, 5, 10, 20):
        peak = samples[samples[:, 0] <= millions * 1e6, 2].max()
        yield f"by {millions} million flows from ever-new addresses: {peak:.0f} MB"
    yield f"at {np.ptp(samples[:, 0]) / np.ptp(samples[:, 1]):,.0f} flows/s"


def latency(work: Path) -> Iterator[str]:
    """From an upload's row being written to its notice being readable in notice.log, beside 20,000 flows a second."""
    _write_rows(work / "rows.tsv", 1_500_000)
    log, feed = work / "notice.log", Path(__file__).with_name("feed.zeek")
    for transport in available_transports():
        log.unlink(missing_ok=True)
        delays: dict[str, float] = {}
        arguments = _zeek(
            transport, feed, "ZeekML::batches_per_tick=1", "ZeekML::tick_interval=50msec", "ZeekML::uploads=T"
        )
        with _daemon(work, transport), _running(*arguments, work=work, core=_CORES[-1]) as zeek:
            while len(delays) < _ALERTS:
                _check(zeek, work)
                time.sleep(0.01)
                for written in re.findall(r"\tAt([\d.]+)\t", log.read_text()) if log.exists() else ():
                    delays.setdefault(written, time.time() - float(written))
        median, worst = np.quantile(list(delays.values()), [0.5, 0.99])
        yield f"{transport}: median {median:.2f} s, 99th percentile {worst:.2f} s, over {len(delays)} notices"


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("work", type=click.Path(path_type=Path))
@click.argument("transport")
@click.argument("shape")
@click.argument("flows", type=int)
def rate(work: Path, transport: str, shape: str, flows: int) -> None:
    """For benchmarks.speed. Zeek queues ready-made batches, since it cannot read packets as fast as they are scored."""
    _write_rows(work / "rows.tsv", flows, shape)
    samples = np.array(list(_sustain(work, transport, flows - 1000)))
    scored, seconds, _, cpu = samples[-1] - samples[0]
    scaled = {"seconds": seconds * flows / scored, "cpu": cpu * flows / scored}
    click.echo(json.dumps(scaled | {"megabytes": samples[:, 2].max(), "note": ""}))


def _run_alone(experiment: Callable[[Path], Iterator[str]]) -> None:
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        write_conn_log(work / "train.log", first_flows(300_000, _HOSTS, TRAINING_HOUR))
        subprocess.run([*_ZEEKML, "train", "train.log", "--model=model"], cwd=work, check=True, capture_output=True)
        for line in experiment(work):
            click.echo(line)


for each in (scripts, latency, memory):
    main.add_command(click.Command(each.__name__, callback=partial(_run_alone, each), help=each.__doc__))


@main.command("site", help=site.__doc__)
@click.argument("capture", type=click.Path(exists=True, path_type=Path), required=False)
def _site(capture: Path | None) -> None:
    _run_alone(partial(site, capture=capture))


if __name__ == "__main__":
    main()
