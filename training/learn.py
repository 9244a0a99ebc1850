"""Training, from a log to a model. The log is read four or five times, and never held in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch

from zeekml.alerts.notice import Notice
from zeekml.errors import ZeekmlError
from zeekml.features.catalog import EXCESS_FEATURES, FEATURES
from zeekml.features.context import new_context
from zeekml.features.extract import measure
from zeekml.features.knowledge import Knowledge, no_knowledge
from zeekml.features.windows import WINDOW
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.logs.survey import Survey
from zeekml.models.budget import Budget, default_notices_per_day
from zeekml.models.cnn_bilstm_ae import CnnBiLstmConfig
from zeekml.models.habits import Habits
from zeekml.models.model import Model
from zeekml.models.sovae import SovaeConfig
from zeekml.units import DAY

from .calibration import calibrate, fit_scaler
from .fitting import Advance, fit_sequence, fit_sovae
from .habits import HabitTable
from .parts import PARTS, in_parts
from .peaks import PeakTable
from .replay import Replay, replay
from .sampling import Sampler, excess_over_floors
from .selection import Selection, prune_correlated, select_by_communities

Stages = Callable[[str], Advance]  # starts a named stage of the work

_MIN_WINDOWS = 16


@dataclass(frozen=True)
class Learned:
    model: Model
    selection: Selection
    pruned: dict[str, str]
    suspects: list[Notice]


def learn(
    log: Iterable[Flows],
    survey: Survey,
    seed: int,
    device: torch.device,
    stage: Stages,
    notices_per_day: float | None = None,
) -> Learned:
    if survey.shortfall:
        raise ZeekmlError(survey.shortfall)

    def parts(title: str) -> Iterator[tuple[Flows, int]]:
        return in_parts(log, survey.flows, stage(title))

    knowledge, without_part = _gather_knowledge(parts("Learning hosts and services"), survey.locality, seed)

    def judged(title: str) -> Iterator[tuple[Flows, Knowledge, int]]:
        """Each part is judged by what the others know, so that training too meets things for the first time."""
        return ((flows, without_part[part], part) for flows, part in parts(title))

    sampler, habits = _sample(judged("Measuring flows"), survey.locality, Sampler(seed, quarter=0), seed)
    if len(sampler.windows.fit.values) < _MIN_WINDOWS:  # nearly all the traffic may be one pair's, and held out
        sampler, _ = _sample(judged("Measuring flows"), survey.locality, Sampler(seed, quarter=1), seed)
    flows, windows = sampler.flows, sampler.windows
    if len(windows.fit.values) < _MIN_WINDOWS:
        raise ZeekmlError(
            f"too little ordinary traffic to learn from: training needs {_MIN_WINDOWS} runs of {WINDOW} flows by one "
            f"local host, and found {len(windows.fit.values)}; give a longer log, or check --local-nets"
        )

    advance = stage("Selecting features")
    table = np.log1p(flows.fit.values)
    selection = select_by_communities(table, FEATURES, EXCESS_FEATURES, seed)
    pruned = prune_correlated(table, FEATURES, EXCESS_FEATURES)
    advance(1)

    features = selection.x_i + selection.x_ii
    scaler = fit_scaler(values := flows.fit.columns(features), features)
    config = SovaeConfig(len(selection.x_i), len(selection.x_ii))
    detector = fit_sovae(scaler(values), config, seed, device, stage("Fitting SOVAE"))
    sovae = calibrate(detector, features, scaler, flows, sampler.is_held_out)

    features = tuple(name for name in FEATURES if name not in pruned)
    scaler = fit_scaler(values := windows.fit.columns(features), features)
    autoencoder = fit_sequence(
        scaler(values), CnnBiLstmConfig(len(features)), seed, device, stage("Fitting CNN-BiLSTM-AE")
    )
    sequence = calibrate(autoencoder, features, scaler, windows, sampler.is_held_out)
    del sampler, flows, windows

    hosts, days = survey.local_hosts, max(survey.seconds, 1) / DAY
    budget = Budget(notices_per_day or default_notices_per_day(hosts), hosts, days)
    model = Model(sovae, sequence, knowledge, survey.locality, habits, budget, seed, {})
    dry_run = replay(model, judged("Replaying the log"))
    if dry_run.suspects:
        knowledge = _gather_without_suspects(judged("Leaving out what is suspicious"), model, dry_run)
    training = {
        "flows": survey.flows,
        "first": survey.first,
        "last": survey.last,
        "local_hosts": survey.local_hosts,
        "selection": asdict(selection),
        "pruned": pruned,
        "left_out": [notice.msg for notice in dry_run.suspects],
    }
    model = replace(
        model,
        knowledge=knowledge,
        budget=replace(budget, counts=dry_run.counts, worst_host=dry_run.worst_host),
        training=training,
    )
    return Learned(model, selection, pruned, dry_run.suspects)


def _gather_knowledge(
    parts: Iterable[tuple[Flows, int]], locality: Locality, seed: int
) -> tuple[Knowledge, list[Knowledge]]:
    """Return what the whole log knows, and what it would know without each part."""
    tables, context, nothing = [PeakTable() for _ in range(PARTS)], new_context(seed), no_knowledge()
    for flows, part in parts:
        tables[part].add(measure(flows, locality, nothing, context))
    others = [PeakTable.knowledge(table for table in tables if table is not left_out) for left_out in tables]
    return PeakTable.knowledge(tables), others


def _sample(
    batches: Iterable[tuple[Flows, Knowledge, int]], locality: Locality, sampler: Sampler, seed: int
) -> tuple[Sampler, Habits]:
    context, habits = new_context(seed), HabitTable()
    for flows, knowledge, part in batches:
        excess = excess_over_floors(batch := measure(flows, locality, knowledge, context))
        sampler.add(batch, excess)
        habits.add(batch, excess, part)
    return sampler, habits.habits()


def _gather_without_suspects(
    batches: Iterable[tuple[Flows, Knowledge, int]], model: Model, dry_run: Replay
) -> Knowledge:
    table, context = PeakTable(), new_context(model.seed)
    as_judged, nothing = new_context(model.seed), no_knowledge()
    for flows, knowledge, part in batches:
        innocent = ~dry_run.is_suspect(measure(flows, model.locality, knowledge, as_judged), part)
        table.add(measure(flows.take(np.flatnonzero(innocent)), model.locality, nothing, context))
    return PeakTable.knowledge([table])
