"""Scoring a divided log. Each shard follows its own hosts' incidents, and one last stage decides what is raised."""

import heapq
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from zeekml.account import Account
from zeekml.engine import Engine
from zeekml.incidents.allowlist import Rule
from zeekml.incidents.triage import Event
from zeekml.incidents.write_up import incident_key
from zeekml.logs.flows import Flows
from zeekml.mismatch import Mismatch
from zeekml.models.device import prepare_device
from zeekml.scoring.model import Model
from zeekml.shards import Shards
from zeekml.tables import Table


class _Followed(NamedTuple):
    events: list[Event]
    records: Table  # of their incidents, at the log's end
    mismatch: Mismatch
    now: float


def score_shards(shards: Shards, engine: Engine, device: str) -> Account:
    """The engine is a new one, with its model on the CPU."""
    shards.divide(engine.model.locality)
    parts, account = shards.map("Scoring", partial(_follow, engine.model, engine.rules, device)), Account(engine)
    for part in parts:
        engine.triage.ledger.adopt(part.records)
        account.mismatch.take_in(part.mismatch)
    events = heapq.merge(*(part.events for part in parts), key=lambda event: event.notice.ts)
    account.add_notices(*engine.admit(events, max(part.now for part in parts)))
    account.close()
    return account


def _follow(model: Model, rules: tuple[Rule, ...], device: str, log: Iterable[Flows]) -> _Followed:
    engine = Engine(model.on(prepare_device(device)), rules, is_shard=True)
    events, mismatch = list[Event](), Mismatch(model)
    for flows in log:
        batch, findings, _, tallies = engine.find(flows)
        events += engine.triage.follow(batch, findings, engine.model, rules)
        mismatch.add(flows, tallies)
    records = engine.triage.ledger.entries({incident_key(event.notice.incident) for event in events})
    return _Followed(events, records, mismatch, engine.now)
