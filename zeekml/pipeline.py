"""Flows in, notices out. The result does not depend on where batches are cut."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zeekml.alerts.allowlist import Rule
from zeekml.alerts.evidence import NOTABLE, Evidence, Findings, gather_evidence
from zeekml.alerts.notice import Notice
from zeekml.alerts.triage import Triage
from zeekml.features.context import new_context
from zeekml.features.extract import Measured, measure
from zeekml.features.tables import Table
from zeekml.features.windows import WINDOW, FullWindows, Windows
from zeekml.logs.flows import Flows
from zeekml.models.behaviours import STREAK
from zeekml.models.kinds import DETECTORS, SOVAE
from zeekml.models.model import Model
from zeekml.models.streaks import Streaks


@dataclass(frozen=True)
class Judged:
    scores: dict[str, NDArray[np.float32]]  # a value for each flow, if they were asked for
    batch: Measured
    evidence: Evidence


@dataclass(frozen=True)
class Result(Judged):
    notices: list[Notice]
    unraised: list[Notice]  # muted or summarised


class Pipeline:
    """`model` and `rules` may be replaced between batches: what hosts have been doing depends on neither."""

    def __init__(
        self, model: Model, rules: tuple[Rule, ...] = (), seed: int | None = None, *, with_scores: bool = False
    ) -> None:
        """`seed` is that of saved tables which are to be restored."""
        self.model, self.rules, self.seed = model, rules, model.seed if seed is None else seed
        self._with_scores = with_scores
        self._context = new_context(self.seed)
        self._windows = Windows(self.seed)
        self._streaks = {name: Streaks(self.seed) for name in DETECTORS}
        self.triage = Triage(self.seed)

    def context_tables(self) -> dict[str, Table]:
        tables = {name: table for name, table in self._context._asdict().items() if name != "seed"}
        return tables | {f"{name}_streaks": streaks.table for name, streaks in self._streaks.items()}

    def alert_tables(self) -> dict[str, Table]:
        return {"episodes": self.triage.episodes.table, "muted_episodes": self.triage.muted_episodes.table}

    def process(self, flows: Flows) -> Result:
        judged = self.judge(flows)
        verdicts = self.triage.decide(judged.evidence, self._clock, self.model.budget, self.rules)
        return Result(**vars(judged), notices=verdicts.raised, unraised=verdicts.unraised)

    def finish(self) -> list[Notice]:
        """Return the summaries that are owed when a log ends."""
        return self.triage.crowds.finish(self._clock)

    def judge(self, flows: Flows) -> Judged:
        model = self.model
        batch = measure(flows, model.locality, model.knowledge, self._context)
        windows = self._windows.add(batch)
        errors, findings = {}, {}
        for name in model.members:
            errors[name], findings[name] = (
                self._consult(name, batch.keys, batch.take, ())
                if name == SOVAE
                else self._consult(name, windows.keys(), lambda steps: windows.take(windows.rows[steps]), (WINDOW,))
            )
        scores = self._scores(windows, errors, findings) if self._with_scores else {}
        return Judged(scores, batch, gather_evidence(windows, findings))

    def _scores(
        self, windows: FullWindows, errors: dict[str, NDArray[np.float32]], findings: dict[str, Findings]
    ) -> dict[str, NDArray[np.float32]]:
        score, reconstruction, quantization, window = np.full((4, len(windows.batch)), np.nan, np.float32)
        if sequences := [name for name in errors if name != SOVAE]:
            window[windows.last_rows] = sum(errors[name].reshape(-1, WINDOW).mean(1) for name in sequences) / len(
                sequences
            )
        if SOVAE in errors:
            score[:] = np.maximum.reduce(list(findings[SOVAE].strengths.T))
            reconstruction[:], quantization[:] = errors[SOVAE].T
        else:
            strongest = np.max([findings[name].strengths for name in sequences], axis=(0, 2))
            score[windows.last_rows] = strongest.reshape(-1, WINDOW).max(1)
        return {
            "score": score / np.float32(self.model.budget.threshold),
            "reconstruction_error": reconstruction,
            "quantization_error": quantization,
            "window_error": window,
        }

    def _consult(
        self, name: str, keys: Table, take: Callable[[NDArray[np.int64]], Measured], unit: tuple[int, ...]
    ) -> tuple[NDArray[np.float32], Findings]:
        """A detector is spared the flows or windows (of shape `unit`) in which it could find nothing notable."""
        member, size = self.model.members[name], math.prod(unit)
        wanted = keys["may_be_odd"] | (keys["excess"] >= member.least_excess(NOTABLE)) | self._with_scores
        rows = np.flatnonzero(wanted.reshape(-1, size).any(1).repeat(size))
        values = take(rows).columns(member.features).reshape(-1, *unit, len(member.features))
        scores, evidence, errors, oddness = member.judge(values, keys["direction"][rows])
        odd = np.zeros(len(keys), bool)
        odd[rows] = (oddness > member.odd_from) & keys["may_be_odd"][rows]
        streaks = self._streaks[name].add(keys["channel"].copy(), keys["clock"].copy(), odd)[rows]
        evidence[:, STREAK] = member.weigh(streaks)
        return scores, Findings(rows, self.model.habits.discount(evidence, keys["host"][rows]), streaks, errors)

    @property
    def _clock(self) -> float:
        return float(self._context.clock["now"][0])
