"""Training, from a log to a model. The log is read four times, and never held in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch

from zeekml.errors import ZeekmlError
from zeekml.features.catalog import EXCESS_FEATURES, FEATURES
from zeekml.features.context import new_context
from zeekml.features.extract import measure
from zeekml.features.knowledge import Knowledge, no_knowledge
from zeekml.features.windows import WINDOW
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.logs.survey import Survey
from zeekml.models.cnn_bilstm_ae import CnnBiLstmConfig
from zeekml.models.model import Model
from zeekml.models.sovae import SovaeConfig

from .calibration import calibrate, fit_scaler
from .fitting import Advance, fit_sequence, fit_sovae
from .parts import PARTS, in_parts
from .peaks import PeakTable
from .replay import Replay, replay
from .sampling import Sampler
from .selection import Selection, prune_correlated, select_by_communities

Stages = Callable[[str], Advance]  # starts a named stage of the work

_MIN_WINDOWS = 16


@dataclass(frozen=True)
class Learned:
    model: Model
    selection: Selection
    pruned: dict[str, str]
    replay: Replay


def learn(log: Iterable[Flows], survey: Survey, seed: int, device: torch.device, stage: Stages) -> Learned:
    if survey.shortfall:
        raise ZeekmlError(survey.shortfall)

    def parts(title: str) -> Iterator[tuple[Flows, int]]:
        return in_parts(log, survey.flows, stage(title))

    knowledge, without_part = _gather_knowledge(parts("Learning hosts and services"), survey.locality, seed)

    def judged(title: str) -> Iterator[tuple[Flows, Knowledge]]:
        """Each part is judged by what the others know, so that training too meets things for the first time."""
        return ((flows, without_part[part]) for flows, part in parts(title))

    sampler = _sample(judged("Measuring flows"), survey.locality, Sampler(seed, quarter=0), seed)
    if len(sampler.windows.fit.values) < _MIN_WINDOWS:  # nearly all the traffic may be one pair's, and held out
        sampler = _sample(judged("Measuring flows"), survey.locality, Sampler(seed, quarter=1), seed)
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
    sovae = calibrate(detector, features, scaler, flows.held_out, sampler.is_held_out)

    features = tuple(name for name in FEATURES if name not in pruned)
    scaler = fit_scaler(values := windows.fit.columns(features), features)
    autoencoder = fit_sequence(
        scaler(values), CnnBiLstmConfig(len(features)), seed, device, stage("Fitting CNN-BiLSTM-AE")
    )
    sequence = calibrate(autoencoder, features, scaler, windows.held_out, sampler.is_held_out)
    del sampler, flows, windows

    model = Model(sovae, sequence, knowledge, survey.locality, 1.0, seed, {})
    dry_run = replay(model, judged("Replaying the log"), survey.seconds, survey.local_hosts)
    training = {
        "flows": survey.flows,
        "first": survey.first,
        "last": survey.last,
        "local_hosts": survey.local_hosts,
        "selection": asdict(selection),
        "pruned": pruned,
        "notices_per_day": [dry_run.daily_low, dry_run.daily_high],
    }
    return Learned(replace(model, threshold=dry_run.threshold, training=training), selection, pruned, dry_run)


def _gather_knowledge(
    parts: Iterable[tuple[Flows, int]], locality: Locality, seed: int
) -> tuple[Knowledge, list[Knowledge]]:
    """Return what the whole log knows, and what it would know without each part."""
    tables, context, nothing = [PeakTable() for _ in range(PARTS)], new_context(seed), no_knowledge()
    for flows, part in parts:
        tables[part].add(measure(flows, locality, nothing, context))
    others = [PeakTable.knowledge(table for table in tables if table is not left_out) for left_out in tables]
    return PeakTable.knowledge(tables), others


def _sample(batches: Iterable[tuple[Flows, Knowledge]], locality: Locality, sampler: Sampler, seed: int) -> Sampler:
    context = new_context(seed)
    for flows, knowledge in batches:
        sampler.add(measure(flows, locality, knowledge, context))
    return sampler
