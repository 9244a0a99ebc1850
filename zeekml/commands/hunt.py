"""`zeekml hunt`."""

import json
from functools import partial
from pathlib import Path

import click

from zeekml.commands import options
from zeekml.logs.columns import Names
lazy from zeekml.commands.dividing import open_shards
lazy from zeekml.commands.output_file import check_outputs, is_stdout, output_file
lazy from zeekml.commands.terminal import describe_notice, progress_bars, warn
lazy from zeekml.incidents.allowlist import read_allowlist
lazy from zeekml.incidents.evidence_store import EvidenceStore
lazy from zeekml.incidents.lead import Lead
lazy from zeekml.logs.locality import parse_local_nets
lazy from zeekml.models.device import prepare_device
lazy from zeekml.names.reader import open_named_log
lazy from zeekml.report.report import write_hunt_report
lazy from zeekml.shards import survey_shards
lazy from zeekml_training.hunting.hunt import hunt as find_leads
lazy from zeekml_training.hunting.leads import verdict


@click.command()
@options.logs
@click.option(
    "--top", type=click.IntRange(1, 1000), default=10, show_default=True, help="List this many, and all strong leads."
)
@click.option("--json", "as_json", is_flag=True, help="Print the leads as one JSON list.")
@click.option("--report", type=options.FILE, help="Also write the leads here as one HTML page.")
@options.allowlist
@options.state
@options.local_nets
@options.jobs
@options.cluster
@options.device
@options.seed
def hunt(
    logs: tuple[str, ...],
    since: float,
    until: float,
    columns: Names,
    top: int,
    as_json: bool,
    report: Path | None,
    allowlist: Path | None,
    state: Path,
    local_nets: tuple[str, ...],
    jobs: int,
    cluster: str | None,
    device: str,
    seed: int,
) -> None:
    """List what may be an implant in conn logs, the strongest lead first. It needs no model.

    LOG is a file, a folder such as Zeek's archive, a glob, or - for standard input.
    """
    locality, rules = parse_local_nets(local_nets), read_allowlist(options.allowlist_path(allowlist, state))
    outputs = [path for path in (report, Path("-") if as_json else None) if path]
    with (
        open_named_log(logs, since, until, columns) as log,
        progress_bars() as bars,
        open_shards(log, jobs, cluster, bars) as shards,
    ):
        check_outputs(outputs, log.paths)
        survey = log.read_with(lambda: survey_shards(shards, locality))
        found = find_leads(shards, survey, rules, prepare_device(device), seed)
        leads: list[Lead] = [lead for place, lead in enumerate(found.listed) if place < top or lead.is_strong]
        notices, summary = [lead.notice for lead in leads], verdict(found, len(leads), survey)
        warnings = [*log.damage.describe(), *EvidenceStore(state).try_to_keep(notices + found.muted, "none: a hunt")]
        if report:
            page = write_hunt_report(leads, shards, survey, [summary, *warnings])
            with output_file(report) as file:
                file.write(page.encode())
    show = partial(click.echo, err=any(map(is_stdout, outputs)))
    if as_json:
        click.echo(json.dumps([notice.as_json() for notice in notices]))
    elif notices:
        show("\n".join(map(describe_notice, notices)))
    warn(warnings)
    show(summary)
