"""The last stage: evidence through the allowlist, episodes, drift and crowds, to notices."""

from dataclasses import replace
from typing import Any

from zeekml.alerts.allowlist import Rule, apply_rules
from zeekml.alerts.crowding import Crowds
from zeekml.alerts.drift import STRONG, Drift
from zeekml.alerts.episodes import Episodes
from zeekml.alerts.evidence import Evidence
from zeekml.alerts.notice import Notice
from zeekml.features.tables import Table
from zeekml.models.budget import Budget


class Triage:
    def __init__(self, seed: int) -> None:
        # Muted evidence has episodes of its own, so that a muted one hides nothing else between the same hosts.
        self._episodes, self._strong, self._muted = Episodes(seed), Episodes(seed), Episodes(seed)
        self._drift, self.crowds = Drift(), Crowds()

    def decide(
        self, evidence: Evidence, clock: float, budget: Budget, rules: tuple[Rule, ...]
    ) -> tuple[list[Notice], list[Notice]]:
        """Return the notices to raise, and those whose evidence names the rule or summary that took them."""
        notices, strong, muted = [], [], []
        for rule, part in apply_rules(rules, evidence):
            if rule is None:
                notices = self._episodes.add(part, budget.threshold)
                strong = self._strong.add(part, budget.threshold, STRONG)
            else:
                hits = self._muted.add(part, budget.threshold)
                muted += [replace(hit, evidence=hit.evidence | {"rule": rule.text}) for hit in hits]
        passed, in_drift = self._drift.admit(notices, strong, budget.notices_per_day)
        raised, in_crowds = self.crowds.admit(passed, clock, budget.notices_per_day)
        return raised, muted + in_drift + in_crowds

    def tables(self) -> dict[str, Table]:
        return {"episodes": self._episodes.table, "strong": self._strong.table, "muted_episodes": self._muted.table}

    def to_save(self) -> dict[str, Any]:
        return {"crowds": self.crowds.to_save(), "drift": self._drift.to_save()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.crowds.restore(saved.get("crowds", []))
        self._drift = Drift(**saved.get("drift", {}))
