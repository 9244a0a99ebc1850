"""Incidents and hosts, a line or two each."""

import click

from zeekml.incidents.notice import Notice
from zeekml.incidents.ranking import RankedHost
from zeekml.units import format_time


def describe_incident(notice: Notice) -> str:
    record, kind = notice.record, click.style(f"{notice.kind:<16}", bold=True)
    score = f"  score {record.score:.2f}" * bool(record.score)
    outcome = f"  ({notice.outcome})" * (notice.outcome != "raised")
    return (
        f"{format_time(record.began)}  {kind}  {record.severity:<8}  {notice.incident}{score}{outcome}\n  {notice.msg}"
    )


def describe_host_rank(host: RankedHost) -> str:
    kinds = ", ".join(dict.fromkeys(notice.kind for notice in host.incidents))
    stories = "".join(f"; in the story {story.incident}" for story in host.stories)
    name = f" on {host.name}" * bool(host.name)
    return f"{host.address:<15}  {host.severity:<8}  score {host.score:.2f}  {kinds}{name}{stories}"
