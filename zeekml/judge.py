"""Flows in, evidence out, for the local hosts of one shard."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zeekml.alerts.evidence import NOTABLE, Evidence, Findings, gather_evidence
from zeekml.features.context import new_context
from zeekml.features.extract import Placed, measure_placed
from zeekml.features.tables import Table
from zeekml.features.windows import WINDOW, FullWindows, Windows
from zeekml.models.attention import weigh_units
from zeekml.models.behaviours import STREAK
from zeekml.models.kinds import DETECTORS, SOVAE
from zeekml.models.model import Model
from zeekml.models.streaks import Streaks

Scores = dict[str, NDArray[np.float32]]  # a value for each flow


@dataclass(frozen=True)
class Judged:
    evidence: Evidence
    scores: Scores  # empty unless they were asked for
    tallies: dict[str, int]  # the flows that each detector saw, and those `of_new_hosts`


class Judge:
    def __init__(self, seed: int) -> None:
        self._context, self._windows = new_context(seed), Windows(seed)
        self._streaks = {name: Streaks(seed) for name in DETECTORS}
        self.clock = self._context.clock

    def tables(self) -> dict[str, Table]:
        tables = {name: table for name, table in self._context._asdict().items() if name != "seed"}
        return tables | {f"{name}_streaks": streaks.table for name, streaks in self._streaks.items()}

    def judge(self, placed: Placed, model: Model, with_scores: bool) -> Judged:
        batch = measure_placed(placed, model.knowledge, self._context)
        windows, errors, findings = self._windows.add(batch), {}, {}
        for name in model.members:
            errors[name], findings[name] = self._consult(model, name, windows, with_scores)
        tallies = {name: len(found.rows) for name, found in findings.items()}
        tallies["of_new_hosts"] = int(np.count_nonzero(batch.keys["is_new_host"]))
        scores = _scores(windows, errors, findings, model.budget.threshold) if with_scores else {}
        return Judged(gather_evidence(windows, findings), scores, tallies)

    def _consult(
        self, model: Model, name: str, windows: FullWindows, with_scores: bool
    ) -> tuple[NDArray[np.float32], Findings]:
        keys, take = (windows.batch.keys, windows.batch.take) if name == SOVAE else (windows.keys(), windows.steps)
        unit = () if name == SOVAE else (WINDOW,)
        member, size = model.members[name], math.prod(unit)
        weights = weigh_units(keys, size, member.least_excess(NOTABLE))
        rows = np.arange(len(keys)) if with_scores else np.flatnonzero(weights > 0)
        values = take(rows).columns(member.features).reshape(-1, *unit, len(member.features))
        scores, evidence, errors, oddness = member.judge(values, keys["direction"][rows])
        odd = np.zeros(len(keys), bool)
        odd[rows] = (oddness > member.odd_from) & keys["may_be_odd"][rows] & (weights[rows] > 0)
        streaks = self._streaks[name].add(keys, odd, np.abs(weights))[rows]
        evidence[:, STREAK] = member.weigh(streaks)
        strengths = model.habits.discount(evidence, keys["host"][rows])
        return scores, Findings(rows, weights[rows] > 0, strengths, streaks, errors)


def _scores(windows: FullWindows, errors: Scores, findings: dict[str, Findings], threshold: float) -> Scores:
    score, reconstruction, quantization, window = np.full((4, len(windows.batch)), np.nan, np.float32)
    if sequences := [name for name in errors if name != SOVAE]:
        window[windows.last_rows] = sum(errors[name].reshape(-1, WINDOW).mean(1) for name in sequences) / len(sequences)
    if SOVAE in errors:
        score[:] = np.maximum.reduce(list(findings[SOVAE].strengths.T))
        reconstruction[:], quantization[:] = errors[SOVAE].T
    else:
        strongest = np.max([findings[name].strengths for name in sequences], axis=(0, 2))
        score[windows.last_rows] = strongest.reshape(-1, WINDOW).max(1)
    return {
        "score": score / np.float32(threshold),
        "reconstruction_error": reconstruction,
        "quantization_error": quantization,
        "window_error": window,
    }
