"""`zeekml report`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from zeekml.commands import options, outputs
from zeekml.logs.columns import Names
from zeekml.units import counted
lazy from zeekml.commands.output_file import check_outputs, output_file
lazy from zeekml.commands.scoring import engine_maker
lazy from zeekml.commands.terminal import progress_bars, warn
lazy from zeekml.incidents.evidence_store import EvidenceStore
lazy from zeekml.logs.addresses import Network
lazy from zeekml.names.reader import open_named_log
lazy from zeekml.outputs.messages import Messenger
lazy from zeekml.report.incidents import Choice, find_incidents
lazy from zeekml.report.report import write_report


@click.command()
@options.logs
@click.option("--out", type=options.FILE, default="zeekml-report.html", show_default=True, help="The file to write.")
@outputs.host
@click.option("--incident", metavar="ID", help="Only this incident, or this story and its incidents.")
@options.scoring
def report(
    logs: tuple[str, ...],
    since: float,
    until: float,
    columns: Names,
    out: Path,
    host: Network | None,
    incident: str | None,
    **scoring: Any,
) -> None:
    """Write the hosts and incidents in conn logs as one HTML page, which works offline.

    LOG is a file, a folder such as Zeek's archive, a glob, or - for standard input.
    """
    with open_named_log(logs, since, until, columns) as log, progress_bars() as bars:
        check_outputs([out], log.paths)
        new_engine, choice = engine_maker(with_scores=True, **scoring), Choice(host, incident)
        read = partial(bars.reading, log=log)
        found, account = log.read_with(lambda: find_incidents(read, new_engine(None), choice))
    warnings = [
        *log.damage.describe(),
        *account.mismatch.doubts(),
        *account.keep(EvidenceStore(scoring["state"]), Messenger(())),
    ]
    with output_file(out) as file:
        file.write(write_report(found, account.engine.model, choice, warnings).encode())
    warn([*warnings, f"Wrote {counted(len(found.incidents), 'incident')} to {out}."])
