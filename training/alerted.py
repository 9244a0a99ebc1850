"""Keeping what was alerted on out of a retraining, unless the analyst has marked it as harmless."""

import math
from collections import defaultdict
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from zeekml.alerts.allowlist import NOTES, Rule
from zeekml.alerts.episodes import QUIET
from zeekml.alerts.notice import Notice
from zeekml.alerts.scope import Scope, ScopeIndex, scope_of
from zeekml.features.context import LONG, new_context
from zeekml.features.extract import measure
from zeekml.features.knowledge import Knowledge
from zeekml.logs.addresses import parse_address
from zeekml.logs.flows import FLOW, Flows, Proto
from zeekml.models.model import Model
from zeekml.units import DAY

from .peaks import LEVELS, PeakTable


class Alerted:
    def __init__(self, notices: list[Notice], rules: tuple[Rule, ...], current: Model | None) -> None:
        self.text = "Alerted on, and not muted (`zeekml model show` lists the incidents)"
        self._current, self._context = current, new_context(0)
        self._touched = np.zeros(len(current.knowledge.keys) if current else 0, bool)
        self.incidents: dict[str, None] = {}  # those that had flows in the log
        periods, messages = defaultdict[tuple[Scope, str], list[float]](list), dict[tuple[Scope, str], str]()
        for notice in _not_muted(notices, rules):
            scope, measures = scope_of(notice), notice.evidence["measures"]
            # It may have begun before it stood out, and gone on until a reminder was due.
            period = [notice.evidence["began"] - LONG, notice.ts + DAY + QUIET]
            if scope.dst and measures["is_new_route"] and not measures["is_inbound"]:
                # One flow, from any host at any time, would make the address familiar and hide every beacon to it.
                scope, period = scope._replace(src=None), [-math.inf, math.inf]
            periods[scope, notice.kind] += period
            messages.setdefault((scope, notice.kind), notice.msg)
        self._cases = [(key[1], min(times), max(times), messages[key]) for key, times in periods.items()]
        self.has_cases = bool(periods)
        self._index, self._rules = ScopeIndex([scope for scope, _ in periods]), rules

    def covers(self, flows: Flows) -> NDArray[np.bool_]:
        covered = np.zeros(len(flows), bool)
        for case, rows in self._index.match(flows):
            (kind, start, end, message), own = self._cases[case], flows.take(rows)
            wanted = (own["ts"] + own["duration"] >= start) & (own["ts"] <= end)
            for rule in self._rules:
                if rule.mutes(kind):
                    wanted &= ~rule.covers(own, own["ts"])
            covered[rows[wanted]] = True
            if wanted.any():
                self.incidents[message] = None
        if self._current and covered.any():
            known = self._current.knowledge
            keys = measure(flows[covered], self._current.locality, known, self._context).keys
            self._touched |= np.isin(known.keys, [keys[level] for level in LEVELS])
        return covered

    def restore(self, knowledge: Knowledge) -> Knowledge:
        """Ordinary flows go out with the others, so what the last model knew of their places stays as it was."""
        if not self._current or not self._touched.any():
            return knowledge
        return PeakTable.knowledge([PeakTable().inherit(knowledge).inherit(self._current.knowledge, self._touched)])


def _not_muted(notices: list[Notice], rules: tuple[Rule, ...]) -> list[Notice]:
    """An alert that was once marked as harmless stays so, even after its rule has expired."""
    flows, muted = np.zeros(len(notices), FLOW), np.zeros(len(notices), bool)
    flows[["ts", "orig_h", "resp_h", "resp_p", "proto"]] = [
        (each.ts, parse_address(each.src), parse_address(each.dst), each.dst_port, Proto[each.proto.upper()])
        for each in notices
    ]
    kinds = np.array([notice.kind for notice in notices])
    for rule in rules:
        muted |= rule.covers(flows, flows["ts"]) & np.isin(kinds, list(filter(rule.mutes, NOTES)))
    return list(compress(notices, ~muted))
