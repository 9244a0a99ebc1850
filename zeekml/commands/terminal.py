"""What commands show: results on stdout, progress and damage on stderr."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from zeekml.incidents.notice import Notice
from zeekml.logs.ahead import read_ahead
from zeekml.logs.flows import Flows
from zeekml.logs.reader import ConnLog
from zeekml.logs.survey import Survey
from zeekml.logs.zeek_tsv import escape
from zeekml.units import format_duration, format_time


class Bars:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def stage(self, title: str) -> Callable[[float], None]:
        """Return a function to call with each share of the stage that is done."""
        return partial(self._progress.advance, self._progress.add_task(title, total=1))

    def reading(self, title: str, log: ConnLog) -> Iterator[Flows]:
        task = self._progress.add_task(title, total=1)
        for flows in read_ahead(log):
            yield flows
            self._progress.update(task, completed=log.share_read)
        self._progress.update(task, completed=1)


@contextmanager
def progress_bars() -> Iterator[Bars]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    progress = Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )
    with progress:
        yield Bars(progress)


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(line, err=True)


def describe_notice(notice: Notice) -> str:
    kind = click.style(notice.kind, bold=True)
    uid = f"  uid {escape(notice.uid)}" if notice.uid else ""
    return f"{format_time(notice.ts)}  {kind}{uid}\n  {notice.msg}\n  {notice.sub}"


def describe_survey(survey: Survey) -> list[str]:
    services = ", ".join(
        f"{escape(name.encode())} ({flows / survey.flows:.0%})" for name, flows in survey.services.items()
    )
    guessed = " (worked out from the log; correct it with --local-nets)" if survey.inferred else ""
    return [
        f"Flows:     {survey.flows:,} in {format_duration(survey.seconds)} of traffic",
        f"Period:    {format_time(survey.first)} to {format_time(survey.last)}",
        f"Local:     {survey.locality.describe()}{guessed}",
        f"Hosts:     {survey.local_hosts:,} local",
        f"Services:  {services}",
        *[f"Names:     {survey.named_share:.0%} of flows, from the logs beside conn.log"] * bool(survey.named_share),
    ]
