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
from zeekml.features.windows import WINDOW, Windows
from zeekml.logs.flows import Flows
from zeekml.models.behaviours import STREAK
from zeekml.models.ensemble import Member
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
        self._streaks = {"sovae": Streaks(self.seed), "sequence": Streaks(self.seed)}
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
        flow_errors, of_flows = self._consult("sovae", batch.keys, batch.take, ())
        step_errors, of_windows = self._consult(
            "sequence", windows.keys(), lambda steps: windows.take(windows.rows[steps]), (WINDOW,)
        )
        scores = {}
        if self._with_scores:
            window_error = np.full(len(flows), np.nan, np.float32)
            window_error[windows.last_rows] = step_errors.reshape(-1, WINDOW).mean(1)
            scores = {
                "score": np.maximum.reduce(list(of_flows.strengths.T)) / np.float32(model.budget.threshold),
                "reconstruction_error": flow_errors[:, 0],
                "quantization_error": flow_errors[:, 1],
                "window_error": window_error,
            }
        return Judged(scores, batch, gather_evidence(windows, of_flows, of_windows))

    def _consult(
        self, name: str, keys: Table, take: Callable[[NDArray[np.int64]], Measured], unit: tuple[int, ...]
    ) -> tuple[NDArray[np.float32], Findings]:
        """A detector is spared the flows or windows (of shape `unit`) in which it could find nothing notable."""
        member: Member = getattr(self.model, name)
        size = math.prod(unit)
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
