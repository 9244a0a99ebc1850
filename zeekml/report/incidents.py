"""A log's incidents, each with its own flows. The log is read twice."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zeekml.account import Account
from zeekml.engine import Engine
from zeekml.errors import ZeekmlError
from zeekml.incidents.lead import Lead
from zeekml.incidents.notice import STORY, Notice
from zeekml.incidents.ranking import RankedHost, involves, latest_notices, rank_hosts
from zeekml.incidents.write_up import incident_key
from zeekml.logs.addresses import Network, to_ip
from zeekml.logs.flows import Direction, Flows, ends
from zeekml.logs.locality import Locality
from zeekml.report.figures import score_histogram
from zeekml.shards import Shards
from zeekml.summaries.calls import Calls, read_calls
from zeekml.summaries.clock import new_clock

MAX_INCIDENTS = 1000
BINS, CALLS, UIDS = 60, 100, 20
MAX_PEERS, _MAX_RELATIONS = 4096, 100_000  # of one incident
_MAX_JOINED = 2_000_000


@dataclass
class Traffic:
    """An incident, and enough of its flows to show them."""

    notice: Notice
    bins: NDArray[np.int64] = field(default_factory=lambda: np.zeros(BINS, np.int64))
    calls: list[tuple[float, float]] = field(default_factory=list)  # the first few: when, and the bytes sent
    uids: list[bytes] = field(default_factory=list)
    peers: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True)
class Choice:
    """What a page for handing over is about."""

    hosts: Network | None = None
    incident: str | None = None

    def __bool__(self) -> bool:
        return bool(self.hosts or self.incident)

    def __str__(self) -> str:
        return " and ".join(
            str(part).removesuffix("/32").removesuffix("/128") for part in (self.hosts, self.incident) if part
        )

    def narrow(self, notices: list[Notice]) -> list[Notice]:
        wanted = [each for each in notices if not self.hosts or involves(each, self.hosts)]
        if not self.incident:
            return wanted
        if not (chosen := next((each for each in notices if each.incident == self.incident), None)):
            raise ZeekmlError(
                f"these logs have no incident {self.incident!r}; give all the logs in which it was raised"
            )
        ids = {chosen.incident, *chosen.record.incidents}
        return [each for each in wanted if each.incident in ids or each.evidence.get("summary") == chosen.incident]


@dataclass(frozen=True)
class Found:
    hosts: list[RankedHost]
    incidents: list[Traffic]  # the strongest first
    others: list[Notice]  # summaries and drift
    counts: Counter[str]  # flows, and incidents that are muted or unlisted
    period: tuple[float, float]
    scores: NDArray[np.int64] | None = None


def find_incidents(read: Callable[[str], Iterable[Flows]], engine: Engine, choice: Choice) -> tuple[Found, Account]:
    """`read` starts a reading of the log, under a title."""
    account, scores, first, last = Account(engine), score_histogram(np.empty(0)), np.inf, 0.0
    joined = list[pl.DataFrame]()
    for flows in read("Scoring"):
        scores += score_histogram(account.add(flows).scores["score"])
        first, last = min(first, flows["ts"].min()), max(last, flows["ts"].max())
        joined.append(pl.DataFrame(engine.triage.ledger.joined))
        if sum(map(len, joined)) > 2 * _MAX_JOINED:
            rows = pl.concat(joined).with_columns(place=pl.int_range(pl.len()).over("incident"))
            joined = [rows.filter(pl.col("place") < _MAX_RELATIONS).bottom_k(_MAX_JOINED, by="place").drop("place")]
    account.close()
    notices = choice.narrow(latest_notices([*account.notices, *account.unraised]))
    unmuted = [each for each in notices if each.outcome != "muted" or each.incident == choice.incident]
    own = sorted(
        (each for each in unmuted if each.has_flow), key=lambda each: (each.outcome != "raised", -each.record.score)
    )
    listed = sorted(own[:MAX_INCIDENTS], key=lambda each: -each.record.score)
    counts = Counter(flows=account.mismatch.flows, muted=len(notices) - len(unmuted), unlisted=len(own) - len(listed))
    places = pl.DataFrame({"incident": [incident_key(each.incident) for each in listed]}, {"incident": pl.UInt64})
    members = pl.concat(joined).join(places.with_row_index("place"), "incident").unique(["place", "relation"])
    log = read("Gathering each incident's flows") if listed else ()
    incidents = _gather(listed, members, log, engine.model.locality)
    hosts = rank_hosts([*listed, *(each for each in unmuted if each.note == STORY)])
    others = [each for each in unmuted if not each.has_flow and each.note != STORY]
    return Found(hosts, incidents, others, counts, (first, last), scores), account


def gather_leads(leads: list[Lead], shards: Shards, locality: Locality) -> list[Traffic]:
    keys = pl.DataFrame({"relation": [lead.relations for lead in leads]}, {"relation": pl.List(pl.UInt64)})
    members = keys.with_row_index("place").explode("relation")
    gather = partial(_gather, [lead.notice for lead in leads], members, locality=locality)
    # A lead is about one host, so one shard has its flows.
    found = shards.map("Gathering flows", gather) if leads else []
    return [max(each, key=lambda traffic: traffic.bins.sum()) for each in zip(*found, strict=True)]


def _gather(notices: list[Notice], members: pl.DataFrame, log: Iterable[Flows], locality: Locality) -> list[Traffic]:
    """`members` has each `relation` of the notice at each `place`."""
    incidents, clock = list(map(Traffic, notices)), new_clock()
    for logged in log:
        batch = read_calls(logged, locality, clock)
        rows = pl.DataFrame({"relation": batch.calls["relation"]}).with_row_index()
        for (place,), own in rows.join(members, "relation", maintain_order="left").group_by("place"):
            _add(incidents[place], batch, own["index"].to_numpy())
    return incidents


def _add(incident: Traffic, batch: Calls, rows: NDArray[np.uint32]) -> None:
    record = incident.notice.record
    flows = batch.flows.take(rows)
    is_during = (batch.calls["start"][rows] >= record.began) & (ends(flows) <= record.ended + 1)
    flows, directions = flows.compress(is_during), batch.calls["direction"][rows[is_during]]
    incident.bins += np.histogram(flows["ts"], BINS, (record.began, record.ended + 1e-3))[0]
    incident.calls = sorted(incident.calls + flows[["ts", "orig_bytes"]][:CALLS].tolist())[:CALLS]
    incident.uids += flows["uid"][: UIDS - len(incident.uids)].tolist()
    if len(incident.peers) == MAX_PEERS:
        return
    peers = np.where(directions == Direction.INBOUND, flows["orig_h"], flows["resp_h"])
    for peer in pl.DataFrame(peers).unique(maintain_order=True).iter_rows():
        if len(incident.peers) < MAX_PEERS:
            incident.peers[str(to_ip(*peer))] = None
