"""Keeping what was alerted on out of a retraining, unless the analyst has marked it as harmless."""

import math
from collections import defaultdict
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from zeekml.baseline.baseline import HostBaseline, find_sorted
from zeekml.constants import QUIET
from zeekml.incidents.allowlist import Rule, muted_notices, trusted_names
from zeekml.incidents.naming import Type
from zeekml.incidents.notice import Notice
from zeekml.incidents.scope import Scope, ScopeIndex, scope_of
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.scoring.model import Model
from zeekml.summaries.calls import read_calls
from zeekml.summaries.clock import new_clock
from zeekml.summaries.measures import INTERVAL, STEPS
from zeekml.summaries.summariser import no_baseline
from zeekml.units import DAY

from .gathering import LEVELS, merge_baselines


class _Case(NamedTuple):
    scope: Scope
    kind: Type


class Alerted:
    def __init__(self, notices: list[Notice], rules: tuple[Rule, ...], current: Model | None) -> None:
        self.text = "Alerted on, and not muted (`zeekml model show` lists the incidents)"
        self._current, self._rules = current and current.on(torch.device("cpu")), rules
        self._baseline = current.baseline if current else no_baseline()
        self._touched = np.zeros(len(self._baseline.keys) + 1, bool)
        self.incidents: dict[str, None] = {}  # those that had flows in the log
        self._periods = defaultdict[_Case, dict[tuple[float, float], str]](dict)  # each with its notice's sentence
        # An alert that was once marked as harmless stays so, even after its rule has expired.
        for notice in compress(notices, [rule is None for rule in muted_notices(notices, rules)]):
            scope, measures = scope_of(notice), notice.evidence["measures"]
            # It may have begun before it stood out, and gone on until a reminder was due.
            period = notice.evidence["began"] - STEPS * INTERVAL, notice.ts + DAY + QUIET
            if scope.src and scope.has_peer and not measures["own_hours"]:
                # One flow at any time would make the relation familiar, and two hosts' a new address.
                is_new = measures["is_new_route"] and not measures["is_inbound"]
                scope, period = scope._replace(src=None) if is_new else scope, (-math.inf, math.inf)
            # Its flows may come without their names too.
            by_address = scope._replace(dst=notice.dst, domain=None)
            for each in (scope, *[by_address] * (notice.evidence.get("named_by") == "resolved" and scope.has_peer)):
                periods = self._periods[_Case(each, Type[notice.kind])]
                first = notice.msg if notice.number == 1 else next(iter(periods.values()), notice.msg)
                periods.setdefault(period, first)
        self._cases = list(self._periods)
        self.has_cases, self._index = bool(self._cases), ScopeIndex([case.scope for case in self._cases])

    def covers(self, logged: Flows) -> NDArray[np.bool_]:
        flows, calls, namings = read_calls(logged, self._current.locality if self._current else Locality(), new_clock())
        covered, keys = np.zeros(len(flows), bool), self._baseline.keys
        for place, rows in self._index.match(flows, namings):
            case, own = self._cases[place], flows.take(rows)
            wanted = np.ones(len(rows), bool)
            if not case.scope.has_peer:  # what the host always did is no part of its scan
                wanted &= (find_sorted(keys, calls["own"][rows]) == len(keys)) & (
                    (find_sorted(keys, calls["route"][rows]) == len(keys))
                    | calls["is_empty"][rows]
                    | calls["is_access"][rows]
                )
            for rule in self._rules:
                if _mutes(rule, case):
                    wanted &= ~rule.covers(own, own["ts"], trusted_names(namings[rows]))
            for (start, end), message in self._periods[case].items():
                if (during := wanted & (own["ts"] + own["duration"] >= start) & (own["ts"] <= end)).any():
                    covered[rows[during]], self.incidents[message] = True, None
        for level in LEVELS:
            self._touched[find_sorted(keys, calls[level][covered])] = True
        return covered

    def take_in(self, copy: Alerted) -> None:
        self._touched |= copy._touched
        self.incidents |= copy.incidents

    def restore(self, model: Model) -> Model:
        """Ordinary flows go out with the others, so what the last model knew of their places stays as it was."""
        if not self._current or not (touched := self._touched[:-1]).any():
            return model
        hosts, earlier = model.host_baseline, self._current.host_baseline
        if hosts and earlier:
            rows = np.flatnonzero(np.isin(hosts.hosts, self._baseline.keys[touched]))
            hosts = HostBaseline(hosts.hosts, hosts.usual.copy())
            hosts.usual[rows] = np.maximum(hosts.usual[rows], earlier.of(hosts.hosts[rows]))
        return model.with_baselines(merge_baselines(model.baseline, self._baseline, touched), hosts)


def _mutes(rule: Rule, case: _Case) -> bool:
    return bool(rule.mutes(np.array([case.kind], np.uint8), np.array([not case.scope.has_peer]), np.array([True]))[0])
