"""Where a command's shards run: in threads, or on a cluster."""

from contextlib import AbstractContextManager, closing
from functools import partial
from importlib.util import find_spec

from zeekml.commands.terminal import Bars
from zeekml.errors import ZeekmlError
from zeekml.logs.reader import ConnLog
from zeekml.shards import Shards, ThreadShards
lazy from zeekml.cluster.dask_shards import cluster_shards


def open_shards(log: ConnLog, jobs: int, cluster: str | None, bars: Bars) -> AbstractContextManager[Shards]:
    if not cluster:
        return closing(ThreadShards(partial(bars.reading, "Reading", log), jobs, bars.stage))
    if not find_spec("distributed"):
        raise ZeekmlError("--cluster needs Dask; install it with: pip install 'zeekml[cluster]'")
    return cluster_shards(cluster, log, jobs, bars.stage)
