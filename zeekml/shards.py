"""A log divided by local host. Work is done on each shard by itself, and the results are merged."""

import errno
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from threading import Event
from typing import Protocol

import numpy as np

from zeekml.errors import ZeekmlError
from zeekml.logs.ahead import read_ahead
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality
from zeekml.logs.named_flows import without_names
from zeekml.logs.packed import Packed
from zeekml.logs.survey import Survey, conclude_survey, take_census
from zeekml.stages import Stages, no_stages
from zeekml.summaries.calls import read_calls
from zeekml.summaries.clock import new_clock
from zeekml.tables import distinct


class Shards(Protocol):
    count: int
    stage: Stages

    def divide(self, locality: Locality) -> None:
        """Read the log."""

    def map[Result](self, title: str, work: Callable[[Iterable[Flows]], Result]) -> list[Result]:
        """Give `work` the flows of each shard that has any, in time order. It may run in another process."""


def survey_shards(shards: Shards, locality: Locality) -> Survey:
    """Divide the log, and say what it holds."""
    shards.divide(locality)
    survey = conclude_survey(shards.map("Surveying", partial(take_census, locality=locality)), locality)
    if survey.inferred and shards.count > 1:  # other hosts have turned out to be local
        shards.divide(survey.locality)
    return survey


def pack_by_host(
    batches: Iterable[Flows], locality: Locality, shards: Sequence[Packed], aliases: Mapping[int, int] = {}
) -> None:
    """A host that has an alias goes where that does."""
    for flows in batches:
        if len(shards) == 1:
            shards[0].add(flows)
            continue
        hosts = read_calls(without_names(flows), locality, new_clock()).calls["host"].copy()
        if aliases:
            firsts, places = distinct(hosts)
            hosts = np.array([aliases.get(host, host) for host in hosts[firsts].tolist()], np.uint64).take(places)
        owners = (hosts % np.uint64(len(shards))).astype(np.uint16)
        rows = np.split(owners.argsort(kind="stable"), np.bincount(owners, minlength=len(shards)).cumsum()[:-1])
        for shard, own in zip(shards, rows, strict=True):
            shard.add(flows.take(own))


class ThreadShards:
    """Each shard waits in a temporary file, and has a thread of its own. `read` starts a reading of the log."""

    def __init__(self, read: Callable[[], Iterable[Flows]], count: int = 1, stage: Stages = no_stages) -> None:
        self._read, self.count, self.stage = read, count, stage
        self._files, self._shards = ExitStack(), list[Packed]()

    def divide(self, locality: Locality) -> None:
        self.close()
        self._shards = [Packed(self._files.enter_context(tempfile.TemporaryFile())) for _ in range(self.count)]  # noqa: SIM115
        try:
            pack_by_host(self._read(), locality, self._shards)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise ZeekmlError(
                f"there is no room in {tempfile.gettempdir()} to keep the flows; set TMPDIR to a larger folder"
            ) from None

    def map[Result](self, title: str, work: Callable[[Iterable[Flows]], Result]) -> list[Result]:
        advance, total, has_stopped = self.stage(title), sum(map(len, self._shards)), Event()

        def batches(shard: Packed) -> Iterator[Flows]:
            for flows in read_ahead(shard):
                if has_stopped.is_set():
                    raise InterruptedError
                yield flows
                advance(len(flows) / total)

        if self.count == 1:
            return [work(batches(self._shards[0]))]
        with ThreadPoolExecutor(self.count) as threads:
            try:
                return list(threads.map(work, map(batches, filter(len, self._shards))))
            finally:
                has_stopped.set()  # as after Ctrl-C

    def close(self) -> None:
        with suppress(OSError):  # what is left to write is no longer wanted
            self._files.close()
