"""SOVAE's view of a relation: how far over the usual its totals are, how new it is, and of what kind."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zeekml.logs.flows import Direction
from zeekml.models.detector import Detector
from zeekml.models.kinds import SOVAE
from zeekml.scoring.findings import NOTABLE, Scored, excess, length, write_findings
from zeekml.summaries.measures import BY_NAME, MEASURES, PLACES
from zeekml.summaries.summariser import Summaries

_CALLS = ("calls", "rush", "failures", "returns", "steady_hours", "repeats", "beats")
SIZES = (*_CALLS, "seconds", "busy", "packets", "sent", "received", "names", "name_bytes", "odd_records")
_ACCESS = ("first_access", "first_access_by_anyone")
_NOVELTY = ("new_for_host", "new_for_network", "new_port_for_host", "new_port_for_network")
_KINDS = ("is_outbound", "is_internal", "is_inbound", "is_unrecognised", "is_failing", "is_lookup", "is_unresolved")
ESSENTIAL = (*SIZES, *_ACCESS, "clockwork", *_NOVELTY)  # an attack may show in just one, so selection keeps them
FEATURES = (*ESSENTIAL, *_KINDS)
NEED_NAMES = (*BY_NAME, "is_unresolved")

_WAYS = (Direction.OUTBOUND, Direction.INTERNAL, Direction.INBOUND)
_MEASURES = np.array([PLACES[name] for name in (*SIZES, *_ACCESS)])
_UNITS = np.array([MEASURES[PLACES[name]].unit for name in SIZES], np.float32)
# Times the unit: for time connected where that is usual, for bytes from outside, for bytes sent in DNS names, and for
# bursts of calls to a service that the host knows.
_IDLE, _DOWNLOADS, _NAMES, _KNOWN = 300, 1e5, 0.02, 2
_CLOCKWORK = 1.5  # the weight of calls that are both steady and alike
_DAILY = 2.1  # the excess of steady hours that one call a day reaches, as checks for updates do
_PUBLIC, _KNOCKING = 0.6, 0.3  # the weights of outsiders' calls to a public service and to a closed port
# Inputs are in natural-log units, and these are worth as much as being e to this power times too large.
_FIRST_ACCESS, _NEW_PEER, _NEW_PORT = 3.0, 1.0, 2.0
_FULLY_NEW_FROM = 3.5  # the length of the sizes; tiny new relations come and go all day
SCALE = 8.0  # the decoders rebuild values up to this
_STEPS = 8  # in each log unit; inputs are rounded, so that summaries which are alike are scored once
_FINGERPRINT = np.random.default_rng(0).integers(2**63, size=len(FEATURES), dtype=np.uint64) * 2 + 1


def relation_inputs(summaries: Summaries) -> NDArray[np.float32]:
    """Return a column for each of FEATURES."""
    calls, facts = summaries.calls, summaries.facts
    observed, usual = (values.take(_MEASURES, axis=1) for values in (summaries.observed, summaries.usual))
    outbound, internal, inbound = (calls["direction"] == way for way in _WAYS)
    units = np.tile(_UNITS, (len(calls), 1))
    units[calls["is_kept_open"], SIZES.index("seconds")] *= _IDLE
    units[~(internal | calls["is_access"]), SIZES.index("received")] *= _DOWNLOADS
    units[calls["is_lookup"], SIZES.index("sent")] *= _NAMES
    units[(facts["own_hours"] > 0) & ~calls["is_access"], SIZES.index("rush")] *= _KNOWN
    sizes = excess(observed[:, : len(SIZES)], usual[:, : len(SIZES)], units)
    is_failing = facts["failed_share"] > 0.5
    # Bots make these calls all day.
    sizes[inbound & (facts["shared_hours"] > 0), : len(_CALLS)] *= _PUBLIC
    sizes[inbound & (facts["shared_hours"] == 0) & is_failing, : len(_CALLS)] *= _KNOCKING
    access = observed[:, len(SIZES) :] * np.where(facts["may_have_moved"], _FIRST_ACCESS / 3, _FIRST_ACCESS)[:, None]
    # A person's calls may be steady and alike now and then. A program's nearly all are.
    counts, steady, alike = (SIZES.index(name) for name in ("calls", "beats", "repeats"))
    share = np.minimum(observed[:, steady], observed[:, alike]) / np.maximum(observed[:, counts], 1)
    over_days = 2 * (sizes[:, SIZES.index("steady_hours")] - _DAILY)
    clockwork = _CLOCKWORK * np.minimum(sizes[:, steady], sizes[:, alike]).clip(over_days) * np.minimum(share, 1)
    large = np.minimum(length(sizes) / _FULLY_NEW_FROM, 1)
    # A new port matters less if Zeek knows the protocol that is spoken on it.
    new_port = large * np.where(calls["is_recognised"], _NEW_PORT / 2, _NEW_PORT)
    novelty = (
        *(large * _NEW_PEER / (1 + facts[name]) for name in ("own_hours", "shared_hours")),
        *(new_port / (1 + facts[name]) for name in ("host_service_hours", "service_hours")),
    )
    traits = outbound & ~calls["is_recognised"], is_failing, calls["is_lookup"], calls["is_unresolved"]
    inputs = np.column_stack(
        [sizes, access, clockwork, *novelty, outbound, internal, inbound, *(large * each for each in traits)]
    )
    rounded: NDArray[np.float32] = (np.rint(inputs * _STEPS) / _STEPS).astype(np.float32)
    return rounded


def fingerprints(inputs: NDArray[np.float32]) -> NDArray[np.uint64]:
    prints: NDArray[np.uint64] = np.einsum("ij,j->i", (inputs * _STEPS).astype(np.uint16), _FINGERPRINT)
    return prints


@dataclass(frozen=True)
class RelationScorer:
    detector: Detector
    features: tuple[str, ...]  # X_I, then X_II
    error_of_one: float  # the length of the errors that is a surprise of 1

    def errors(self, inputs: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return how far each of FEATURES is over what the model expects, and SOVAE's two raw errors."""
        columns = [FEATURES.index(name) for name in self.features]
        raw, by_feature = self.detector.errors(inputs.take(columns, axis=1) / np.float32(SCALE))
        errors = np.zeros_like(inputs)
        errors[:, columns] = SCALE * by_feature
        return errors, raw

    def score(self, summaries: Summaries) -> Scored:
        inputs = relation_inputs(summaries)
        _, distinct, places = np.unique(fingerprints(inputs), return_index=True, return_inverse=True)
        errors, raw = self.errors(inputs[distinct])
        scores = np.column_stack([length(errors) / np.float32(self.error_of_one), raw]).take(places, axis=0)
        rows = np.flatnonzero(scores[:, 0] >= NOTABLE)
        # Where novelty is all that the model misses, the largest sizes still give the reasons.
        blame = (errors[places[rows]] + inputs[rows] / 10)[:, : len(_MEASURES)].astype(np.float32)
        amounts = (values[rows].take(_MEASURES, axis=1) for values in (summaries.observed, summaries.usual))
        findings = write_findings(SOVAE, rows, scores[rows, 0], _MEASURES, blame, *amounts)
        return Scored(findings, np.arange(len(scores)), scores)
