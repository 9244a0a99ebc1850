"""A dry run over the training log. It sets the budget's threshold, and finds the episodes not to learn from."""

from collections import Counter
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
from zeekml.models.budget import THRESHOLDS
from zeekml.models.model import Model
from zeekml.pipeline import Pipeline

from .parts import PARTS

# Whatever the budget. Weaker episodes are mostly harmless, and learning them hides little.
_SUSPICIOUS = 1.2
_MAX_LISTED = 1000


@dataclass(frozen=True)
class Replay:
    counts: tuple[int, ...]  # at each of THRESHOLDS
    worst_host: tuple[int, ...]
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
    ladder = [(Episodes(model.seed), Counter[int]()) for _ in THRESHOLDS]
    suspects, distrusted = list[Notice](), [set[int]() for _ in range(PARTS)]
    # Hosts, with the owners of their notable evidence, by part and behaviour.
    notable = [[set[tuple[int, int]]() for _ in BEHAVIOURS] for _ in range(PARTS)]
    for flows, knowledge, part in batches:
        pipeline.model = replace(model, knowledge=knowledge)
        evidence = pipeline.judge(flows).evidence
        hosts = evidence.rows.keys["host"]
        for threshold, (episodes, by_host) in zip(THRESHOLDS, ladder, strict=True):
            by_host.update(fired := hosts[episodes.fire(evidence, threshold)["number"] > 0].tolist())
            if threshold == _SUSPICIOUS:
                distrusted[part].update(fired)
        for kind, seen in enumerate(notable[part]):
            rows = evidence.strengths[:, kind] >= NOTABLE
            seen.update(zip(hosts[rows].tolist(), evidence.owners[rows, kind].tolist(), strict=True))
        if len(suspects) < _MAX_LISTED:
            suspects += [notice for notice in suspicious.add(evidence, _SUSPICIOUS) if notice.number == 1]
    # Around a strong episode, the same host's weaker ones are not trusted either, nor its own tail in another part.
    tainted = {
        owner
        for part, kinds in enumerate(notable)
        for seen in kinds
        for host, owner in seen
        if host in distrusted[part]
    }
    owners = [
        [np.array([owner for _, owner in seen if owner in tainted], np.uint64) for seen in kinds] for kinds in notable
    ]
    counts = tuple(by_host.total() for _, by_host in ladder)
    worst = tuple(max(by_host.values(), default=0) for _, by_host in ladder)
    return Replay(counts, worst, suspects, owners)
