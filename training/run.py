"""A training run as the user sees it: progress, then what was learned."""

import math
import textwrap
from collections.abc import Iterable
from pathlib import Path

import click

from zeekml.alerts.notice import Notice
from zeekml.commands.terminal import describe_notice, describe_survey, progress_bars, warn
from zeekml.features.catalog import FEATURES
from zeekml.logs.locality import Locality
from zeekml.logs.reader import ConnLog
from zeekml.logs.survey import survey_log
from zeekml.models.budget import Budget
from zeekml.models.kinds import SOVAE
from zeekml.models.model import Model
from zeekml.store import check_folder, save_model
from zeekml.units import DAY, counted, format_duration

from .learn import learn
from .members import Plan

_SHOWN = 10


def train_into(folder: Path, log: ConnLog, locality: Locality, plan: Plan) -> None:
    check_folder(folder)
    with progress_bars() as bars:
        survey = survey_log(bars.reading("Reading", log), locality)
    warn(
        [
            *log.damage.describe(),
            *(f"--exclude {text}: {counted(count, 'flow')} left out" for text, count in log.excluded.items()),
        ]
    )
    with progress_bars() as bars:
        learned = learn(log, survey, plan, bars.stage)
    version = save_model(learned.model, folder)
    lines = [
        *describe_survey(survey),
        *_describe_features(learned.model),
        f"Model:     {folder} (version {version})",
        "",
    ]
    click.echo("\n".join([*lines, *_describe_suspects(learned.suspects), _describe_budget(learned.model.budget)]))


def _describe_features(model: Model) -> list[str]:
    def wrapped(title: str, text: str, dropped: Iterable[str]) -> str:
        text = f"{title:<11}{text}; dropped as redundant: {', '.join(dropped) or 'none'}"
        return textwrap.fill(text, 100, subsequent_indent=" " * 11)

    lines, selection, pruned = [], model.training["selection"], model.training["pruned"]
    if SOVAE in model.members:
        split = f"{len(selection['x_i'])} related features (X_I) and {len(selection['x_ii'])} others (X_II)"
        lines.append(wrapped("SOVAE:", f"judges each flow on {split}", selection["dropped"]))
    if model.members.keys() - {SOVAE}:
        lines.append(wrapped("Sequence:", f"judges runs of flows on {len(FEATURES) - len(pruned)} features", pruned))
    return lines


def _describe_suspects(suspects: list[Notice]) -> list[str]:
    if not suspects:
        return ["Nothing in this log stood out from the rest of it."]
    more = f"and {len(suspects) - _SHOWN:,} more, which the model's model.json lists" * (len(suspects) > _SHOWN)
    return [
        f"Left out {counted(len(suspects), 'suspicious episode')}, which would raise a notice if seen again "
        '("before" means in the rest of this log):',
        *map(describe_notice, suspects[:_SHOWN]),
        more,
    ]


def _describe_budget(budget: Budget) -> str:
    low, high = budget.expected_range
    text = (
        f"A budget of {budget.notices_per_day:g} a day sets the threshold at {budget.threshold:g}. "
        f"Expect {math.floor(low):,} to {math.ceil(high):,} notices a day"
    )
    # The first and last minutes of a day's log are often empty.
    if budget.days < 0.95:
        text += f" (extrapolated from {format_duration(budget.days * DAY)}; a day or more of logs gives a better model)"
    return f"{text}."
