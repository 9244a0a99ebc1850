"""Conn logs whose flows have the names from the logs beside them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from zeekml.logs.columns import NAMES, Names
from zeekml.logs.damage import Damage
from zeekml.logs.flows import Flows, ends, join
from zeekml.logs.reader import ConnLog, open_log
from zeekml.logs.sources import Source
from zeekml.names.namer import Namer
from zeekml.names.other_logs import OtherLogs, choose_files, read_other_log

_PIECE = 20_000  # flows that are named at once, so that few facts wait


@contextmanager
def open_named_log(
    arguments: Sequence[str], since: float = -math.inf, until: float = math.inf, names: Names = NAMES
) -> Iterator[ConnLog]:
    with open_log(arguments, since, until, names) as log:
        if log.others:
            log.annotate = partial(name_flows, partial(_open_others, log.others))
        yield log


def _open_others(sources: Sequence[Source], since: float, damage: Damage) -> OtherLogs:
    return OtherLogs((start, read_other_log(source, damage)) for start, source in choose_files(sources, since))


def name_flows(
    open_others: Callable[[float, Damage], OtherLogs], batches: Iterable[Flows], damage: Damage, shards: int = 1
) -> Iterator[Flows]:
    """These flows may be those of one among several `shards`, and the facts those of all."""
    namer, others = Namer(seed=0), None
    for batch in batches:
        others = others or open_others(float(np.median(ends(batch[:15]))), damage)
        pieces = []
        for flows in np.array_split(batch, -(-len(batch) * shards // max(_PIECE, shards))):
            for facts in others.until(float(ends(flows).max())):
                namer.add(facts)
            pieces.append(namer.name(flows))
        yield join(pieces)
