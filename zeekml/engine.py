"""Flows in, notices out. The result does not depend on where batches are cut, nor on the number of shards."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zeekml.incidents.allowlist import Rule
from zeekml.incidents.notice import Notice
from zeekml.incidents.triage import Event, Triage
from zeekml.logs.flows import Flows, join
from zeekml.scoring.findings import Findings
from zeekml.scoring.latest import LatestScores, Scores
from zeekml.scoring.model import Model
from zeekml.summaries.calls import Calls, read_calls
from zeekml.summaries.clock import new_clock
from zeekml.summaries.summariser import Summariser
from zeekml.tables import Table


class Found(NamedTuple):
    batch: Calls  # with their marks
    findings: Findings
    scores: Scores  # empty unless they were asked for
    tallies: dict[str, int]  # the summaries of `relations` and `hosts`, and the former that are `of_new_hosts`


@dataclass(frozen=True)
class Result:
    notices: list[Notice]
    unraised: list[Notice]  # muted or summarised
    scores: Scores
    tallies: dict[str, int]


class _Shard:
    """The summaries of some of the local hosts."""

    def __init__(self, seed: int, with_scores: bool) -> None:
        self.summariser, self._latest = Summariser(seed), LatestScores(seed) if with_scores else None

    def tables(self) -> dict[str, Table]:
        return self.summariser.tables._asdict() | (self._latest.tables() if self._latest else {})

    def find(self, batch: Calls, model: Model) -> Found:
        summaries = self.summariser.summarise(batch, model.baseline)
        scored = {name: scorer.score(summaries) for name, scorer in model.scorers.items()}
        found = join([each.findings for each in scored.values()])
        found = found.take(found["summary"].argsort(kind="stable"))
        facts = summaries.facts.take(found["summary"])
        flows, calls, namings = batch.take(facts["row"])
        findings = Findings(found, flows, calls, facts, namings)
        scores = self._latest.of(batch.calls, summaries, scored, model.budget.threshold) if self._latest else {}
        tallies = {"relations": len(summaries.facts), "hosts": len(summaries.host_rows)}
        return Found(
            batch,
            model.busy_hosts.discount(findings),
            scores,
            tallies | {"of_new_hosts": int(summaries.facts["is_new_host"].sum())},
        )


class Engine:
    """`model` and `rules` may be replaced between batches: what hosts have been doing outlasts both."""

    def __init__(
        self,
        model: Model,
        rules: tuple[Rule, ...] = (),
        seed: int | None = None,
        *,
        with_scores: bool = False,
        shards: int = 1,
        is_shard: bool = False,
    ) -> None:
        """`seed` is that of saved tables which are to be restored. With `is_shard`, it gets only some hosts' flows."""
        self.model, self.rules, self.seed = model, rules, model.seed if seed is None else seed
        self._clock, self._shards = new_clock(is_shard), [_Shard(self.seed, with_scores) for _ in range(shards)]
        self._threads = ThreadPoolExecutor(shards)  # it starts none until it is used
        self.triage = Triage(self.seed)

    def summary_tables(self) -> list[dict[str, Table]]:
        """Return each shard's."""
        return [{"clock": self._clock, **shard.tables()} for shard in self._shards]

    def process(self, flows: Flows) -> Result:
        batch, findings, scores, tallies = self.find(flows)
        return Result(
            *self.admit(self.triage.follow(batch, findings, self.model, self.rules), self.now), scores, tallies
        )

    def admit(self, events: Iterable[Event], now: float) -> tuple[list[Notice], list[Notice]]:
        """They may be those of other engines, which have reached this time."""
        self._clock["now"] = now
        return self.triage.admit(events, now, self.model.budget.notices_per_day)

    def finish(self) -> list[Notice]:
        """Return the summaries that are owed when a log ends."""
        return self.triage.crowds.finish(self.now)

    def find(self, flows: Flows) -> Found:
        batch = read_calls(flows, self.model.locality, self._clock)
        if len(self._shards) == 1:
            return self._shards[0].find(batch, self.model)
        owners = batch.calls["host"] % np.uint64(len(self._shards))

        def find_in(shard: int) -> Found:
            rows = np.flatnonzero(owners == shard)
            found = self._shards[shard].find(batch.take(rows), self.model)
            found.findings.facts["row"] = rows[found.findings.facts["row"]]
            batch.calls["marks"][rows] = found.batch.calls["marks"]
            return found

        parts = list(self._threads.map(find_in, range(len(self._shards))))
        scores = {name: np.empty(len(flows), np.float32) for name in parts[0].scores}
        for shard, part in enumerate(parts):
            for name, values in part.scores.items():
                scores[name][owners == shard] = values
        tallies = {name: sum(part.tallies[name] for part in parts) for name in parts[0].tallies}
        return Found(batch, Findings.merge([part.findings for part in parts]), scores, tallies)

    @property
    def now(self) -> float:
        return float(self._clock["now"][0])
