"""The last stage: evidence through the allowlist, episodes and crowds, to notices."""

from dataclasses import dataclass, field, replace

from zeekml.alerts.allowlist import Rule, apply_rules
from zeekml.alerts.crowding import Crowds
from zeekml.alerts.episodes import Episodes
from zeekml.alerts.evidence import Evidence
from zeekml.alerts.notice import Notice
from zeekml.models.budget import Budget


@dataclass(frozen=True)
class Verdicts:
    raised: list[Notice]
    unraised: list[Notice] = field(default_factory=list)  # their evidence names the rule or summary that took them


class Triage:
    def __init__(self, seed: int) -> None:
        # Muted evidence has episodes of its own, so that a muted one hides nothing else between the same hosts.
        self.episodes, self.muted_episodes, self.crowds = Episodes(seed), Episodes(seed), Crowds()

    def decide(self, evidence: Evidence, clock: float, budget: Budget, rules: tuple[Rule, ...]) -> Verdicts:
        notices, muted = [], []
        for rule, part in apply_rules(rules, evidence):
            if rule is None:
                notices = self.episodes.add(part, budget.threshold)
            else:
                hits = self.muted_episodes.add(part, budget.threshold)
                muted += [replace(hit, evidence=hit.evidence | {"rule": rule.text}) for hit in hits]
        raised, held = self.crowds.admit(notices, clock, budget.notices_per_day)
        return Verdicts(raised, muted + held)
