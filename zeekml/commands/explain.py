"""`zeekml explain`."""

import json
from pathlib import Path

import click

from zeekml.commands import options
from zeekml.logs.zeek_tsv import escape
from zeekml.units import counted, format_duration, format_size, format_time
lazy from zeekml.commands.listing import describe_incident
lazy from zeekml.incidents.evidence_store import EvidenceStore
lazy from zeekml.incidents.filters import flow_filters
lazy from zeekml.incidents.incident import Incident, describe_techniques, listed
lazy from zeekml.incidents.notice import Notice
lazy from zeekml.incidents.ranking import latest_notices


@click.command()
@click.argument("name", metavar="UID")
@options.state
@click.option("--json", "as_json", is_flag=True, help="Print the incident's notices, with every measure, as JSON.")
def explain(name: str, state: Path, as_json: bool) -> None:
    """Show the evidence behind a notice, and a filter for its flows.

    UID is the notice's uid, or its incident id.
    """
    evidence = EvidenceStore(state)
    notices = evidence.find(name)
    latest = notices[-1]
    members = evidence.summarised_in(latest.incident) + latest_notices(evidence.of_incidents(latest.record.incidents))
    if as_json:
        click.echo(json.dumps([notice.as_json() for notice in notices + members]))
        return
    lines = [f"{format_time(latest.ts)}  {latest.kind}  incident {latest.incident}", f"  {latest.msg}", ""]
    if latest.has_flow:
        stories = [story for story in evidence.stories() if latest.incident in story.record.incidents]
        lines += _describe_evidence(latest, notices, stories)
    click.echo("\n".join([*lines, *map(describe_incident, members)]))


def _describe_record(record: Incident) -> list[str]:
    failed = f", of which {record.failed_flows:,} failed" * bool(record.failed_flows)
    return [
        f"Time:      {format_time(record.began)} to {format_time(record.ended)} "
        f"({format_duration(record.ended - record.began)})",
        f"Traffic:   {counted(record.flows, 'flow')}{failed}; {record.host} sent {format_size(record.bytes_sent)} and "
        f"received {format_size(record.bytes_received)}",
        f"Peers:     {listed(record.peers, record.peer_count)}",
        *[f"Names:     {', '.join(record.names)}"] * bool(record.names),
        f"Ports:     {listed(record.ports, record.port_count)}",
        f"ATT&CK:    {describe_techniques(record.techniques)}",
    ]


def _describe_evidence(notice: Notice, history: list[Notice], stories: list[Notice]) -> list[str]:
    evidence, is_lead = notice.evidence, "lead" in notice.evidence
    detectors = ", ".join(f"{name} {score:.2f}" for name, score in evidence["detectors"].items())
    outcome = notice.outcome
    if "rule" in evidence:
        outcome = f"muted by the rule: {evidence['rule']}"
    elif "summary" in evidence:
        outcome = f"counted in the summary {evidence['summary']}"
    return [
        f"  {'':<44}{'observed':>12}{'' if is_lead else 'usual':>14}".rstrip(),
        *(f"  {label:<44}{observed:>12}{usual:>14}".rstrip() for label, observed, usual in evidence["drivers"]),
        "",
        f"Score:     {evidence['score']:.2f}, where 1 is {'strong' if is_lead else 'the threshold'} ({detectors})",
        f"Severity:  {notice.record.severity}",
        *(_describe_record(notice.record) if notice.record.flows else ()),
        *(f"Story:     {story}" for story in dict.fromkeys(story.incident for story in stories)),
        f"Stood out: since {format_time(evidence['began'])}",
        "Notices:   " + ", ".join(f"{format_time(each.ts)} (uid {escape(each.uid or b'unset')})" for each in history),
        f"Outcome:   {outcome}",
        f"Model:     {evidence['model']}",
        "",
        "Its flows, from a TSV log and from a JSON one:",
        *(f"  {command}" for command in flow_filters(notice)),
        "If it is harmless:",
        f"  zeekml mute {notice.incident} --for 30d",
    ]
