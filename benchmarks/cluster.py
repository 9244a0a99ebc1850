"""`python -m benchmarks.cluster` times an archive on one core, and on a Dask worker for each core. It needs Linux."""

import shutil
import time
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import StringIO
from os import getpid, sched_setaffinity
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.local_cluster import local_cluster
from benchmarks.logs import LATER_HOUR, SHAPES, TRAINING_HOUR, first_flows
from benchmarks.machine import CORES, describe_machine
from zeekml.commands.main import main as zeekml
from zeekml.simulator.conn_log import write_conn_log

_PORT, _HOSTS, _FLOWS_A_FILE = 27745, 2000, 250_000


def _write_archive(folder: Path, flows: int, hour: int, shape: str) -> Path:
    folder.mkdir()
    parts = (part for period in first_flows(flows, _HOSTS, hour, shape) for part in period.iter_slices(_FLOWS_A_FILE))
    for number, part in enumerate(parts):
        write_conn_log(folder / f"conn.{number}.log", [part])
    return folder


def _timed(*arguments: object) -> tuple[float, str]:
    start = time.perf_counter()
    with redirect_stdout(output := StringIO()), redirect_stderr(StringIO()):
        zeekml(list(map(str, arguments)), standalone_mode=False)
    return time.perf_counter() - start, output.getvalue()


@click.command()
@click.option("--flows", default=5_000_000, show_default=True)
@click.option("--shape", type=click.Choice(SHAPES), default="office")
def main(flows: int, shape: str) -> None:
    """Start-up is left out on both sides."""
    click.echo(describe_machine())
    with TemporaryDirectory() as scratch, local_cluster(work := Path(scratch), _PORT, len(CORES)) as client:
        for core, pid in zip(CORES, client.run(getpid).values(), strict=True):
            _use([core], pid)
        earlier = _write_archive(work / "earlier", flows, TRAINING_HOUR, shape)
        later, small = (
            _write_archive(work / "later", flows, LATER_HOUR, shape),
            _write_archive(work / "small", 20_000, 0, shape),
        )
        state, on_cluster = f"--state={work / 'state'}", f"--cluster={client.scheduler_info()['address']}"
        for options in ([], [on_cluster]):
            _timed("train", small, f"--model={work / 'warm'}", "--force", state, *options)
        for command in (
            ("train", earlier, f"--model={work / 'model'}"),
            ("score", later, f"--model={work / 'model'}", "--afresh"),
            ("hunt", later),
        ):
            on_workers, said = _timed(*command, state, on_cluster)
            if command[0] == "train":  # or only the second training would compare its model with an earlier one
                shutil.rmtree(work / "model")
            _use(CORES[:1])
            alone, expected = _timed(*command, state)
            _use(CORES)
            same = f"; the notices {'are the same' if said == expected else 'differ'}" * (command[0] == "score")
            click.echo(f"{command[0]}: {alone:.1f} s on one core, {on_workers:.1f} s on {len(CORES)} workers{same}")


def _use(cores: list[int], process: int | str = "self") -> None:
    for thread in Path(f"/proc/{process}/task").iterdir():
        with suppress(ProcessLookupError):
            sched_setaffinity(int(thread.name), cores)


if __name__ == "__main__":
    main()
