"""SOVAE's view of a relation: how far over the usual its totals are, how new it is, and of what kind."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop
from zeekml.constants import (
    CLOCKWORK_WEIGHT,
    CLOSED_PORT_WEIGHT,
    DAILY_CALL_EXCESS,
    DOWNLOAD_LEEWAY,
    FIRST_ACCESS_EXCESS,
    FULLY_NEW_FROM,
    KEPT_OPEN_LEEWAY,
    KNOWN_RUSH_LEEWAY,
    LOOKUP_LEEWAY,
    NEW_PEER_EXCESS,
    NEW_PORT_EXCESS,
    NOTABLE,
    PUBLIC_WEIGHT,
)
from zeekml.logs.flows import Direction
from zeekml.models.detector import Detector
from zeekml.models.kinds import SOVAE
from zeekml.scoring.findings import Rows, Scored, length, one_excess, write_findings
from zeekml.summaries.measures import BY_NAME, MEASURES, PLACES
from zeekml.summaries.summariser import Summaries
from zeekml.tables import Record, Table, distinct, hash_rows

_CALLS = ("calls", "rush", "failures", "returns", "steady_hours", "repeats", "beats")
SIZES = (*_CALLS, "seconds", "busy", "packets", "sent", "received", "names", "name_bytes", "odd_records")
_ACCESS = ("first_access", "first_access_by_anyone")
_NOVELTY = ("new_for_host", "new_for_network", "new_port_for_host", "new_port_for_network")
_KINDS = ("is_outbound", "is_internal", "is_inbound", "is_unrecognised", "is_failing", "is_lookup", "is_unresolved")
ESSENTIAL = (*SIZES, *_ACCESS, "clockwork", *_NOVELTY)  # an attack may show in just one, so selection keeps them
FEATURES = (*ESSENTIAL, *_KINDS)
NEED_NAMES = (*BY_NAME, "is_unresolved")

_MEASURES = np.array([PLACES[name] for name in (*SIZES, *_ACCESS)])
_UNITS = np.array([MEASURES[PLACES[name]].unit for name in SIZES], np.float32)
SCALE = 8.0  # the decoders rebuild values up to this
_STEPS = 8  # in each log unit; inputs are rounded, so that summaries which are alike are scored once
_COUNTS, _RUSH, _STEADY_HOURS, _ALIKE, _STEADY, _SECONDS, _SENT, _RECEIVED = map(
    SIZES.index, ("calls", "rush", "steady_hours", "repeats", "beats", "seconds", "sent", "received")
)


def relation_inputs(summaries: Summaries) -> Rows:
    """Return a column for each of FEATURES."""
    inputs = np.empty((len(summaries.calls), len(FEATURES)), np.float32)
    _fill_inputs(summaries.calls, summaries.facts, summaries.observed, summaries.usual, inputs)
    return inputs


@loop
def _fill_inputs(calls: Table, all_facts: Table, observed: Rows, usual: Rows, inputs: Rows) -> None:
    sizes = np.empty(len(_UNITS), np.float32)
    for row in range(len(calls)):
        call, facts = calls[row], all_facts[row]
        is_failing, squares = facts["failed_share"] > 0.5, 0.0
        _fill_units(call, facts, sizes)
        # Bots make these calls all day.
        weight = PUBLIC_WEIGHT if facts["shared_hours"] else CLOSED_PORT_WEIGHT if is_failing else 1.0
        for place in range(len(sizes)):
            sizes[place] = one_excess(observed[row, _MEASURES[place]], usual[row, _MEASURES[place]], sizes[place])
            if call["direction"] == Direction.INBOUND.value and place < len(_CALLS):
                sizes[place] *= weight
            squares += sizes[place] ** 2
            inputs[row, place] = _rounded(sizes[place])
        access = FIRST_ACCESS_EXCESS / 3 if facts["may_have_moved"] else FIRST_ACCESS_EXCESS
        # A person's calls may be steady and alike now and then. A program's nearly all are.
        regular = min(observed[row, _MEASURES[_STEADY]], observed[row, _MEASURES[_ALIKE]])
        share = min(regular / max(observed[row, _MEASURES[_COUNTS]], 1.0), 1.0)
        rhythm = max(min(sizes[_STEADY], sizes[_ALIKE]), 2 * (sizes[_STEADY_HOURS] - DAILY_CALL_EXCESS))
        large = min(np.sqrt(squares) / FULLY_NEW_FROM, 1.0)
        # A new port matters less if Zeek knows the protocol that is spoken on it.
        new_port = large * (NEW_PORT_EXCESS / 2 if call["is_recognised"] else NEW_PORT_EXCESS)
        outbound = call["direction"] == Direction.OUTBOUND.value
        others = (
            access * observed[row, _MEASURES[-2]],
            access * observed[row, _MEASURES[-1]],
            CLOCKWORK_WEIGHT * rhythm * share,
            large * NEW_PEER_EXCESS / (1 + facts["own_hours"]),
            large * NEW_PEER_EXCESS / (1 + facts["shared_hours"]),
            new_port / (1 + facts["host_service_hours"]),
            new_port / (1 + facts["service_hours"]),
            1.0 * outbound,
            1.0 * (call["direction"] == Direction.INTERNAL.value),
            1.0 * (call["direction"] == Direction.INBOUND.value),
            large * (outbound and not call["is_recognised"]),
            large * is_failing,
            large * call["is_lookup"],
            large * call["is_unresolved"],
        )
        for place in range(len(others)):
            inputs[row, len(sizes) + place] = _rounded(others[place])


@inline
def _fill_units(call: Record, facts: Record, units: Rows) -> None:
    for place in range(len(_UNITS)):
        units[place] = _UNITS[place]
    units[_SECONDS] *= KEPT_OPEN_LEEWAY if call["is_kept_open"] else 1
    units[_RECEIVED] *= 1 if call["direction"] == Direction.INTERNAL.value or call["is_access"] else DOWNLOAD_LEEWAY
    units[_SENT] *= LOOKUP_LEEWAY if call["is_lookup"] else 1
    units[_RUSH] *= KNOWN_RUSH_LEEWAY if facts["own_hours"] and not call["is_access"] else 1


@inline
def _rounded(value: float) -> float:
    return float(np.rint(value * _STEPS) / _STEPS)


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
        firsts, places = distinct(hash_rows(inputs))
        errors, raw = self.errors(inputs.take(firsts, axis=0))
        scores = np.column_stack([length(errors) / np.float32(self.error_of_one), raw]).take(places, axis=0)
        rows = np.flatnonzero(scores[:, 0] >= NOTABLE)
        # Where novelty is all that the model misses, the largest sizes still give the reasons.
        blame = (errors + inputs.take(firsts, axis=0) / np.float32(10))[:, : len(_MEASURES)].take(places[rows], axis=0)
        amounts = (
            values.take(rows, axis=0).take(_MEASURES, axis=1) for values in (summaries.observed, summaries.usual)
        )
        findings = write_findings(SOVAE, rows, scores[rows, 0], _MEASURES, blame, *amounts)
        return Scored(findings, np.arange(len(scores)), scores)
