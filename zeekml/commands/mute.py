"""`zeekml mute`."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from zeekml.commands import options
from zeekml.errors import ZeekmlError
from zeekml.units import counted, format_time, parse_span
lazy from zeekml.commands.output_file import output_file
lazy from zeekml.incidents.allowlist import read_allowlist
lazy from zeekml.incidents.evidence_store import EvidenceStore
lazy from zeekml.incidents.scope import narrowest_rule


def _parse_span(context: click.Context, parameter: click.Parameter, text: str) -> float | None:
    if (span := parse_span(text)) is None and text != "ever":
        raise click.BadParameter(f"{text!r} is not a span such as 12h, 30d or 8w, nor 'ever'")
    return span


@click.command()
@click.argument("name", metavar="[UID]", required=False)
@click.option("--for", "span", default="30d", show_default=True, callback=_parse_span, help="Such as 12h, 8w or ever.")
@click.option("--comment", default="", help="Why it is harmless.")
@click.option("--list", "listing", is_flag=True, help="Show each rule's hits and expiry.")
@options.state
@options.allowlist
def mute(
    name: str | None, span: float | None, comment: str, listing: bool, state: Path, allowlist: Path | None
) -> None:
    """Add the narrowest rule for a notice to the allowlist.

    UID is the notice's uid, or its incident id. A running daemon takes the rule at once.
    """
    if listing == bool(name):
        raise click.UsageError("give either a notice's UID or --list")
    path, evidence = options.allowlist_path(allowlist, state), EvidenceStore(state)
    if not name:
        click.echo("\n".join(_describe_rules(path, evidence)))
        return
    notice = evidence.find(name)[-1]
    if not notice.has_flow:
        kind = "story" if notice.record.incidents else "summary"
        raise ZeekmlError(f"{name} is a {kind}; mute one of the notices that `zeekml explain {name}` lists")
    line = f"{narrowest_rule(notice, span)}  # incident {notice.incident}"
    if comment:
        line += f": {' '.join(comment.split())}"
    has_replaced = _write_rule(path, line, replacing=narrowest_rule(notice))
    verb = "Replaced in" if has_replaced else "Added to"
    click.echo(f"{verb} {path}, where you can delete it to undo this:\n  {line}")


def _describe_rules(path: Path, evidence: EvidenceStore) -> Iterator[str]:
    rules, hits_by_rule = read_allowlist(path), evidence.hits_by_rule()
    yield f"{path} has {counted(len(rules), 'rule')}."
    for rule in rules:
        hits, last = hits_by_rule.get(rule.text, (0, 0.0))
        latest = f", the last at {format_time(last)}" if hits else ""
        yield f"{rule.line:>4}: {rule.text}" + f"  # {rule.comment}" * bool(rule.comment)
        yield f"      muted {counted(hits, 'notice')}{latest}; {_describe_expiry(rule.until)}"


def _write_rule(path: Path, line: str, replacing: str) -> bool:
    """Add the line, and drop any rule that differs from `replacing` only in its expiry. Return whether one did."""
    with _locked(path.resolve().parent):
        lines = path.read_bytes().split(b"\n") if path.exists() else []
        alike = {rule.line for rule in read_allowlist(path) if rule.text.partition(" until=")[0] == replacing}
        kept = [text for number, text in enumerate(lines, 1) if number not in alike]
        with output_file(path) as file:
            file.write(b"\n".join([*(kept if kept and kept[-1] else kept[:-1]), line.encode(errors="replace"), b""]))
    return bool(alike)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The allowlist is replaced whole, so two mutes at once would lose a rule, and the file cannot hold the lock."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _describe_expiry(until: float) -> str:
    if until == float("inf"):
        return "never expires"
    return f"{'expires' if until > time.time() else 'expired'} {format_time(until)}"
