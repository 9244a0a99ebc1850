"""The last stage: findings through the allowlist, incidents, drift, crowds and stories, to notices."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from zeekml.incidents.allowlist import Rule, first_matches
from zeekml.incidents.crowds import Crowds
from zeekml.incidents.drift import Drift
from zeekml.incidents.ledger import Ledger
from zeekml.incidents.naming import name_findings
from zeekml.incidents.notice import STORY, Notice
from zeekml.incidents.stories import Stories
from zeekml.incidents.tracker import STEP, Tracker
from zeekml.incidents.write_up import incident_id, incident_key, retell, write_up
from zeekml.scoring.findings import Findings
from zeekml.scoring.model import Model
from zeekml.summaries.calls import Calls
from zeekml.tables import Table


class Event(NamedTuple):
    """An incident has come due, or has become strong."""

    notice: Notice
    is_due: bool
    rule: str | None  # that mutes it


class Triage:
    def __init__(self, seed: int) -> None:
        # Muted findings have incidents of their own, so that they neither hide nor add to anything else.
        self._tracker, self._muted, self.ledger = Tracker(seed), Tracker(seed), Ledger(seed)
        self._drift, self.crowds, self._stories = Drift(), Crowds(), Stories(self.ledger)

    def follow(self, batch: Calls, findings: Findings, model: Model, rules: tuple[Rule, ...]) -> Iterator[Event]:
        """Bring the incidents up to date. Nothing here depends on other hosts' flows."""
        named, threshold = name_findings(findings), model.budget.threshold
        matches, steps = first_matches(rules, named), np.zeros(len(findings), STEP)
        for tracker, wanted in ((self._muted, matches >= 0), (self._tracker, matches < 0)):
            if len(rows := np.flatnonzero(wanted)):
                steps[rows] = tracker.add(named if wanted.all() else named.take(rows), threshold)
        for row, entry in self.ledger.follow(batch, named, steps, threshold):
            notice = write_up(steps[row], named, row, entry, model.scorers)
            yield Event(notice, bool(steps[row]["number"]), rules[matches[row]].text if matches[row] >= 0 else None)

    def admit(self, events: Iterable[Event], clock: float, budget: float) -> tuple[list[Notice], list[Notice]]:
        """Return the notices, and those unraised. The latter's evidence names the rule or summary that took them."""
        raised, unraised = list[Notice](), list[Notice]()
        for notice, is_due, rule in events:
            if rule is not None:
                unraised += [replace(notice, evidence=notice.evidence | {"rule": rule})] * (
                    is_due and not notice.is_worse
                )
                continue
            passed, in_drift = self._drift.admit(notice, is_due, budget)
            admitted, in_crowds = self.crowds.admit(passed, notice.ts, budget)
            unraised += in_drift + in_crowds
            for each in admitted:
                raised += [each, *(self._stories.add(each) if each.has_flow else ())]
        return raised + self.crowds.admit([], clock, budget)[0], unraised

    def retell(self, notices: list[Notice]) -> list[Notice]:
        """Return each with its incident's figures as they now stand. One that a later follows keeps its words."""
        stories = self._stories.current() if any(notice.note == STORY for notice in notices) else {}

        def retold(notice: Notice) -> Notice:
            if story := stories.get(notice.incident):
                return replace(notice, msg=story.msg, sub=story.sub, record=story.record)
            entry = self.ledger.entry(incident_key(notice.incident)) if "reasons" in notice.evidence else None
            # What was counted since the ledger was last saved is lost in a crash, and the notice still has it.
            return notice if entry is None or entry["ended"] < notice.record.ended else retell(notice, entry)

        latest = {notice.incident: notice for notice in notices}
        final = {incident: retold(notice) for incident, notice in latest.items()}
        return [
            final[each.incident] if each is latest[each.incident] else replace(each, record=final[each.incident].record)
            for each in notices
        ]

    def take_changed(self) -> set[str]:
        """Return the incidents and stories whose figures have changed since this was last called."""
        changed = set(map(incident_id, self.ledger.take_changed()))
        stories = self._stories.current().values() if changed else ()
        return changed | {story.incident for story in stories if not changed.isdisjoint(story.record.incidents)}

    def tables(self) -> dict[str, Table]:
        """Those that decide what is raised. The ledger has its own."""
        return {
            f"{prefix}{name}": table
            for prefix, tracker in (("", self._tracker), ("muted_", self._muted))
            for name, table in (("incidents", tracker.incidents), ("supporters", tracker.hosts))
        }

    def to_save(self) -> dict[str, Any]:
        return {"crowds": self.crowds.to_save(), "drift": self._drift.to_save(), "stories": self._stories.to_save()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.crowds.restore(saved.get("crowds", []))
        self._stories.restore(saved.get("stories", {}))
        self._drift = Drift(**saved.get("drift", {}))
