"""A sequence model's view of a host: how far over its own usual each of its latest intervals is, and its role."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zeekml.baseline.baseline import HostBaseline
from zeekml.constants import NOTABLE
from zeekml.models.detector import Detector
from zeekml.scoring.findings import Scored, excess, length, write_findings
from zeekml.summaries.measures import HOST_MEASURES, PLACES, Kind
from zeekml.summaries.summariser import Summaries
from zeekml.tables import distinct, hash_rows

_NAMES = tuple(measure.name for measure in HOST_MEASURES)
_ROLE = ("outside_peers", "calls_made", "calls_served")  # by its usual amounts of these, a host is like others
FEATURES = (*_NAMES, *(f"usual_{name}" for name in _ROLE))
ESSENTIAL = tuple(measure.name for measure in HOST_MEASURES if measure.kind != Kind.CONTEXT)

_MEASURES = np.array([PLACES[name] for name in _NAMES])
_UNITS = np.array([measure.unit for measure in HOST_MEASURES], np.float32)
_TELLS = np.isin(_NAMES, ESSENTIAL)
SCALE = 4.0  # the model rebuilds values up to this


def host_inputs(intervals: NDArray[np.float32], usual: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return [summaries, steps, FEATURES]."""
    role = np.log1p(usual / _UNITS).take([_NAMES.index(name) for name in _ROLE], axis=1) / 2
    steps = np.broadcast_to(role[:, None], (*intervals.shape[:2], len(_ROLE)))
    return np.concatenate([excess(intervals, usual[:, None], _UNITS), steps], 2)


@dataclass(frozen=True)
class HostScorer:
    name: str
    detector: Detector
    features: tuple[str, ...]
    error_of_one: float  # the length of the errors that is a surprise of 1
    baseline: HostBaseline

    def errors(self, inputs: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return how far each measure is over what the model expects, in all steps, and the mean absolute error."""
        columns = [FEATURES.index(name) for name in self.features]
        raw, by_feature = self.detector.errors(inputs.take(columns, axis=2) / np.float32(SCALE))
        errors = np.zeros_like(inputs)
        errors[..., columns] = SCALE * np.maximum(by_feature, 0)
        errors = np.ascontiguousarray(errors[..., : len(_NAMES)].transpose(0, 2, 1))  # [summaries, measures, steps]
        # Activity that has ended has no current flow for a finding to name.
        goes_on = inputs[:, -1, : len(_NAMES)] >= inputs[..., : len(_NAMES)].max(1, initial=0) / 3
        return length(errors) * goes_on * _TELLS, raw.mean(1)

    def score(self, summaries: Summaries) -> Scored:
        usual = self.baseline.of(summaries.calls["host"][summaries.host_rows])
        inputs = host_inputs(summaries.intervals, usual)
        # Hosts that have only just appeared are mostly alike, and under forged addresses there is one for each flow.
        firsts, places = distinct(hash_rows(inputs))
        errors, raw = (values.take(places, axis=0) for values in self.errors(inputs[firsts]))
        whole = length(errors) / np.float32(self.error_of_one)
        # A finding names a flow, so it rests only on the counts that this flow added to.
        errors *= summaries.host_fed[:, None] >> np.arange(len(_NAMES), dtype=np.uint32) & 1
        surprises = length(errors) / np.float32(self.error_of_one)
        rows = np.flatnonzero(surprises >= NOTABLE)
        unusual = inputs[rows, :, : len(_NAMES)] > 0
        amounts = (summaries.intervals[rows] * unusual).sum(1), (usual[rows, None] * unusual).sum(1)
        findings = write_findings(
            self.name, summaries.host_rows[rows], surprises[rows], _MEASURES, errors[rows], *amounts
        )
        return Scored(findings, summaries.host_rows, np.column_stack([whole, raw]))
