"""A training run as the user sees it: progress, then what was learned."""

import math
import textwrap
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import click

from zeekml.commands.dividing import open_shards
from zeekml.commands.terminal import describe_notice, describe_survey, progress_bars, warn
from zeekml.errors import ZeekmlError
from zeekml.incidents.evidence_store import EvidenceStore
from zeekml.incidents.notice import Notice
from zeekml.logs.locality import Locality
from zeekml.logs.reader import ConnLog
from zeekml.models.kinds import SOVAE
from zeekml.scoring.describe import describe_budget
from zeekml.scoring.model import Model
from zeekml.shards import survey_shards
from zeekml.store import load_model, save_model
from zeekml.units import counted, format_time
from zeekml.versions import check_folder, read_version, use_version, version_marks
from zeekml_training.alerted import Alerted
from zeekml_training.comparison import compare
from zeekml_training.learn import Plan, learn
from zeekml_training.remembering import Remembered, remember
from zeekml_training.replay import MAX_LISTED

_SHOWN = 10
_NO_PROOF = (
    "What was learned now counts as usual, and may hold a quiet attack; `zeekml hunt` lists the log's weaker leads."
)


def train_into(
    folder: Path,
    log: ConnLog,
    locality: Locality,
    plan: Plan,
    evidence: EvidenceStore,
    *,
    learn_alerted: bool = False,
    force: bool = False,
    remember_for: float | None = None,
    jobs: int = 1,
    cluster: str | None = None,
) -> None:
    """Unless `force`, a model that is clearly worse than the one in use is saved and not put in use."""
    check_folder(folder)
    current = _model_in_use(folder, plan)
    marks = version_marks(folder)
    alerted = Alerted([] if learn_alerted else evidence.alerts_of(folder, marks), plan.rules, current)
    log.exclusions, remembered = [*log.exclusions, *[alerted] * alerted.has_cases], Remembered(None, [], [])
    if remember_for and current:
        locality = replace(locality, machines=current.locality.machines)
    with progress_bars() as bars, open_shards(log, jobs, cluster, bars) as shards:
        survey = log.read_with(lambda: survey_shards(shards, locality))
        if remember_for and current:
            remembered = remember(folder, current, survey.last - remember_for)
        # That an --exclude covered nothing may show a mistake in it.
        counts = {text: count for text, count in log.reading.excluded.items() if count or text != alerted.text}
        left_out = [f"{text}: {counted(count, 'flow')} left out" for text, count in counts.items()]
        warn([*log.damage.describe(), *left_out, *remembered.warnings])
        learned = learn(shards, survey, plan, remembered.baseline)
    model, worse = alerted.restore(learned.model), list[str]()
    model = replace(model, training=model.training | {"alerted": list(alerted.incidents)[:MAX_LISTED]})
    lines = [*describe_survey(survey), *_describe_features(model)]
    if remembered.versions:
        model = replace(model, training=model.training | {"remembers": remembered.versions})
        lines.append(f"Remembers: version {', '.join(str(version) for version, _ in remembered.versions)}")
    if current:
        text, worse = compare(replace(learned, model=model), current, plan.rules)
        lines.append(f"Compared:  {text}")
    version = save_model(replace(model, training=model.training | {"worse": worse}) if worse else model, folder)
    if force or not worse:
        use_version(folder, version)
    suspects = [replace(notice, evidence=notice.evidence | {"in_training": True}) for notice in learned.suspects]
    warn(evidence.try_to_keep(suspects, f"{folder.absolute()}, in training version {version}"))
    lines += [f"Model:     {folder} (version {version})", "", *_describe_suspects(learned.suspects)]
    click.echo("\n".join([*lines, describe_budget(model.budget)]))
    if worse and not force:
        raise ZeekmlError(
            f"version {version} is saved, but is not put in use, since {', and '.join(worse)}. "
            f"To use it anyway: zeekml model use {version}"
        )


def end_of_training(folder: Path) -> float:
    """Say and return when the log of the version in use ended, if there is one."""
    try:
        last = float(read_version(folder).manifest["training"]["last"])
    except ZeekmlError:
        return -math.inf
    warn([f"Reading only flows after {format_time(last)}, where the last training ended; --since overrides this."])
    return last


def _model_in_use(folder: Path, plan: Plan) -> Model | None:
    try:
        return load_model(folder, plan.device, plan.notices_per_day)
    except ZeekmlError:  # there is none, or it is damaged and anything is better
        return None


def _describe_features(model: Model) -> list[str]:
    def wrapped(title: str, text: str, dropped: Iterable[str]) -> str:
        text = f"{title:<11}{text}; dropped as redundant: {', '.join(dropped) or 'none'}"
        return textwrap.fill(text, 100, subsequent_indent=" " * 11)

    lines, selection, pruned = [], model.training["selection"], model.training["pruned"]
    if SOVAE in model.learned:
        split = f"{len(selection['x_i'])} related features (X_I) and {len(selection['x_ii'])} others (X_II)"
        lines.append(wrapped("SOVAE:", f"scores relations on {split}", selection["dropped"]))
    if sequence := next((scorer for name, scorer in model.learned.items() if name != SOVAE), None):
        lines.append(wrapped("Sequence:", f"scores hosts on {len(sequence.features)} features", pruned))
    return lines


def _describe_suspects(suspects: list[Notice]) -> list[str]:
    if not suspects:
        return [_NO_PROOF]
    more = f"and {len(suspects) - _SHOWN:,} more, which `zeekml model show` lists" * (len(suspects) > _SHOWN)
    return [
        f"Left out {counted(len(suspects), 'suspicious incident')}, which would raise a notice if seen again; "
        'mute any that is harmless ("before" means in the rest of this log):',
        *map(describe_notice, suspects[:_SHOWN]),
        *[more] * bool(more),
        _NO_PROOF,
    ]
