"""What Dask's workers run. Each task gives the same result whenever it is run, so Dask may repeat any of them."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from itertools import chain
from typing import Any

import networkx as nx
import numpy as np
from distributed import Client, Future, worker_client

from zeekml.logs.damage import Damage
from zeekml.logs.exclusions import Exclusion
from zeekml.logs.files import Files, Stream
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality, own_address
from zeekml.logs.order import Records
from zeekml.logs.packed import Packed
from zeekml.logs.reader import ConnLog, Reading
from zeekml.logs.sources import Source
from zeekml.names.facts import Kind
from zeekml.names.other_logs import OtherLogs, read_other_log
from zeekml.names.reader import name_flows
from zeekml.shards import pack_by_host
from zeekml.summaries.calls import host_key

Lease = tuple[int, tuple[int, int]]  # a machine and an address
Stored = list[tuple[float, str]]  # when each task's records start, and its key


def parse_other_log(source: Source) -> tuple[list[Packed], Damage, set[Lease]]:
    packed, damage, leases = Packed(BytesIO()), Damage(), set[Lease]()
    for facts in read_other_log(source, damage):
        packed.add(facts)
        granted = facts.compress((facts["kind"] == Kind.LEASE) & (facts["uid"] > 0))
        leases.update(granted[["uid", "host"]].tolist())
    return [packed], damage, leases


def find_aliases(locality: Locality, *leases: set[Lease]) -> dict[int, int]:
    """A machine's past outlives its lease, so all the addresses that it has had must go to one shard."""
    links = nx.utils.UnionFind()
    for machine, address in chain(locality.machines, *leases):
        links.union(*(int(host_key(*map(np.uint64, each))) for each in (own_address(machine), address)))
    return {host: first for group in links.to_sets() for first in [min(group)] for host in group}


def parse_files(
    files: Files, locality: Locality, count: int, aliases: Mapping[int, int]
) -> tuple[list[Packed], Damage]:
    shards, damage = [Packed(BytesIO()) for _ in range(count)], Damage()
    pack_by_host(files.read(damage, {}), replace(locality, machines=()), shards, aliases)
    return shards, damage


@dataclass(frozen=True)
class Job:
    """Work for every shard. It names the parsed files by key, or Dask would bring them all at once to each worker."""

    work: Callable[[Iterable[Flows]], Any]
    log: ConnLog
    flows: Stored
    facts: Stored
    count: int


def run_shard(pickled_job: bytes, shard: int) -> tuple[list[Any], Reading, Sequence[Exclusion]]:
    """Return the work's result, if the shard has flows, and what the reading found."""
    job: Job = pickle.loads(pickled_job)

    def streams(stored: Stored, place: int) -> list[Stream]:
        return [(start, _fetch(client, key, place)) for start, key in stored]

    def attempt() -> list[Any]:
        batches = log.batches()
        return [] if (first := next(batches, None)) is None else [job.work(chain([first], batches))]

    with worker_client() as client, closing(log := job.log):
        log.streams = lambda _: streams(job.flows, shard)
        if log.others:
            log.annotate = partial(name_flows, lambda *_: OtherLogs(streams(job.facts, 0)), shards=job.count)
        return log.read_with(attempt), log.reading, log.exclusions


def _fetch(client: Client, key: str, place: int) -> Iterator[Records]:
    yield from client.submit(_part, Future(key, client), place, pure=False).result()


def _part(parsed: tuple[Any, ...], place: int) -> Any:
    return deepcopy(parsed[0][place])  # tasks on one worker would share a place in its file
