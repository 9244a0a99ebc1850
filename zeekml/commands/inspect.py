"""`zeekml inspect`."""

import json

import click

from zeekml.commands import options
from zeekml.logs.columns import Names
from zeekml.units import format_size, format_time
lazy from zeekml.commands.terminal import describe_survey, progress_bars, warn
lazy from zeekml.logs.locality import parse_local_nets
lazy from zeekml.logs.survey import survey_log
lazy from zeekml.names.reader import open_named_log

_GAPS_SHOWN = 5


@click.command()
@options.logs
@options.local_nets
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def inspect(
    logs: tuple[str, ...], since: float, until: float, columns: Names, local_nets: tuple[str, ...], as_json: bool
) -> None:
    """Say what conn logs hold, and whether it is enough to train on.

    LOG is a file, a folder such as Zeek's archive, a glob, or - for standard input.
    """
    with open_named_log(logs, since, until, columns) as log, progress_bars() as bars:
        survey = log.read_with(lambda: survey_log(bars.reading("Reading", log), parse_local_nets(local_nets)))
    warn(log.damage.describe())
    skipped = log.damage.skipped.count + log.damage.repeated.count
    if as_json:
        report = {
            "flows": survey.flows,
            "skipped": skipped,
            "first": survey.first,
            "last": survey.last,
            "bytes": survey.bytes,
            "local_hosts": survey.local_hosts,
            "local_nets": list(map(str, survey.locality.networks)),
            "services": survey.services,
            "gaps": survey.gaps,
            "other_records": log.damage.other_records,
            "problems": [vars(problem) for problem in log.damage.problems()],
            "enough_to_train": not survey.shortfall,
        }
        click.echo(json.dumps(report))
        return
    gaps = [f"{format_time(start)} to {format_time(end)}" for start, end in survey.gaps[:_GAPS_SHOWN]]
    gaps += [f"and {len(survey.gaps) - _GAPS_SHOWN:,} more"] * (len(survey.gaps) > _GAPS_SHOWN)
    others = f", and {log.damage.other_records:,} records of other logs" * bool(log.damage.other_records)
    lines = [
        *describe_survey(survey),
        f"Payload:   {format_size(survey.bytes)}",
        "Gaps:      " + ("\n           ".join(gaps) or "none over an hour"),
        f"Skipped:   {skipped:,}{others}",
        f"Training:  {survey.shortfall or 'there is enough to train on'}",
    ]
    click.echo("\n".join(lines))
