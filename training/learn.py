"""Training, from a log to a model. The log is read four or five times, and never held in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np

from zeekml.alerts.notice import Notice
from zeekml.errors import ZeekmlError
from zeekml.features.context import new_context
from zeekml.features.extract import measure
from zeekml.features.knowledge import Knowledge, no_knowledge
from zeekml.features.windows import WINDOW
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.logs.survey import Survey
from zeekml.models.budget import Budget, default_notices_per_day
from zeekml.models.habits import Habits
from zeekml.models.model import Model
from zeekml.units import DAY

from .fitting import Stages, no_stages
from .habits import HabitTable
from .history import History, Judged
from .members import Plan, fit_members
from .parts import in_parts
from .peaks import PeakTable
from .replay import Replay, replay
from .sampling import Sampler, excess_over_floors

_MIN_WINDOWS = 16


@dataclass(frozen=True)
class Learned:
    model: Model
    suspects: list[Notice]
    recent: list[tuple[Flows, Knowledge]]


def learn(log: Iterable[Flows], survey: Survey, plan: Plan, stage: Stages = no_stages) -> Learned:
    if survey.shortfall:
        raise ZeekmlError(survey.shortfall)
    seed, locality = plan.seed, survey.locality
    history = History(in_parts(log, survey.flows, stage("Learning hosts and services")), locality, seed)

    def judged(title: str) -> Iterator[tuple[Flows, Knowledge, int]]:
        return history.judge(in_parts(log, survey.flows, stage(title)))

    sampler, habits = _sample(judged("Measuring flows"), locality, Sampler(seed, quarter=0), seed)
    if len(sampler.windows.fit.values) < _MIN_WINDOWS:  # nearly all the traffic may be one pair's, and held out
        sampler, _ = _sample(judged("Measuring flows"), locality, Sampler(seed, quarter=1), seed)
    if (windows := len(sampler.windows.fit.values)) < _MIN_WINDOWS:
        raise ZeekmlError(
            f"too little ordinary traffic to learn from: training needs {_MIN_WINDOWS} runs of {WINDOW} flows by one "
            f"local host, and found {windows}; give a longer log, or check --local-nets"
        )
    members, selection, pruned = fit_members(sampler, plan, stage)
    del sampler

    hosts, days = survey.local_hosts, max(survey.seconds, 1) / DAY
    budget = Budget(default_notices_per_day(hosts), hosts, days).of(plan.notices_per_day)
    model = Model(members, history.knowledge(), locality, habits, budget, seed, {})
    dry_run = replay(model, judged("Replaying the log"), plan.rules)
    if dry_run.suspects:
        knowledge = _gather_without_suspects(judged("Leaving out what is suspicious"), model, dry_run)
        model = replace(model, knowledge=knowledge)
    training = {
        "flows": survey.flows,
        "first": survey.first,
        "last": survey.last,
        "local_hosts": survey.local_hosts,
        "services": survey.services,
        "preset": plan.preset,
        "selection": asdict(selection),
        "pruned": {name: twin for name, (twin, _) in pruned.items()},
        "alerted": [],
        "left_out": [notice.msg for notice in dry_run.suspects],
    }
    budget = replace(budget, counts=dry_run.counts, worst_host=dry_run.worst_host)
    return Learned(replace(model, budget=budget, training=training), dry_run.suspects, dry_run.recent)


def _sample(batches: Judged, locality: Locality, sampler: Sampler, seed: int) -> tuple[Sampler, Habits]:
    context, habits = new_context(seed), HabitTable()
    for flows, knowledge, part in batches:
        excess = excess_over_floors(batch := measure(flows, locality, knowledge, context))
        sampler.add(batch, excess)
        habits.add(batch, excess, part)
    return sampler, habits.habits()


def _gather_without_suspects(batches: Judged, model: Model, dry_run: Replay) -> Knowledge:
    table, context = PeakTable(), new_context(model.seed)
    as_judged, nothing = new_context(model.seed), no_knowledge()
    for flows, knowledge, part in batches:
        innocent = ~dry_run.is_suspect(measure(flows, model.locality, knowledge, as_judged), part)
        table.add(measure(flows.take(np.flatnonzero(innocent)), model.locality, nothing, context))
    return PeakTable.knowledge([table])
