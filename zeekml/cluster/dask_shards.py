"""Shards on a Dask cluster. Workers parse the files and keep the flows, and only results come back."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from copy import deepcopy
from importlib.metadata import version
from itertools import cycle
from operator import getitem
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, as_completed

from zeekml.cluster.workers import Job, find_aliases, parse_files, parse_other_log, run_shard
from zeekml.errors import ZeekmlError
from zeekml.logs.damage import Damage
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.logs.reader import ConnLog, Reading
from zeekml.logs.sources import Source
from zeekml.names.other_logs import choose_files
from zeekml.stages import Stages

_WAIT_SECONDS = 30  # for a first worker
_MOST_SHARDS = 1024


@contextmanager
def cluster_shards(address: str, log: ConnLog, jobs: int, stage: Stages) -> Iterator[DaskShards]:
    """Each worker gets `jobs` shards."""
    if log.copies:
        raise ZeekmlError(f"{log.copies[0]}: a cluster's workers cannot read a bundle or a pipe; give them plain files")
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise ZeekmlError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    # A model travels with its task, so that Dask can repeat the task on any worker.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        try:
            yield DaskShards(client, _workers_of(client), log, jobs, stage)
        except KilledWorker as error:
            raise ZeekmlError(f"workers keep dying, perhaps for want of memory; see their logs. {error}") from None
        except CancelledError as error:
            raise ZeekmlError(f"the Dask scheduler at {address} has dropped the work: {error}") from None


def _workers_of(client: Client) -> list[str]:
    try:
        client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    except TimeoutError:
        raise ZeekmlError("the Dask scheduler has no worker; start one with: dask worker ADDRESS") from None
    versions = client.run(version, "zeekml", on_error="return")
    if others := [worker for worker, found in versions.items() if found != version("zeekml")]:
        raise ZeekmlError(f"the worker at {others[0]} needs zeekml {version('zeekml')} installed")
    return sorted(versions)


class DaskShards:
    def __init__(self, client: Client, workers: list[str], log: ConnLog, jobs: int, stage: Stages) -> None:
        self._client, self._workers, self._log = client, workers, log
        self.count, self.stage = min(len(workers) * jobs, _MOST_SHARDS), stage
        self._flows: list[tuple[float, Future[Any]]] = []
        self._facts = [(start, self._submit(parse_other_log, source)) for start, source in self._other_logs()]
        self._damage = Damage()

    def divide(self, locality: Locality) -> None:
        aliases = self._submit(find_aliases, locality, *(self._submit(getitem, each, 2) for _, each in self._facts))
        self._flows = [
            (files.start, self._submit(parse_files, files, locality, self.count, aliases)) for files in self._log.files
        ]
        self._damage = deepcopy(self._log.unpacking)
        damages = [self._submit(getitem, each, 1) for _, each in self._flows + self._facts]
        for damage in self._results("Reading", damages):
            self._damage.add(damage)

    def map[Result](self, title: str, work: Callable[[Iterable[Flows]], Result]) -> list[Result]:
        flows, facts = ([(start, str(each.key)) for start, each in stored] for stored in (self._flows, self._facts))
        job = self._submit(bytes, pickle.dumps(Job(work, self._log, flows, facts, self.count)))
        # These tasks give up their threads, so Dask would see no reason to spread them.
        tasks = [
            self._submit(run_shard, job, shard, workers=[worker], allow_other_workers=True)
            for shard, worker in zip(range(self.count), cycle(self._workers))
        ]
        results, self._log.reading = list[Result](), Reading()
        self._log.reading.damage.add(self._damage)
        for result, reading, exclusions in self._results(title, tasks):
            results += result
            self._log.reading.add(reading)
            for own, theirs in zip(self._log.exclusions, exclusions, strict=True):
                own.take_in(theirs)
        self._log.check_not_empty()
        return results

    def _other_logs(self) -> list[tuple[float, Source]]:
        return choose_files(self._log.others, max(self._log.since, self._log.files[0].start))

    def _submit(self, function: Callable[..., Any], *arguments: Any, **placing: Any) -> Future[Any]:
        return self._client.submit(function, *arguments, pure=False, **placing)

    def _results(self, title: str, tasks: list[Future[Any]]) -> list[Any]:
        advance = self.stage(title)
        for task in as_completed(tasks, loop=self._client.loop):
            if task.status == "error":
                task.result()
            advance(1 / len(tasks))
        return list(self._client.gather(tasks))
