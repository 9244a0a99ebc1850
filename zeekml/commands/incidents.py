"""`zeekml incidents`."""

import json
import math
from pathlib import Path

import click

from zeekml.commands import options, outputs
from zeekml.units import counted
lazy from zeekml.commands.listing import describe_host_rank, describe_incident
lazy from zeekml.incidents.evidence_store import EvidenceStore
lazy from zeekml.incidents.incident import Severity
lazy from zeekml.incidents.ranking import involves, latest_notices, rank_hosts
lazy from zeekml.logs.addresses import Network

_SHOWN = ("raised", "summarised", "found by a hunt")


@click.command()
@outputs.host
@click.option("--since", type=options.MOMENT, default=-math.inf, help="Only those active since this, such as 7d.")
@click.option("--until", type=options.MOMENT, default=math.inf, help="Only those that began before this.")
@click.option(
    "--severity",
    type=click.Choice(["low", "medium", "high", "critical"]),
    default="low",
    help="Only those that are at least this severe.",
)
@click.option("--all", "everything", is_flag=True, help="Also those that were muted, or left out of training.")
@click.option("--by-host", is_flag=True, help="Rank the hosts by their incidents taken together, the worst first.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON list.")
@options.state
def incidents(
    host: Network | None,
    since: float,
    until: float,
    severity: str,
    everything: bool,
    by_host: bool,
    as_json: bool,
    state: Path,
) -> None:
    """List the stored incidents and stories, in the order in which they began."""
    store = EvidenceStore(state)
    found = [
        notice
        for notice in latest_notices(each for each in store.all() if everything or each.outcome in _SHOWN)
        if notice.record.ended >= since and notice.record.began < until
        if notice.record.severity.rank >= Severity(severity).rank and (not host or involves(notice, host))
    ]
    if by_host:
        ranked = rank_hosts(found)
        items, lines = [each.as_json() for each in ranked], list(map(describe_host_rank, ranked))
    else:
        items, lines = [notice.as_json() for notice in found], list(map(describe_incident, found))
    total = f"{counted(len(lines), 'host' if by_host else 'incident')} in {store.path}."
    click.echo(json.dumps(items) if as_json else "\n".join([*lines, total]))
