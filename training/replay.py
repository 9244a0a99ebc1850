"""A dry run over the training log. It sets the budget's threshold, and finds the episodes not to learn from."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from zeekml.alerts.episodes import Episodes
from zeekml.alerts.evidence import NOTABLE
from zeekml.alerts.notice import Notice
from zeekml.features.extract import Measured
from zeekml.features.knowledge import Knowledge
from zeekml.logs.flows import Flows
from zeekml.models.behaviours import BEHAVIOURS, SCAN
from zeekml.models.budget import THRESHOLDS, Budget
from zeekml.models.model import Model
from zeekml.pipeline import Pipeline

from .parts import PARTS

# Whatever the budget. Weaker episodes are mostly harmless, and learning them hides little.
_SUSPICIOUS = 1.2
_MAX_LISTED = 1000


@dataclass(frozen=True)
class Replay:
    counts: tuple[int, ...]  # at each of THRESHOLDS
    suspects: list[Notice]
    owners: list[list[NDArray[np.uint64]]]  # of the suspects' episodes, by part and behaviour

    def is_suspect(self, batch: Measured, part: int) -> NDArray[np.bool_]:
        suspect = np.zeros(len(batch), bool)
        for index, (kind, owners) in enumerate(zip(BEHAVIOURS, self.owners[part], strict=True)):
            owned = np.isin(batch.keys[kind.key], owners)
            if index == SCAN:  # the host's other traffic is innocent
                owned &= batch.columns(("probed_hosts", "probed_ports", "new_services")).any(1)
            suspect |= owned
        return suspect


def replay(model: Model, batches: Iterable[tuple[Flows, Knowledge, int]]) -> Replay:
    pipeline, suspicious = Pipeline(model), Episodes(model.seed)
    ladder = [Episodes(model.seed) for _ in THRESHOLDS]
    counts, suspects = np.zeros(len(THRESHOLDS), int), list[Notice]()
    none = np.empty(0, np.uint64)
    raised, notable = [none] * len(BEHAVIOURS), [[none] * len(BEHAVIOURS) for _ in range(PARTS)]
    for flows, knowledge, part in batches:
        pipeline.model = replace(model, knowledge=knowledge)
        evidence = pipeline.judge(flows).evidence
        for rung, threshold in enumerate(THRESHOLDS):
            firings = ladder[rung].fire(evidence, threshold)
            counts[rung] += np.count_nonzero(firings["number"])
            for kind in range(len(BEHAVIOURS)) if threshold == _SUSPICIOUS else ():
                owners = evidence.owners[:, kind]
                raised[kind] = np.union1d(raised[kind], owners[(firings["number"] > 0) & (firings["kind"] == kind)])
                notable[part][kind] = np.union1d(notable[part][kind], owners[evidence.strengths[:, kind] >= NOTABLE])
        if len(suspects) < _MAX_LISTED:
            suspects += [notice for notice in suspicious.add(evidence, _SUSPICIOUS) if notice.number == 1]
    owners_by_part = [list(map(np.intersect1d, in_part, raised)) for in_part in notable]
    return Replay(tuple(counts.tolist()), suspects, owners_by_part)


def expected_range(budget: Budget) -> tuple[float, float]:
    """Return notices a day, at about 95%: the square root of a Poisson count has a standard deviation of one half."""
    count = budget.counts[budget.rung]
    return max(math.sqrt(count) - 0.98, 0) ** 2 / budget.days, (math.sqrt(count + 1) + 0.98) ** 2 / budget.days
