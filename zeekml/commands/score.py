"""`zeekml score`."""

from pathlib import Path

import click

from zeekml.commands import options


@click.command()
@options.logs
@options.model
@click.option("--notices", type=options.FILE, help="Write the notices here too, as a Zeek notice.log.")
@click.option("--scores", type=options.FILE, help="Write each flow's scores here, as CSV.")
@options.notices_per_day
@options.allowlist
@options.state
@options.local_nets
@click.option(
    "--jobs",
    type=click.IntRange(1, 64),
    default=1,
    show_default=True,
    help="Score local hosts in this many shards at once.",
)
@options.device
def score(
    logs: tuple[str, ...],
    since: float,
    until: float,
    folder: Path,
    notices: Path | None,
    scores: Path | None,
    notices_per_day: float | None,
    allowlist: Path | None,
    state: Path,
    local_nets: tuple[str, ...],
    jobs: int,
    device: str,
) -> None:
    """Print the incidents in conn logs.

    LOG is a file, a folder such as Zeek's archive, a glob, or - for standard input.
    """
    from dataclasses import replace

    from zeekml.alerts.allowlist import read_allowlist
    from zeekml.alerts.casebook import Casebook
    from zeekml.commands.scoring import score_log
    from zeekml.logs.locality import parse_local_nets
    from zeekml.logs.reader import open_log
    from zeekml.models.device import prepare_device
    from zeekml.pipeline import Pipeline
    from zeekml.store import load_model

    locality, rules = parse_local_nets(local_nets), read_allowlist(allowlist or state / "allowlist")
    with open_log(logs, since, until) as log:
        model = load_model(folder, prepare_device(device), notices_per_day)
        model = replace(model, locality=locality) if locality.exclusive else model
        pipeline = Pipeline(model, rules, with_scores=bool(scores), shards=jobs)
        score_log(log, pipeline, Casebook(state), notices, scores)
