"""`zeekml explain`."""

import json
from pathlib import Path

import click

from zeekml.commands import options
from zeekml.logs.zeek_tsv import escape
from zeekml.units import MINUTE, format_time
lazy from zeekml.incidents.evidence_store import EvidenceStore
lazy from zeekml.incidents.notice import Notice
lazy from zeekml.incidents.scope import scope_of

_TURNED = {"id.orig_h": "id.resp_h", "id.resp_h": "id.orig_h", "id.resp_p": "id.orig_p"}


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
    members = evidence.summarised_in(notices[-1].incident)
    if as_json:
        click.echo(json.dumps([notice.as_json() for notice in notices + members]))
        return
    latest = notices[-1]
    lines = [f"{format_time(latest.ts)}  {latest.kind}  incident {latest.incident}", f"  {latest.msg}", ""]
    if latest.has_flow:
        lines += _describe_evidence(latest, notices)
    lines += [f"{format_time(member.ts)}  {member.incident}  {member.msg}" for member in members]
    click.echo("\n".join(lines))


def _jq_field(name: str) -> str:
    """A site may set Zeek's separator to an underscore, and log shippers nest the keys."""
    return f'(."{name}" // .{name.replace(".", "_")} // .{name}?)' if "." in name else f".{name}"


def _describe_evidence(notice: Notice, history: list[Notice]) -> list[str]:
    evidence, is_lead = notice.evidence, "lead" in notice.evidence
    detectors = ", ".join(f"{name} {score:.2f}" for name, score in evidence["detectors"].items())
    outcome = notice.outcome
    if "rule" in evidence:
        outcome = f"muted by the rule: {evidence['rule']}"
    elif "summary" in evidence:
        outcome = f"counted in the summary {evidence['summary']}"
    fields = scope_of(notice).fields
    if evidence["measures"]["is_turned"]:  # the log has its ends the other way round
        fields = {_TURNED.get(name, name): value for name, value in fields.items()}
    in_json = " and ".join(f"{_jq_field(name)} == {json.dumps(value)}" for name, value in fields.items())
    in_tsv = " && ".join(f'$c["{name}"] == "{value}"' for name, value in fields.items())
    if evidence["about"] == "host":  # nothing but the time tells these flows from the host's others
        since = int(evidence["began"] - MINUTE)
        in_json, in_tsv = f"{in_json} and .ts >= {since}", f'{in_tsv} && $c["ts"] >= {since}'
    return [
        f"  {'':<44}{'observed':>12}{'' if is_lead else 'usual':>14}".rstrip(),
        *(f"  {label:<44}{observed:>12}{usual:>14}".rstrip() for label, observed, usual in evidence["drivers"]),
        "",
        f"Score:     {evidence['score']:.2f}, where 1 is {'strong' if is_lead else 'the threshold'} ({detectors})",
        f"Stood out: since {format_time(evidence['began'])}",
        "Notices:   " + ", ".join(f"{format_time(each.ts)} (uid {escape(each.uid or b'unset')})" for each in history),
        f"Outcome:   {outcome}",
        f"Model:     {evidence['model']}",
        "",
        "Its flows, from a TSV log and from a JSON one:",
        f"  awk -F'\\t' '/^#fields/ {{for (i = 2; i <= NF; i++) c[$i] = i - 1}} /^#/ {{next}} {in_tsv}' conn.log",
        f"  jq -c 'select({in_json})' conn.log",
        "If it is harmless:",
        f"  zeekml mute {notice.incident} --for 30d",
    ]
