"""A training run as the user sees it: progress, then what was learned."""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import click

from zeekml.commands.terminal import describe_notice, describe_survey, progress_bars, warn
from zeekml.logs.locality import Locality
from zeekml.logs.reader import ConnLog
from zeekml.logs.survey import Survey, survey_log
from zeekml.models.device import prepare_device
from zeekml.models.model import Model
from zeekml.store import check_folder, save_model
from zeekml.units import DAY, counted, format_duration

from .learn import Learned, learn


def train_into(folder: Path, log: ConnLog, locality: Locality, device_name: str, seed: int) -> Model:
    device = prepare_device(device_name)
    check_folder(folder)
    with progress_bars() as bars:
        survey = survey_log(bars.reading("Reading", log), locality)
    warn(log.damage.describe())
    with progress_bars() as bars:
        learned = learn(log, survey, seed, device, bars.stage)
    version = save_model(learned.model, folder)
    lines = [*describe_survey(survey), *_describe_features(learned), f"Model:     {folder} (version {version})", ""]
    click.echo("\n".join(lines + _describe_replay(learned, survey)))
    return learned.model


def _describe_features(learned: Learned) -> list[str]:
    def wrapped(title: str, text: str, dropped: Iterable[str]) -> str:
        text = f"{title:<11}{text}; dropped as redundant: {', '.join(dropped) or 'none'}"
        return textwrap.fill(text, 100, subsequent_indent=" " * 11)

    selection = learned.selection
    split = f"judges each flow on {len(selection.x_i)} related features (X_I) and {len(selection.x_ii)} others (X_II)"
    return [
        wrapped("SOVAE:", split, selection.dropped),
        wrapped(
            "Sequence:", f"judges runs of flows on {len(learned.model.sequence.features)} features", learned.pruned
        ),
    ]


def _describe_replay(learned: Learned, survey: Survey) -> list[str]:
    replay = learned.replay
    lines = [f"A replay of this log raised {counted(replay.notices, 'notice')}."]
    if replay.examples:
        which = (
            "It is"
            if replay.notices == 1
            else "They are"
            if replay.notices == len(replay.examples)
            else "The first few are"
        )
        lines[0] += f" {which} worth a look, since all in this log now counts as usual"
        lines[0] += ' ("before" means in the rest of it):'
        lines += map(describe_notice, replay.examples)
    if replay.threshold > 1:
        lines.append(f"The threshold was raised by {replay.threshold - 1:.0%}, to keep their number bearable.")
    expect = f"Expect {replay.daily_low:,.0f} to {max(replay.daily_high, 1):,.0f} notices a day"
    # The first and last minutes of a day's log are often empty.
    if survey.seconds < 0.95 * DAY:
        expect += f" (extrapolated from {format_duration(survey.seconds)}; a day or more of logs gives a better model)"
    return [*lines, f"{expect}."]
