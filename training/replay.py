"""A dry run over the training log. It sets the budget's threshold, and finds the episodes not to learn from."""

from collections import Counter, deque
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from zeekml.alerts.allowlist import Rule, apply_rules
from zeekml.alerts.episodes import Episodes
from zeekml.alerts.evidence import NOTABLE
from zeekml.alerts.notice import Notice
from zeekml.alerts.write_up import write_up
from zeekml.features.extract import Measured
from zeekml.features.knowledge import Knowledge
from zeekml.logs.flows import Flows
from zeekml.models.behaviours import BEHAVIOURS, SCAN
from zeekml.models.budget import THRESHOLDS
from zeekml.models.model import Model
from zeekml.pipeline import Pipeline

from .history import Judged
from .parts import PARTS, around

# Whatever the budget. Weaker episodes are mostly harmless, and learning them hides little.
_SUSPICIOUS = 1.2
_RECENT_PARTS, _RECENT_BATCHES = 3, 6
MAX_LISTED = 1000
_MAX_OWNERS = 20_000  # for each part and behaviour


@dataclass(frozen=True)
class Replay:
    counts: tuple[int, ...]  # at each of THRESHOLDS
    worst_host: tuple[int, ...]
    suspects: list[Notice]
    owners: list[list[NDArray[np.uint64]]]  # of the suspects' episodes, by part and behaviour
    recent: list[tuple[Flows, Knowledge]]  # the log's end, with what the rest of it knows

    def is_suspect(self, batch: Measured, part: int) -> NDArray[np.bool_]:
        suspect = np.zeros(len(batch), bool)
        for index, (kind, owners) in enumerate(zip(BEHAVIOURS, self.owners[part], strict=True)):
            owned = np.isin(batch.keys[kind.key], owners)
            if index == SCAN:  # the host's other traffic is innocent
                owned &= batch.columns(("probed_hosts", "probed_ports", "new_services")).any(1)
            suspect |= owned
        return suspect


def replay(model: Model, batches: Judged, rules: tuple[Rule, ...]) -> Replay:
    pipeline, ladder = Pipeline(model), [(Episodes(model.seed), Counter[int]()) for _ in THRESHOLDS]
    suspects, distrusted = list[Notice](), [set[int]() for _ in range(PARTS)]
    recent = deque[tuple[Flows, Knowledge]](maxlen=_RECENT_BATCHES)
    # The owners of notable evidence, each with its host, by part and behaviour.
    notable = [[dict[int, int]() for _ in BEHAVIOURS] for _ in range(PARTS)]
    for flows, knowledge, part in batches:
        pipeline.model = replace(model, knowledge=knowledge)
        *_, (_, evidence) = apply_rules(rules, pipeline.judge(flows).evidence)
        if part >= PARTS - _RECENT_PARTS:
            recent.append((flows, knowledge))
        hosts = evidence.rows.keys["host"]
        for threshold, (episodes, by_host) in zip(THRESHOLDS, ladder, strict=True):
            firings = episodes.fire(evidence, threshold)
            by_host.update(fired := hosts[firings["number"] > 0].tolist())
            if threshold == _SUSPICIOUS:
                distrusted[part].update(fired)
                first = np.flatnonzero(firings["number"] == 1)[: MAX_LISTED - len(suspects)]
                suspects += [write_up(firings[row], evidence, row, threshold) for row in first.tolist()]
        for kind, seen in enumerate(notable[part]):
            rows = np.flatnonzero(evidence.strengths[:, kind] >= NOTABLE)
            owners, first = np.unique(evidence.owners[rows, kind], return_index=True)
            if len(seen) < _MAX_OWNERS:
                seen.update(zip(owners.tolist(), hosts[rows[first]].tolist(), strict=True))
    counts = tuple(by_host.total() for _, by_host in ladder)
    worst = tuple(max(by_host.values(), default=0) for _, by_host in ladder)
    return Replay(counts, worst, suspects, _suspect_owners(notable, distrusted), list(recent))


def _suspect_owners(notable: list[list[dict[int, int]]], distrusted: list[set[int]]) -> list[list[NDArray[np.uint64]]]:
    """Around a strong episode, the same host's weaker ones are not trusted either, nor its own tail elsewhere."""
    tainted = {
        owner
        for part, kinds in enumerate(notable)
        for seen in kinds
        for owner, host in seen.items()
        if any(host in distrusted[near] for near in around(part))
    }
    return [
        [
            np.array([owner for near in around(part) for owner in notable[near][kind].keys() & tainted], np.uint64)
            for kind in range(len(BEHAVIOURS))
        ]
        for part in range(PARTS)
    ]
