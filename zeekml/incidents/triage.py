"""The last stage: findings through the allowlist, incidents, drift and crowds, to notices."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from zeekml.incidents.allowlist import Rule, first_matches
from zeekml.incidents.crowds import Crowds
from zeekml.incidents.drift import Drift
from zeekml.incidents.naming import name_findings
from zeekml.incidents.notice import Notice
from zeekml.incidents.tracker import Tracker
from zeekml.incidents.write_up import write_up
from zeekml.scoring.findings import Findings
from zeekml.scoring.model import Model
from zeekml.tables import Table


class Decided(NamedTuple):
    notices: list[Notice]
    unraised: list[Notice]  # their evidence names the rule or the summary that took them
    findings: Findings  # those that no rule muted
    steps: Table  # what each of them did to its incident


class Triage:
    def __init__(self, seed: int) -> None:
        # Muted findings have incidents of their own, so that they neither hide nor add to anything else.
        self._tracker, self._muted = Tracker(seed), Tracker(seed)
        self._drift, self.crowds = Drift(), Crowds()

    def decide(self, findings: Findings, clock: float, model: Model, rules: tuple[Rule, ...]) -> Decided:
        named, threshold, budget = name_findings(findings), model.budget.threshold, model.budget.notices_per_day
        matches, muted = first_matches(rules, named), []
        if len(rows := np.flatnonzero(matches >= 0)):
            steps = self._muted.add(hidden := named.take(rows), threshold)
            for row in np.flatnonzero(steps["number"]).tolist():
                notice = write_up(steps[row], hidden, row, threshold, model.scorers)
                muted.append(replace(notice, evidence=notice.evidence | {"rule": rules[matches[rows[row]]].text}))
            named = named.take(np.flatnonzero(matches < 0))
        steps = self._tracker.add(named, threshold)
        events = [
            (write_up(steps[row], named, row, threshold, model.scorers), bool(steps[row]["number"]))
            for row in np.flatnonzero((steps["number"] > 0) | steps["is_strong"]).tolist()
        ]
        passed, in_drift = self._drift.admit(events, budget)
        raised, in_crowds = self.crowds.admit(passed, clock, budget)
        return Decided(raised, muted + in_drift + in_crowds, named.findings, steps)

    def tables(self) -> dict[str, Table]:
        return {
            f"{prefix}{name}": table
            for prefix, tracker in (("", self._tracker), ("muted_", self._muted))
            for name, table in (("incidents", tracker.incidents), ("supporters", tracker.hosts))
        }

    def to_save(self) -> dict[str, Any]:
        return {"crowds": self.crowds.to_save(), "drift": self._drift.to_save()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.crowds.restore(saved.get("crowds", []))
        self._drift = Drift(**saved.get("drift", {}))
