"""`zeekml score`."""

from pathlib import Path
from typing import Any

import click

from zeekml.commands import options


@click.command()
@options.logs
@click.option("--notices", type=options.FILE, help="Write a Zeek notice.log here: TSV, or JSON lines if it is *.json.")
@click.option(
    "--scores", type=options.FILE, help="Write each flow's scores here: CSV, unless it is *.parquet or *.json."
)
@click.option("--json", "as_json", is_flag=True, help="Print the incidents as one JSON list.")
@options.scoring
def score(
    logs: tuple[str, ...],
    since: float,
    until: float,
    notices: Path | None,
    scores: Path | None,
    as_json: bool,
    **scoring: Any,
) -> None:
    """Print the incidents in conn logs.

    LOG is a file, a folder such as Zeek's archive, a glob, or - for standard input.
    """
    from zeekml.commands.scoring import make_engine, score_log
    from zeekml.incidents.evidence_store import EvidenceStore
    from zeekml.logs.reader import open_log

    with open_log(logs, since, until) as log:
        engine = make_engine(with_scores=bool(scores), **scoring)
        score_log(log, engine, EvidenceStore(scoring["state"]), notices, scores, as_json)
