"""Simpler detectors on the same flows, for the ablation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import IsolationForest
from torch import Tensor, nn

from benchmarks.cases import Network, Tally
from zeekml.incidents.notice import Notice
from zeekml.features.catalog import FEATURES, FLOW_FEATURES
from zeekml.features.context import new_context
from zeekml.features.extract import Measured, measure
from zeekml.features.windows import WINDOW, Windows
from zeekml.logs.addresses import format_address
from zeekml.logs.flows import Flows
from zeekml.models.behaviours import BEHAVIOURS
from zeekml.models.detector import Detector
from zeekml.models.ensemble import Member, Scaler
from zeekml.models.kinds import DEFAULT_DETECTORS, SOVAE
from zeekml.scoring.model import Model
from zeekml_training.calibration import fit_scaler
from zeekml_training.fitting import fit_detector
from zeekml_training.presets import SENSOR


class _BeyondPeak(Detector):
    """Its error is how far each feature lies over its highest value in training."""

    block = 1024

    def __init__(self) -> None:
        super().__init__()
        self.anchor = nn.Parameter(torch.zeros(1))  # tells the device

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return x[..., :1], x


def plain_threshold(model: Model) -> Model:
    """The same excess features, floors and episodes, with no model. A flow is odd once a count passes its peak."""
    sovae = model.members[SOVAE]
    peaks = dict(zip(sovae.features, sovae.scaler.low + sovae.scaler.span, strict=True))
    low = np.array([0 if name.startswith("excess") else peak for name, peak in peaks.items()], np.float32)
    floors = np.array([kind.floor for kind in BEHAVIOURS], np.float32)
    plain = Member(_BeyondPeak(), sovae.features, Scaler(low, np.ones_like(low)), floors, odd_from=0.0)
    return replace(model, members={SOVAE: plain})


def isolation_forest(network: Network, model: Model) -> Tally:
    forest = IsolationForest(random_state=0).fit(np.log1p(_measured(network.train, model).columns(FEATURES)))
    return _tally(network, model, lambda batch: -forest.score_samples(np.log1p(batch.columns(FEATURES))))


def without_context(network: Network, model: Model) -> Tally:
    """Both detectors on each flow's own features, scored by total error as in the papers."""
    batch, cpu = _measured(network.train, model), torch.device("cpu")
    scaler = fit_scaler(batch.columns(FLOW_FEATURES), FLOW_FEATURES)
    rows, windows = scaler(batch.columns(FLOW_FEATURES)), scaler(Windows(0).add(batch).columns(FLOW_FEATURES))
    sovae, sequence = (
        fit_detector(name, x, SENSOR[name], 0, cpu) for name, x in zip(DEFAULT_DETECTORS, (rows, windows), strict=True)
    )

    def errors(batch: Measured) -> NDArray[np.float32]:
        both, filled = np.zeros((len(batch), 2), np.float32), Windows(0).add(batch)
        both[:, 0] = sovae.errors(scaler(batch.columns(FLOW_FEATURES))).by_row[:, 0]
        both[filled.last_rows, 1] = (
            sequence.errors(scaler(filled.columns(FLOW_FEATURES))).by_row.reshape(-1, WINDOW).mean(1)
        )
        return both

    highest = errors(batch).max(0)
    return _tally(network, model, lambda batch: (errors(batch) / highest).max(1))


def _measured(flows: Flows, model: Model) -> Measured:
    return measure(flows, model.locality, model.knowledge, new_context(0))


def _tally(network: Network, model: Model, score: Callable[[Measured], NDArray[np.floating]]) -> Tally:
    """One notice for each pair of hosts. The threshold is chosen afterwards, to allow one false notice when quiet."""

    def worst_of_each_pair(name: str) -> tuple[Flows, NDArray[np.floating]]:
        scores = score(batch := _measured(network.cases[name].flows, model))
        order = np.argsort(-scores, kind="stable")
        rows = order[np.sort(np.unique(batch.keys["pair"][order], return_index=True)[1])]
        return batch.flows[rows], scores[rows]

    threshold = worst_of_each_pair("quiet")[1][1]

    def raise_notices(name: str) -> list[Notice]:
        flows, scores = worst_of_each_pair(name)
        return [
            Notice(
                0, "", "", "", uid=flow["uid"], src=format_address(flow["orig_h"]), dst=format_address(flow["resp_h"])
            )
            for flow in flows[scores > threshold]
        ]

    return network.tally(raise_notices)
