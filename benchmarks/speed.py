"""`python -m benchmarks.speed` times every feature through every interface. It needs Linux and 5 GB of disk."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.machine import CORES, available_transports, describe_machine

_SHAPES = ("office", "server", "flood")
_ONE_CORE = (
    *("zat", "score", "score-names", "score-json", "score-gzip", "score-every-flow", "report", "api-score"),
    *("score-stages", "paper-preset", "reader"),
)
_ALL_CORES = ("score-2-shards", "train-stages", "api-read", "api-train")
_COMMANDS = ("train", "score", "hunt", "inspect", "report", "explain", "evaluate", "--help")
_FEATURES = (*(f"zeekml {name}" for name in _COMMANDS), *_ONE_CORE, *_ALL_CORES, "daemon")
ZEEKML = (sys.executable, "-m", "zeekml")


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu: float
    megabytes: float
    output: str


def run(*command: str | Path, one_core: bool = False) -> Timing:
    """All else is done in children too, because Linux counts a parent's memory in its children's peaks."""
    start, pin = time.perf_counter(), ["taskset", "-c", str(CORES[0])] * one_core
    with subprocess.Popen([*pin, *command], stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise click.ClickException(f"this failed: {' '.join(map(str, command))}")
    return Timing(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output)


def _as_reported(timing: Timing) -> Timing:
    """Take the times that the child itself took, after its start-up."""
    said = json.loads(timing.output.splitlines()[-1])
    return Timing(said["seconds"], said["cpu"], said.get("megabytes", timing.megabytes), said["note"])


@dataclass(frozen=True)
class _Case:
    work: Path
    shape: str  # or the path of real logs
    flows: int
    device: str
    zat: Path | None

    @property
    def is_simulated(self) -> bool:
        return self.shape in _SHAPES

    def log(self, name: str, flows: int, *options: str) -> Path:
        hosts = f"--hosts={min(max(self.flows // 500, 10), 2000)}"
        if (path := self.work / name).exists():
            return path
        if self.is_simulated:
            run(sys.executable, "-m", "benchmarks.logs", path, str(flows), hosts, f"--shape={self.shape}", *options)
        else:  # the folder has the other logs too
            run(sys.executable, "-m", "benchmarks.repeated", self.shape, path.with_suffix(""), str(flows))
            path.hardlink_to(path.with_suffix("") / "conn.log")
        return path

    def in_form(self, feature: str, log: Path) -> Path | None:
        match feature:
            case "score-names":
                return log.with_suffix("") if (log.with_suffix("") / "dns.log").exists() else None
            case "score-json":
                return self.log("later.json", self.flows) if self.is_simulated else None
            case "score-gzip":
                run("gzip", "--keep", "--force", log)
                return log.with_suffix(".log.gz")
        return log

    def measure(self, features: tuple[str, ...]) -> Iterator[tuple[str, Timing]]:
        model, state, device = (
            f"--model={self.work / 'model'}",
            f"--state={self.work / 'state'}",
            f"--device={self.device}",
        )
        # However small the log, its model learns from enough; and a large one's, unless timed, from no more.
        trained = max(self.flows, 10_000) if "zeekml train" in features else min(max(self.flows, 10_000), 1_000_000)
        earlier = self.log("earlier.log", trained, "--first-hour=8") if self.is_simulated else Path(self.shape)
        later = self.log("later.log", self.flows)
        self.log("small.log", 20_000 if self.flows > 1000 else 1000)
        training = run(*ZEEKML, "train", earlier, model, state, device)
        for feature in features:
            if not (log := earlier if "train" in feature else self.in_form(feature, later)):
                continue
            match feature.removeprefix("zeekml ") if " " in feature else "":
                case "train":
                    yield f"{feature} ({trained:,} flows)" if trained != self.flows else feature, training
                case "score":
                    yield feature, run(*ZEEKML, "score", log, model, state, device)
                case "hunt":
                    yield feature, run(*ZEEKML, "hunt", log, state, device)
                case "report":
                    yield (
                        feature,
                        run(*ZEEKML, "report", log, model, state, device, f"--out={self.work / 'report.html'}"),
                    )
                case "inspect" | "--help" as command:
                    yield feature, run(*ZEEKML, command, log)
                case "explain" if uids := re.findall(r"uid (\S+)", run(*ZEEKML, "score", log, model, state).output):
                    yield feature, run(*ZEEKML, "explain", uids[0], state)
                case "evaluate":
                    yield feature, run(*ZEEKML, "evaluate", log, log, "--label=local_resp", "--seeds=1", device)
                case "" if feature == "zat" and self.zat:
                    yield (
                        feature,
                        _as_reported(run(self.zat, Path(__file__).with_name("zat_baseline.py"), log, one_core=True)),
                    )
                case "" if (
                    feature == "daemon" and shutil.which("zeek") and self.flows >= 1_000_000 and self.is_simulated
                ):
                    for transport in available_transports():
                        arguments = str(self.work), transport, self.shape, str(self.flows)
                        yield (
                            f"daemon, {transport}",
                            _as_reported(run(sys.executable, "-m", "benchmarks.live", "rate", *arguments)),
                        )
                case "" if feature not in ("zat", "daemon"):
                    task = sys.executable, "-m", "benchmarks.tasks", feature, log, self.work, self.device
                    yield feature, _as_reported(run(*task, one_core=feature in _ONE_CORE))


def _best(timings: Iterator[tuple[str, Timing]]) -> Iterable[tuple[str, Timing]]:
    best: dict[str, Timing] = {}
    for name, timing in timings:
        best[name] = min(best.get(name, timing), timing, key=lambda each: each.seconds)
    return best.items()


@click.command()
@click.option("--flows", "sizes", multiple=True, default=[1000, 1_000_000, 10_000_000], show_default=True)
@click.option(
    "--shape", "shapes", multiple=True, default=_SHAPES, help=f"{', '.join(_SHAPES)}, or real logs to repeat."
)
@click.option("--only", "features", multiple=True, type=click.Choice(_FEATURES), default=_FEATURES)
@click.option("--zat", type=click.Path(exists=True, path_type=Path), help="A Python that has zat and scikit-learn.")
@click.option("--device", default="cpu")
@click.option("--best-of", default=1, help="Go through the features so many times, and keep the least time of each.")
def main(
    sizes: tuple[int, ...],
    shapes: tuple[str, ...],
    features: tuple[str, ...],
    zat: Path | None,
    device: str,
    best_of: int,
) -> None:
    """Commands include process start and may use every core. The rest leave start-up out.

    `zat` needs --zat, `daemon` needs zeek on PATH and a million flows, and `explain` needs a log with a notice.
    """
    click.echo(f"{describe_machine()}; on one core: {', '.join(_ONE_CORE)}, daemon")
    for flows in sizes:
        for shape in shapes:
            click.echo(f"\n{shape}, {flows:,} flows")
            with TemporaryDirectory() as scratch:
                for name, timing in _best(_Case(Path(scratch), shape, flows, device, zat).measure(features * best_of)):
                    note = "" if name.startswith("zeekml") else timing.output
                    rate = "" if re.search(r"help|explain|\(", name) else f"{flows / timing.seconds:,.0f} flows/s"
                    click.echo(
                        f"{name:<28}{timing.seconds:8.2f} s{rate:>20}"
                        f"{timing.cpu:8.1f} s CPU{timing.megabytes:7.0f} MB  {note}"
                    )


if __name__ == "__main__":
    main()
