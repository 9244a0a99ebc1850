"""`zeekml report`."""

from pathlib import Path
from typing import Any

import click

from zeekml.commands import options
from zeekml.logs.columns import Names
from zeekml.units import counted
lazy from zeekml.commands.output_file import check_outputs, output_file
lazy from zeekml.commands.scoring import engine_maker
lazy from zeekml.commands.terminal import progress_bars, warn
lazy from zeekml.incidents.evidence_store import EvidenceStore
lazy from zeekml.logs.reader import open_log
lazy from zeekml.report.incidents import find_incidents
lazy from zeekml.report.report import write_report


@click.command()
@options.logs
@click.option("--out", type=options.FILE, default="zeekml-report.html", show_default=True, help="The file to write.")
@options.scoring
def report(logs: tuple[str, ...], since: float, until: float, columns: Names, out: Path, **scoring: Any) -> None:
    """Write the incidents in conn logs as one HTML page, which works offline.

    LOG is a file, a folder such as Zeek's archive, a glob, or - for standard input.
    """
    with open_log(logs, since, until, columns) as log, progress_bars() as bars:
        check_outputs([out], log.paths)
        new_engine = engine_maker(with_scores=True, **scoring)
        found = log.read_with(lambda: find_incidents(lambda title: bars.reading(title, log), new_engine(None)))
    warnings = [*log.damage.describe(), *found.doubts]
    warnings += EvidenceStore(scoring["state"]).try_to_keep(found.notices, found.model.version)
    with output_file(out) as file:
        file.write(write_report(found, warnings).encode())
    warn([*warnings, f"Wrote {counted(len(found.incidents), 'incident')} to {out}."])
