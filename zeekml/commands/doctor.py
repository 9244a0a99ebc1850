"""`zeekml doctor`."""

from pathlib import Path
from typing import Any

import click

from zeekml.commands import options
lazy from zeekml.daemon.checks import run_checks


@click.command()
@options.model
@options.endpoint
@options.metrics_port
@options.device
def doctor(folder: Path, metrics_port: int, device: str, **endpoint: Any) -> None:
    """Check Zeek, the model and the daemon, and send a test notice all the way round."""
    failed = False
    for check in run_checks(folder, device, options.make_endpoint(**endpoint), metrics_port):
        label = click.style(f"{check.verdict:<6}", fg={"ok": "green", "FAILED": "red"}.get(check.verdict))
        click.echo(f"{label}  {check.subject}: {check.detail}")
        failed |= check.verdict == "FAILED"
    if failed:
        raise SystemExit(1)
