"""`zeekml run` and `zeekml scripts`."""

import logging
import os
import re
import signal
import threading
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from zeekml.commands import options, outputs
from zeekml.logs.columns import Names
lazy from zeekml.daemon.protocol import Shard
lazy from zeekml.daemon.service import Settings, run_daemon
lazy from zeekml.models.device import prepare_device


def _parse_shard(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d\d?)/(\d\d?)", text)) or not 1 <= int(match[1]) <= int(match[2]) <= 64:
        raise click.BadParameter(f"{text!r} is not I/N, such as 2/4, with I from 1 to N and N up to 64")
    return int(match[1]), int(match[2])


def shard_metrics_port(first: int, shard: int) -> int:
    """Zeek's own ports begin at 27759, and it cannot start if one is taken. Ours are 27750 to 27758."""
    port = min(first + shard - 1, 65535)
    return 27749 - (port - 27759) if 27750 <= first < 27759 <= port else port


@click.command()
@options.model
@options.state
@click.option("--follow", type=click.Path(path_type=Path), metavar="LOG", help="Follow this conn.log instead of Zeek.")
@click.option("--shadow", is_flag=True, help="Write notices only to a file, and raise none in Zeek.")
@click.option(
    "--notices",
    type=options.FILE,
    help="Add notices to this file: TSV, or JSON lines if it is *.json or the followed log is JSON.  "
    "[default with --follow or --shadow: notice.log in the state folder]",
)
@outputs.notice_format
@outputs.send
@click.option("--record", type=options.FILE, help="Add the rows that Zeek sends to this file, for `zeekml score`.")
@click.option(
    "--shard",
    metavar="I/N",
    default="1/1",
    callback=_parse_shard,
    help="Be daemon I of N, where Zeek has ZeekML::shards = N. "
    "Its metrics port is I - 1 higher, up to 27758, and then counts down from 27749.",
)
@options.notices_per_day
@options.columns
@options.without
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
    notice_format: str | None,
    send: tuple[str, ...],
    record: Path | None,
    shard: tuple[int, int],
    notices_per_day: float | None,
    columns: Names,
    without: tuple[str, ...],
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
    if follow and shard != (1, 1):
        raise click.UsageError("--shard takes its share from Zeek, and cannot be used with --follow")
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    # The other cores are Zeek's. The libraries read these as they are imported.
    for variable in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("zeekml").setLevel(logging.INFO)
    logging.getLogger("websockets").setLevel(logging.CRITICAL)  # it logs a traceback for each lost connection

    origin = follow or replace(options.make_endpoint(**endpoint), shard=Shard(*shard))
    settings = Settings(
        model=folder,
        state=state,
        allowlist=options.allowlist_path(allowlist, state),
        notices_per_day=notices_per_day,
        device=prepare_device(device),
        without=without,
        origin=origin,
        shadow=shadow,
        notices=notices,
        notice_format=notice_format,
        send=send,
        record=record,
        metrics_port=metrics_port and shard_metrics_port(metrics_port, shard[0]),
        names=columns if follow else Names(),
    )
    run_daemon(settings, stop)


@click.command()
def scripts() -> None:
    """Print the path of the scripts for Zeek to load."""
    click.echo(files("zeekml_scripts"))
