"""A real Dask scheduler and its workers, each a process on loopback, for a benchmark or a test."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

_LOOPBACK = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")
_START_SECONDS = 120


@contextmanager
def local_cluster(folder: Path, port: int, workers: int) -> Iterator[Client]:
    """What they print goes to dask.log in the folder."""
    address = f"tcp://127.0.0.1:{port}"
    worker = ["worker", address, "--nthreads=1", "--no-nanny", "--memory-limit=0", f"--local-directory={folder}"]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "dask.log").open("wb"))
        for arguments in (["scheduler", f"--port={port}"], *[worker] * workers):
            command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK]
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder, stderr=log)).kill)
        with Client(address, timeout=_START_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=_START_SECONDS)
            yield client
