"""Running a log through the pipeline, to the terminal and to files."""

from contextlib import ExitStack, closing
from pathlib import Path

import click

from zeekml.alerts.notice_log import NoticeLog
from zeekml.commands.output_file import check_outputs, output_file
from zeekml.commands.terminal import describe_notice, progress_bars, warn
from zeekml.logs.reader import ConnLog
from zeekml.logs.scores_csv import ScoresCsv
from zeekml.logs.survey import STRAY_SHARE_TO_ASK
from zeekml.models.model import Model
from zeekml.pipeline import Pipeline
from zeekml.units import counted


def score_log(log: ConnLog, model: Model, notices_path: Path | None, scores_path: Path | None) -> None:
    check_outputs([path for path in (notices_path, scores_path) if path], log.paths)
    pipeline = Pipeline(model)
    flow_count = notice_count = strays = learned = 0
    with ExitStack() as stack:
        notices = notices_path and stack.enter_context(
            closing(NoticeLog(stack.enter_context(output_file(notices_path))))
        )
        scores = scores_path and ScoresCsv(stack.enter_context(output_file(scores_path)))
        bars = stack.enter_context(progress_bars())
        for flows in bars.reading("Scoring", log):
            result = pipeline.process(flows)
            if result.notices:
                bars.echo("\n".join(map(describe_notice, result.notices)))
            if notices:
                notices.write(result.notices)
            if scores:
                scores.write(flows, result.scores)
            flow_count += len(flows)
            notice_count += len(result.notices)
            strays += int(model.locality.has_no_local_end(flows).sum())
            learned += int(((flows["ts"] >= model.training["first"]) & (flows["ts"] <= model.training["last"])).sum())
    warn(log.damage.describe())
    if strays >= STRAY_SHARE_TO_ASK * flow_count:
        warn([f"{strays / flow_count:.0%} of flows have no local end. Is this the network that the model learned?"])
    if learned > flow_count / 2:
        warn(["These flows are from the period that the model was trained on, and all that it saw counts as usual."])
    click.echo(f"{counted(notice_count, 'notice')} in {counted(flow_count, 'flow')}.")
