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
from zeekml.features.context import LONG
from zeekml.logs.addresses import parse_address
from zeekml.logs.flows import FLOW, Flows, Proto
from zeekml.units import DAY


class Alerted:
    text = "Alerted on, and not muted"

    def __init__(self, notices: list[Notice], rules: tuple[Rule, ...]) -> None:
        periods = defaultdict[tuple[Scope, str], list[float]](list)
        for notice in _not_muted(notices, rules):
            scope, measures = scope_of(notice), notice.evidence["measures"]
            # It may have begun before it stood out, and gone on until a reminder was due.
            period = [notice.evidence["began"] - LONG, notice.ts + DAY + QUIET]
            if scope.dst and measures["is_new_route"] and not measures["is_inbound"]:
                # One flow, from any host at any time, would make the address familiar and hide every beacon to it.
                scope, period = scope._replace(src=None), [-math.inf, math.inf]
            periods[scope, notice.kind] += period
        self._cases = [(kind, min(times), max(times)) for (_, kind), times in periods.items()]
        self._index, self._rules = ScopeIndex([scope for scope, _ in periods]), rules

    def covers(self, flows: Flows) -> NDArray[np.bool_]:
        covered = np.zeros(len(flows), bool)
        for case, rows in self._index.match(flows):
            (kind, start, end), own = self._cases[case], flows.take(rows)
            wanted = (own["ts"] + own["duration"] >= start) & (own["ts"] <= end)
            for rule in self._rules:
                if rule.mutes(kind):
                    wanted &= ~rule.covers(own, own["ts"])
            covered[rows[wanted]] = True
        return covered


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
