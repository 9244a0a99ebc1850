"""Running a log through the engine, to the terminal and to files."""

import json
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from zeekml.account import Account
from zeekml.cluster.scoring import score_shards
from zeekml.commands.dividing import open_shards
from zeekml.commands.listing import describe_host_rank
from zeekml.commands.options import allowlist_path
from zeekml.commands.output_file import check_outputs, is_stdout, output_file
from zeekml.commands.terminal import describe_notice, progress_bars, warn
from zeekml.engine import Engine
from zeekml.incidents.allowlist import read_allowlist
from zeekml.incidents.evidence_store import EvidenceStore
from zeekml.incidents.ranking import rank_hosts
from zeekml.logs.flows import places
from zeekml.logs.locality import parse_local_nets
from zeekml.logs.order import Spool
from zeekml.logs.reader import ConnLog
from zeekml.models.device import prepare_device
from zeekml.outputs.messages import Messenger
from zeekml.outputs.notice_log import NoticeFormat
from zeekml.outputs.score_files import names_json, score_records, write_scores
from zeekml.runs import Continuation
from zeekml.scoring.describe import model_shortfalls
from zeekml.store import load_model
from zeekml.units import counted

_HOSTS_SHOWN, _SENDING_SECONDS = 5, 120


def engine_maker(
    folder: Path,
    notices_per_day: float | None,
    without: tuple[str, ...],
    allowlist: Path | None,
    state: Path,
    local_nets: tuple[str, ...],
    jobs: int,
    device: str,
    with_scores: bool,
) -> Callable[[int | None], Engine]:
    """Return a function that takes the seed of saved tables, or None."""
    locality, rules = parse_local_nets(local_nets), read_allowlist(allowlist_path(allowlist, state))
    model = load_model(folder, prepare_device(device), notices_per_day)
    warn(model_shortfalls(model))
    if locality.exclusive:
        model = replace(model, locality=replace(model.locality, networks=locality.networks, exclusive=True))
    return partial(Engine, model.without(without), rules, with_scores=with_scores, shards=jobs)


@dataclass(frozen=True)
class Outputs:
    notices: Path | None = None
    scores: Path | None = None
    as_json: bool = False
    notice_format: str | None = None
    send: tuple[str, ...] = ()

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.notices, self.scores, Path("-") if self.as_json else None) if path]


class _Scored(NamedTuple):
    """Nothing is told or kept until the whole log is scored, since its last rows may show that it needs sorting."""

    account: Account
    run: Continuation | None = None
    scores: Spool | None = None


def _score_here(run: Continuation, scores: Spool | None) -> _Scored:
    account = Account(run.engine)
    for flows in run:
        result = account.add(flows)
        if scores:
            scores.add(score_records(flows, result.scores))
    account.close()
    return _Scored(account, run, scores)


@dataclass(frozen=True)
class Cluster:
    address: str
    jobs: int
    device: str


def score_log(
    log: ConnLog,
    new_engine: Callable[[int | None], Engine],
    model: Path,
    state: Path,
    outputs: Outputs,
    afresh: bool,
    cluster: Cluster | None = None,
) -> None:
    messenger = Messenger(outputs.send)
    check_outputs(outputs.paths, log.paths)
    with ExitStack() as stack:
        files = {path: stack.enter_context(output_file(path)) for path in (outputs.notices, outputs.scores) if path}
        with progress_bars() as bars:
            since, read = log.since, partial(bars.reading, "Scoring", log)

            def attempt() -> _Scored:
                if cluster:
                    with open_shards(log, cluster.jobs, cluster.address, bars) as shards:
                        return _Scored(score_shards(shards, new_engine(None), cluster.device))
                log.since = since
                run = Continuation(log, read, new_engine, None if afresh else state / "runs", model)
                return _score_here(run, stack.enter_context(closing(Spool(places))) if outputs.scores else None)

            scored, run, scores = log.read_with(attempt)
        warnings = scored.keep(EvidenceStore(state), messenger)
        if outputs.notices:
            form = NoticeFormat(
                outputs.notice_format == "json" if outputs.notice_format else names_json(outputs.notices)
            )
            files[outputs.notices].write((form.header() + form.rows(scored.notices) + form.footer()).encode())
        if outputs.scores and scores:
            write_scores(scores, files[outputs.scores], outputs.scores)
    try:
        if run:
            run.save()
    except OSError as error:
        warnings.append(f"The next log cannot carry on from this one; choose a folder with --state: {error}")
    _tell(
        scored, outputs, [*log.damage.describe(), *(run.remarks if run else ()), *scored.mismatch.doubts(), *warnings]
    )
    warn(messenger.close(_SENDING_SECONDS))


def _tell(scored: Account, outputs: Outputs, warnings: list[str]) -> None:
    show = partial(click.echo, err=any(map(is_stdout, outputs.paths)))
    others = "".join(f"; {count:,} more {outcome}" for outcome, count in sorted(scored.counts.items()))
    # The files are whole, so a reader such as `head` that has seen enough is no failure.
    with suppress(*[BrokenPipeError] * bool(outputs.paths)):
        if outputs.as_json:
            click.echo(json.dumps([notice.as_json() for notice in scored.notices]))
        elif scored.notices:
            show("\n".join(map(describe_notice, scored.notices)))
            if len(hosts := rank_hosts(scored.notices)) > 1:
                show("\n  ".join(["Hosts to look at first:", *map(describe_host_rank, hosts[:_HOSTS_SHOWN])]))
        warn(warnings)
        show(f"{counted(len(scored.notices), 'notice')} in {counted(scored.mismatch.flows, 'flow')}{others}.")
