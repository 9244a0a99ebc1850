"""Running a log through the engine, to the terminal and to files."""

import json
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from zeekml.commands.options import allowlist_path
from zeekml.commands.output_file import check_outputs, is_stdout, output_file
from zeekml.commands.terminal import describe_notice, progress_bars, warn
from zeekml.engine import Engine, Result
from zeekml.incidents.allowlist import read_allowlist
from zeekml.incidents.evidence_store import EvidenceStore
from zeekml.incidents.notice import Notice
from zeekml.logs.flows import Flows
from zeekml.logs.locality import parse_local_nets
from zeekml.logs.reader import ConnLog
from zeekml.logs.survey import STRAY_SHARE_TO_ASK
from zeekml.models.device import prepare_device
from zeekml.outputs.notice_log import NoticeFormat
from zeekml.outputs.score_files import score_table, scores_file
from zeekml.scoring.describe import model_shortfalls
from zeekml.scoring.model import Model
from zeekml.store import load_model
from zeekml.units import counted

_SAMPLE = 2000  # flows of each batch


class _Fit:
    """Signs that the model and the log do not belong together."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.flows, self._strays, self._learned, self._tallies = 0, 0.0, 0.0, Counter[str]()

    def add(self, flows: Flows, result: Result) -> None:
        training, sample = self._model.training, flows[:: 1 + len(flows) // _SAMPLE]
        self.flows += len(flows)
        self._strays += self._model.locality.has_no_local_end(sample).mean() * len(flows)
        self._learned += ((sample["ts"] >= training["first"]) & (sample["ts"] <= training["last"])).mean() * len(flows)
        self._tallies.update(result.tallies)

    def doubts(self) -> list[str]:
        question = "Is this the network that the model learned?"
        if self._strays >= STRAY_SHARE_TO_ASK * self.flows:
            return [f"{self._strays / self.flows:.0%} of flows have no local end. {question}"]
        if (share := self._tallies["of_new_hosts"] / self._tallies["relations"]) > 0.9:
            return [f"{share:.0%} of the traffic is of hosts that training never saw. {question}"]
        if self._learned > self.flows / 2:
            return [
                "These flows are from the period that the model was trained on, and all that it saw counts as usual."
            ]
        return []


def make_engine(
    folder: Path,
    notices_per_day: float | None,
    without: tuple[str, ...],
    allowlist: Path | None,
    state: Path,
    local_nets: tuple[str, ...],
    jobs: int,
    device: str,
    with_scores: bool,
) -> Engine:
    locality, rules = parse_local_nets(local_nets), read_allowlist(allowlist_path(allowlist, state))
    model = load_model(folder, prepare_device(device), notices_per_day)
    warn(model_shortfalls(model))
    model = replace(model, locality=locality) if locality.exclusive else model
    return Engine(model.without(without), rules, with_scores=with_scores, shards=jobs)


def score_log(
    log: ConnLog,
    engine: Engine,
    evidence: EvidenceStore,
    notices_path: Path | None,
    scores_path: Path | None = None,
    as_json: bool = False,
) -> None:
    outputs = [path for path in (notices_path, scores_path, Path("-") if as_json else None) if path]
    check_outputs(outputs, log.paths)
    fit, counts, warnings, records = _Fit(engine.model), Counter[str](), set[str](), list[dict[str, Any]]()
    with ExitStack() as stack:
        form = NoticeFormat(notices_path or Path())
        notice_log = notices_path and stack.enter_context(output_file(notices_path))
        scores = scores_path and stack.enter_context(
            scores_file(stack.enter_context(output_file(scores_path)), scores_path)
        )
        bars = stack.enter_context(progress_bars())

        def show(text: str) -> None:
            # The files are still wanted when `head` has seen enough.
            with suppress(*[BrokenPipeError] * bool(outputs)):
                bars.echo(text, err=any(map(is_stdout, outputs)))

        def write(text: str) -> None:
            if notice_log:
                notice_log.write(text.encode())

        def announce(notices: list[Notice], unraised: list[Notice]) -> None:
            if as_json:
                records.extend(notice.as_json() for notice in notices)
            elif notices:
                show("\n".join(map(describe_notice, notices)))
            write(form.rows(notices))
            counts["raised"] += len(notices)
            counts.update(notice.outcome for notice in unraised)
            warnings.update(evidence.try_to_keep(notices + unraised, engine.model.version))

        write(form.header())
        for flows in bars.reading("Scoring", log):
            result = engine.process(flows)
            announce(result.notices, result.unraised)
            if scores:
                scores(score_table(flows, result.scores))
            fit.add(flows, result)
        announce(engine.finish(), [])
        write(form.footer())
        bars.close()
        if as_json:
            click.echo(json.dumps(records))
        warn([*log.damage.describe(), *fit.doubts(), *warnings])
        others = "".join(
            f"; {counts[outcome]:,} more {outcome}" for outcome in ("muted", "summarised") if counts[outcome]
        )
        show(f"{counted(counts['raised'], 'notice')} in {counted(fit.flows, 'flow')}{others}.")
