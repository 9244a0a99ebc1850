"""`zeekml run` and `zeekml scripts`."""

import logging
import os
import signal
import threading
from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from zeekml.commands import options


@click.command()
@options.model
@options.state
@click.option("--follow", type=click.Path(path_type=Path), metavar="LOG", help="Follow this conn.log instead of Zeek.")
@click.option("--shadow", is_flag=True, help="Write notices only to a file, and raise none in Zeek.")
@click.option(
    "--notices",
    type=options.FILE,
    help="Add notices to this file.  [default with --follow or --shadow: notice.log in the state folder]",
)
@click.option("--record", type=options.FILE, help="Add the rows that Zeek sends to this file, for `zeekml score`.")
@options.notices_per_day
@options.allowlist
@options.endpoint
@options.metrics_port
@options.device
def run(
    folder: Path,
    state: Path,
    follow: Path | None,
    shadow: bool,
    notices: Path | None,
    record: Path | None,
    notices_per_day: float | None,
    allowlist: Path | None,
    metrics_port: int,
    device: str,
    **endpoint: Any,
) -> None:
    """Score a running Zeek's flows, and raise notices in its notice.log.

    Zeek must load the scripts that `zeekml scripts` names. Either may start first.
    """
    if follow and record:
        raise click.UsageError("--record saves what Zeek sends; with --follow, the log is that record")
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    # The other cores are Zeek's. The libraries read these as they are imported.
    for variable in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("zeekml").setLevel(logging.INFO)
    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # it logs a traceback for each lost connection

    from zeekml.daemon.service import Settings, run_daemon
    from zeekml.models.device import prepare_device

    origin = follow or options.make_endpoint(**endpoint)
    settings = Settings(
        model=folder,
        state=state,
        allowlist=allowlist or state / "allowlist",
        notices_per_day=notices_per_day,
        device=prepare_device(device),
        origin=origin,
        shadow=shadow,
        notices=notices,
        record=record,
        metrics_port=metrics_port,
    )
    run_daemon(settings, stop)


@click.command()
def scripts() -> None:
    """Print the path of the scripts for Zeek to load."""
    click.echo(files("zeekml_scripts"))
