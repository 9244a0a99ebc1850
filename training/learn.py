"""Training, from a log to a model. Each shard's flows are gone through four times, and never held in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from zeekml.baseline.baseline import Baseline, HostBaseline
from zeekml.errors import ZeekmlError
from zeekml.incidents.allowlist import Rule
from zeekml.incidents.notice import Notice
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.logs.survey import Survey
from zeekml.models.device import prepare_device
from zeekml.models.kinds import COUNTERS, DEFAULT_DETECTORS, SOVAE, TITLES
from zeekml.scoring import hosts, relations
from zeekml.scoring.budget import Budget, default_notices_per_day
from zeekml.scoring.busy_hosts import BusyHosts
from zeekml.scoring.counters import Counters
from zeekml.scoring.findings import Scorer
from zeekml.scoring.model import Model
from zeekml.shards import Shards
from zeekml.stages import Stages
from zeekml.summaries.calls import read_calls, views_of
from zeekml.summaries.summariser import Summariser
from zeekml.units import DAY

from .calibration import Fitting, fit_host_scorer, fit_relation_scorer
from .gathering import DistantBaselines, Gathered, gather_peaks
from .hunting.hunt import add_up, implants
from .parts import PARTS, Parts, distant
from .presets import PAPER, SENSOR
from .profiling import PROFILED, Profiler
from .replay import Replayed, conclude_replay, replay
from .sampling import Sampler
from .selection import prune_correlated, select_by_communities

_MIC_ROWS = 1000


@dataclass(frozen=True)
class Plan:
    """What the user chose."""

    device: torch.device
    seed: int = 0
    notices_per_day: float | None = None
    detectors: tuple[str, ...] = DEFAULT_DETECTORS
    preset: str = "default"
    rules: tuple[Rule, ...] = ()  # what is harmless, however it looks


@dataclass(frozen=True)
class Learned:
    model: Model
    suspects: list[Notice]
    recent: Callable[[], list[tuple[Flows, Model]]]  # the log's end, with a model that has not seen it


def learn(shards: Shards, survey: Survey, plan: Plan, remembered: Baseline | None = None) -> Learned:
    """What is `remembered` from earlier logs stays familiar."""
    if survey.shortfall:
        raise ZeekmlError(survey.shortfall)
    seed, locality, parts, stage = plan.seed, survey.locality, Parts(survey, shards.count > 1), shards.stage
    totals = add_up(shards, survey, seed)
    # What was there from the start is familiar to every part of the log, so the replay cannot find it.
    residents, relation_totals = (
        implants(totals, plan.rules, plan.device, seed, stage),
        totals.relations.select(PROFILED),
    )
    del totals
    gathered = Gathered(
        parts, shards.map("Learning hosts and services", partial(gather_peaks, parts, locality, seed)), remembered
    )
    baselines = DistantBaselines(gathered, parts, stage("Working out what is usual"))
    (sampler, profiler), *others = shards.map("Summarising", partial(_summarise, baselines, parts, locality, seed))
    for other_sampler, other_profiler in others:
        sampler.take_in(other_sampler)
        profiler.take_in(other_profiler)

    budget = Budget(default_notices_per_day(survey.local_hosts), survey.local_hosts, max(survey.seconds, 1) / DAY)
    scorers, chosen = _fit_scorers(sampler, plan, budget.notices_per_day * budget.days, locality.uses_names, stage)
    model = Model(scorers, gathered.baseline(), BusyHosts(), locality, budget.of(plan.notices_per_day), seed, {})

    unaware = _Unaware(baselines, [sampler.host_baseline(distant(part)) for part in range(PARTS)])
    dry_run = conclude_replay(
        shards.map("Replaying the log", partial(_replay, unaware, model.on(torch.device("cpu")), parts, plan)), parts
    )
    implanted = [key for lead in residents for key in lead.all_relations.tolist()]
    model = replace(model, profiles=profiler.profiles(relation_totals, [*implanted, *dry_run.left_out["key"]]))
    if len(dry_run.left_out) or residents:
        gathered.leave_out(dry_run.left_out)
        gathered.forget(implanted)
        model = replace(model, baseline=gathered.baseline())
    pairs = {(lead.notice.src, lead.notice.dst) for lead in residents}
    suspects = [lead.notice for lead in residents]
    suspects += [
        each for each in dry_run.suspects if each.evidence["about"] != "relation" or (each.src, each.dst) not in pairs
    ]
    training = {
        "flows": survey.flows,
        "first": survey.first,
        "last": survey.last,
        "local_hosts": survey.local_hosts,
        "services": survey.services,
        "preset": plan.preset,
        **chosen,
        "alerted": [],
        "left_out": [notice.msg for notice in suspects],
    }
    budget = replace(model.budget, counts=dry_run.counts, worst_host=dry_run.worst_host)
    model = replace(model, budget=budget, busy_hosts=dry_run.busy_hosts, training=training)
    model = replace(model, own_baseline=gathered.own_baseline()) if remembered else model
    recent = [dry_run.recent] * bool(len(dry_run.recent))
    return Learned(model, suspects, lambda: [(flows, each) for flows, each, _ in unaware.models(model, recent)])


class _Unaware(NamedTuple):
    """What a model would know without each part of the log and its neighbours."""

    baselines: DistantBaselines
    host_baselines: list[HostBaseline]

    def models(self, model: Model, log: Iterable[Flows]) -> Iterator[tuple[Flows, Model, int]]:
        for flows, baseline, part in self.baselines.beside(log):
            yield flows, model.with_baselines(baseline, self.host_baselines[part]), part


def _summarise(
    baselines: DistantBaselines, parts: Parts, locality: Locality, seed: int, log: Iterable[Flows]
) -> tuple[Sampler, Profiler]:
    sampler, profiler = Sampler(seed), Profiler(locality)
    views = [(view, Summariser(seed), parts.new_clock()) for view in views_of(locality)]
    for flows, baseline, part in baselines.beside(log):
        for view, summariser, clock in reversed(views):
            sampler.add(summariser.summarise(calls := read_calls(flows, view, clock), baseline), part)
        profiler.add(calls)
    return sampler, profiler


def _replay(unaware: _Unaware, model: Model, parts: Parts, plan: Plan, log: Iterable[Flows]) -> Replayed:
    """A cluster's worker may have no GPU, though the machine that fits the models has."""
    device = prepare_device("cpu" if plan.device.type == "cpu" else "auto")
    return replay(unaware.models(model.on(device), log), parts, plan.seed, plan.rules)


def _fit_scorers(
    sampler: Sampler, plan: Plan, expected: float, uses_names: bool, stage: Stages
) -> tuple[dict[str, Scorer], dict[str, Any]]:
    """Return them, and a record of the features that were chosen."""
    advance, of_relations, of_hosts = stage("Selecting features"), sampler.relations(), sampler.hosts()

    def usable(inputs: NDArray[np.float32], names: tuple[str, ...]) -> tuple[NDArray[np.float32], tuple[str, ...]]:
        wanted = [uses_names or name not in relations.NEED_NAMES for name in names]
        return inputs.compress(wanted, axis=1), tuple(compress(names, wanted))

    table, names = usable(of_relations.inputs, relations.FEATURES)
    selection = select_by_communities(table, names, (*relations.ESSENTIAL, *relations.NEED_NAMES), plan.seed, _MIC_ROWS)
    table, host_features = usable(of_hosts.inputs[:, -1], hosts.FEATURES)
    pruned = prune_correlated(table, host_features, hosts.ESSENTIAL)
    advance(1)
    scorers: dict[str, Scorer] = {COUNTERS: Counters()}
    for name in plan.detectors:
        recipe = (PAPER if plan.preset == "paper" else SENSOR)[name]
        fitting = Fitting(recipe, plan.seed, plan.device, expected, stage(f"Fitting {TITLES[name]}"))
        if name == SOVAE:
            scorers[name] = fit_relation_scorer(of_relations, selection, fitting)
        else:
            features = tuple(feature for feature in host_features if feature not in pruned)
            scorers[name] = fit_host_scorer(name, of_hosts, features, sampler.host_baseline(), fitting)
    return scorers, {"selection": asdict(selection), "pruned": {name: twin for name, (twin, _) in pruned.items()}}
