"""Running a log through the engine, to the terminal and to files."""

import json
from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import click

from zeekml.commands.options import allowlist_path
from zeekml.commands.output_file import check_outputs, is_stdout, output_file
from zeekml.commands.terminal import describe_notice, progress_bars, warn
from zeekml.engine import Engine
from zeekml.incidents.allowlist import read_allowlist
from zeekml.incidents.evidence_store import MAX_KEPT, EvidenceStore
from zeekml.incidents.notice import Notice
from zeekml.logs.flows import places
from zeekml.logs.locality import parse_local_nets
from zeekml.logs.order import Spool
from zeekml.logs.reader import ConnLog
from zeekml.mismatch import Mismatch
from zeekml.models.device import prepare_device
from zeekml.outputs.notice_log import NoticeFormat
from zeekml.outputs.score_files import score_records, write_scores
from zeekml.runs import Continuation
from zeekml.scoring.describe import model_shortfalls
from zeekml.store import load_model
from zeekml.units import counted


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
    model = replace(model, locality=locality) if locality.exclusive else model
    return partial(Engine, model.without(without), rules, with_scores=with_scores, shards=jobs)


@dataclass(frozen=True)
class Outputs:
    notices: Path | None = None
    scores: Path | None = None
    as_json: bool = False

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.notices, self.scores, Path("-") if self.as_json else None) if path]


class _Scored:
    """Nothing is told or kept until the whole log is scored, since its last rows may show that it needs sorting."""

    def __init__(self, run: Continuation, scores: Spool | None) -> None:
        self.run, self.scores, self.mismatch = run, scores, Mismatch(run.engine.model)
        self.notices, self.unraised, self.counts = list[Notice](), deque[Notice](maxlen=2 * MAX_KEPT), Counter[str]()
        for flows in run:
            result = run.engine.process(flows)
            self.notices += result.notices
            self.unraised += result.unraised
            self.counts.update(notice.outcome for notice in result.unraised)
            self.mismatch.add(flows, result)
            if scores:
                scores.add(score_records(flows, result.scores))
        self.notices += run.engine.finish()


def score_log(
    log: ConnLog, new_engine: Callable[[int | None], Engine], model: Path, state: Path, outputs: Outputs, afresh: bool
) -> None:
    check_outputs(outputs.paths, log.paths)
    with ExitStack() as stack:
        files = {path: stack.enter_context(output_file(path)) for path in (outputs.notices, outputs.scores) if path}
        with progress_bars() as bars:
            since, read = log.since, partial(bars.reading, "Scoring", log)

            def attempt() -> _Scored:
                log.since = since
                run = Continuation(log, read, new_engine, None if afresh else state / "runs", model)
                return _Scored(run, stack.enter_context(closing(Spool(places))) if outputs.scores else None)

            scored = log.read_with(attempt)
        warnings = EvidenceStore(state).try_to_keep(
            [*scored.notices, *scored.unraised], scored.run.engine.model.version
        )
        if outputs.notices:
            form = NoticeFormat(outputs.notices)
            files[outputs.notices].write((form.header() + form.rows(scored.notices) + form.footer()).encode())
        if outputs.scores and scored.scores:
            write_scores(scored.scores, files[outputs.scores], outputs.scores)
    try:
        scored.run.save()
    except OSError as error:
        warnings.append(f"The next log cannot carry on from this one; choose a folder with --state: {error}")
    _tell(scored, outputs, [*log.damage.describe(), *scored.run.remarks, *scored.mismatch.doubts(), *warnings])


def _tell(scored: _Scored, outputs: Outputs, warnings: list[str]) -> None:
    show = partial(click.echo, err=any(map(is_stdout, outputs.paths)))
    others = "".join(f"; {count:,} more {outcome}" for outcome, count in sorted(scored.counts.items()))
    # The files are whole, so a reader such as `head` that has seen enough is no failure.
    with suppress(*[BrokenPipeError] * bool(outputs.paths)):
        if outputs.as_json:
            click.echo(json.dumps([notice.as_json() for notice in scored.notices]))
        elif scored.notices:
            show("\n".join(map(describe_notice, scored.notices)))
        warn(warnings)
        show(f"{counted(len(scored.notices), 'notice')} in {counted(scored.mismatch.flows, 'flow')}{others}.")
