"""`zeekml score`."""

from pathlib import Path
from typing import Any

import click

from zeekml.commands import options, outputs
from zeekml.logs.columns import Names
lazy from zeekml.commands.scoring import Cluster, Outputs, engine_maker, score_log
lazy from zeekml.names.reader import open_named_log


@click.command()
@options.logs
@click.option("--notices", type=options.FILE, help="Write a Zeek notice.log here: TSV, or JSON lines if it is *.json.")
@outputs.notice_format
@outputs.send
@click.option(
    "--scores", type=options.FILE, help="Write each flow's scores here: CSV, unless it is *.parquet or *.json."
)
@click.option("--json", "as_json", is_flag=True, help="Print the incidents as one JSON list.")
@click.option("--afresh", is_flag=True, help="Neither carry on from an earlier log, nor leave state for a later one.")
@options.cluster
@options.scoring
def score(
    logs: tuple[str, ...],
    since: float,
    until: float,
    columns: Names,
    notices: Path | None,
    notice_format: str | None,
    send: tuple[str, ...],
    scores: Path | None,
    as_json: bool,
    afresh: bool,
    cluster: str | None,
    **scoring: Any,
) -> None:
    """Print the incidents in conn logs.

    LOG is a file, a folder such as Zeek's archive, a glob, or - for standard input. A log that follows on from
    one already scored carries on from it, so that slow attacks add up over runs.
    """
    if cluster and scores:
        raise click.UsageError("--scores would bring every flow back from the cluster; leave out one of the two")
    workers = Cluster(cluster, scoring["jobs"], scoring["device"]) if cluster else None
    scoring |= {"jobs": 1, "device": "cpu"} if cluster else {}  # this process only merges
    with open_named_log(logs, since, until, columns) as log:
        new_engine = engine_maker(with_scores=bool(scores), **scoring)
        wanted = Outputs(notices, scores, as_json, notice_format, send)
        score_log(log, new_engine, scoring["folder"], scoring["state"], wanted, afresh, workers)
