"""What a training log knows, whole and as each part of it would meet the rest."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from zeekml.features.context import new_context
from zeekml.features.extract import measure
from zeekml.features.knowledge import Knowledge, no_knowledge
from zeekml.logs.flows import Flows
from zeekml.logs.locality import Locality

from .parts import PARTS, around
from .peaks import PeakTable

Judged = Iterable[tuple[Flows, Knowledge, int]]  # flows, what to judge them by, and their part


class History:
    def __init__(self, parts: Iterable[tuple[Flows, int]], locality: Locality, seed: int) -> None:
        self._tables, context, nothing = [PeakTable() for _ in range(PARTS)], new_context(seed), no_knowledge()
        for part, batches in groupby(parts, itemgetter(1)):
            for flows, _ in batches:
                self._tables[part].add(measure(flows, locality, nothing, context))
            self._tables[part].compact()

    def knowledge(self) -> Knowledge:
        return PeakTable.knowledge(self._tables)

    def judge(self, parts: Iterable[tuple[Flows, int]]) -> Iterator[tuple[Flows, Knowledge, int]]:
        """Each part is judged by what the distant ones know, so that training too meets things for the first time."""
        for part, batches in groupby(parts, itemgetter(1)):
            distant = PeakTable.knowledge(table for at, table in enumerate(self._tables) if at not in around(part))
            yield from ((flows, distant, part) for flows, _ in batches)
