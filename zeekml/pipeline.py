"""Flows in, notices out. The result does not depend on where batches are cut."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from zeekml.alerts.allowlist import Rule
from zeekml.alerts.evidence import merge_evidence
from zeekml.alerts.notice import Notice
from zeekml.alerts.triage import Triage
from zeekml.features.extract import place
from zeekml.features.tables import Table
from zeekml.judge import Judge, Judged
from zeekml.logs.flows import Flows
from zeekml.models.model import Model


@dataclass(frozen=True)
class Result:
    notices: list[Notice]
    unraised: list[Notice]  # muted or summarised
    judged: Judged


class Pipeline:
    """`model` and `rules` may be replaced between batches: what hosts have been doing depends on neither."""

    def __init__(
        self,
        model: Model,
        rules: tuple[Rule, ...] = (),
        seed: int | None = None,
        *,
        with_scores: bool = False,
        shards: int = 1,
    ) -> None:
        """`seed` is that of saved tables which are to be restored."""
        self.model, self.rules, self.seed = model, rules, model.seed if seed is None else seed
        self._with_scores, self._judges = with_scores, [Judge(self.seed) for _ in range(shards)]
        self._threads = ThreadPoolExecutor(shards)  # it starts none until it is used
        self.triage = Triage(self.seed)

    def context_tables(self) -> dict[str, Table]:
        [judge] = self._judges
        return judge.tables()

    def process(self, flows: Flows) -> Result:
        judged = self.judge(flows)
        return Result(*self.triage.decide(judged.evidence, self._clock, self.model.budget, self.rules), judged)

    def finish(self) -> list[Notice]:
        """Return the summaries that are owed when a log ends."""
        return self.triage.crowds.finish(self._clock)

    def judge(self, flows: Flows) -> Judged:
        """Shards share the one clock, and their evidence meets again in log order, so their number changes nothing."""
        placed = place(flows, self.model.locality, self._judges[0].clock)
        if len(self._judges) == 1:
            return self._judges[0].judge(placed, self.model, self._with_scores)
        owners = placed.shards(len(self._judges))

        def judge_shard(shard: int) -> Judged:
            rows = np.flatnonzero(owners == shard)
            judged = self._judges[shard].judge(placed.take(rows), self.model, self._with_scores)
            return replace(judged, evidence=replace(judged.evidence, turns=rows[judged.evidence.turns]))

        parts = list(self._threads.map(judge_shard, range(len(self._judges))))
        scores = {name: np.empty(len(flows), np.float32) for name in parts[0].scores}
        for shard, part in enumerate(parts):
            for name, values in part.scores.items():
                scores[name][owners == shard] = values
        tallies = {name: sum(part.tallies[name] for part in parts) for name in parts[0].tallies}
        return Judged(merge_evidence([part.evidence for part in parts]), scores, tallies)

    @property
    def _clock(self) -> float:
        return float(self._judges[0].clock["now"][0])
