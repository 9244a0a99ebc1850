"""What every scorer gives: its surprise at a summary, with the reasons as observed against usual."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import inline, loop
from zeekml.logs.flows import Flows, join
from zeekml.logs.named_flows import Namings
from zeekml.models.kinds import SCORERS
from zeekml.summaries.measures import MEASURES, Kind
from zeekml.summaries.summariser import Summaries
from zeekml.tables import Table

Rows = NDArray[np.float32]

REASONS = 4
FINDING = np.dtype(
    [
        ("summary", "i8"),
        ("surprise", "f4"),  # 1 is what a typical network's harmless traffic reaches as often as the budget allows
        ("by_kind", "f4", len(Kind)),  # the squared errors
        ("measures", "i1", REASONS),  # the strongest first, as places in MEASURES; -1 for none
        ("observed", "f4", REASONS),
        ("usual", "f4", REASONS),
        ("scorer", "u1"),  # a place in SCORERS
        ("is_burst", "?"),  # a plain count over minutes, which leaves no doubt of its kind
    ],
    align=True,
)
_KINDS = np.array([measure.kind for measure in MEASURES])


class Scored(NamedTuple):
    """One scorer's result for one batch."""

    findings: Table
    rows: NDArray[np.int64]  # the summaries that it scored
    scores: NDArray[np.float32]  # [rows, its surprise and then its raw errors]


class Scorer(Protocol):
    def score(self, summaries: Summaries) -> Scored: ...


@dataclass(frozen=True)
class Findings:
    """FINDINGs, each with the flow, the CALL, the FACTS and the NAMING of its summary."""

    found: Table
    flows: Flows
    calls: Table
    facts: Table
    namings: Namings

    def __len__(self) -> int:
        return len(self.found)

    def __iter__(self) -> Iterator[Table]:
        return iter((self.found, self.flows, self.calls, self.facts, self.namings))

    @property
    def kinds(self) -> NDArray[np.int64]:
        """The kind of measure that each rests on most."""
        kinds: NDArray[np.int64] = self.found["by_kind"].argmax(1)
        return kinds

    def take(self, rows: NDArray[np.integer]) -> Findings:
        return Findings(*(part.take(rows) for part in self))

    @staticmethod
    def merge(parts: list[Findings]) -> Findings:
        """In the order of their flows, and for one flow in that of the parts."""
        whole = Findings(*map(join, zip(*parts, strict=True)))
        return whole.take(np.argsort(whole.facts["row"], kind="stable"))


def excess(
    observed: NDArray[np.float32], usual: NDArray[np.float32], units: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Return the natural log of how many times over the usual each amount is, or 0 if it is not."""
    times: NDArray[np.float32] = np.maximum((observed + units) / (usual + units), 1)
    return np.log(times, out=times)


@inline
def one_excess(observed: float, usual: float, unit: float) -> np.float32:
    """Return the excess of one amount."""
    return np.float32(np.log(np.float32((observed + unit) / (usual + unit))) if observed > usual else 0)


def length(errors: NDArray[np.float32]) -> NDArray[np.float32]:
    lengths: NDArray[np.float32] = np.sqrt(np.square(errors).sum(-1))
    return lengths


def by_measure[Value](values: Mapping[str, Value], otherwise: Value) -> NDArray[Any]:
    """Return a value for each of MEASURES. The last place is for no measure."""
    return np.array([*(values.get(measure.name, otherwise) for measure in MEASURES), otherwise])


def among(*names: str) -> NDArray[np.bool_]:
    return by_measure(dict.fromkeys(names, True), False)


@loop
def most_observed(found: Table, wanted: NDArray[np.bool_]) -> Rows:
    """Return the largest amount that each finding's reasons give for the `wanted` measures, or 0."""
    most = np.zeros(len(found), np.float32)
    for row in range(len(found)):
        for reason in range(REASONS):
            most[row] = max(most[row], found[row]["observed"][reason] * wanted[found[row]["measures"][reason]])
    return most


def write_findings(
    scorer: str,
    rows: NDArray[np.int64],
    surprises: NDArray[np.float32],
    measures: NDArray[np.int64],
    errors: NDArray[np.float32],
    observed: NDArray[np.float32],
    usual: NDArray[np.float32],
) -> Table:
    """The last three have a row for each finding, and a column for each of the `measures`."""
    found = np.zeros(len(rows), FINDING)
    found["summary"], found["surprise"], found["scorer"] = rows, surprises, SCORERS.index(scorer)
    _fill_reasons(found, measures, *(np.ascontiguousarray(values) for values in (errors, observed, usual)))
    return found


@loop
def _fill_reasons(
    found: Table,
    measures: NDArray[np.int64],
    errors: NDArray[np.float32],
    observed: NDArray[np.float32],
    usual: NDArray[np.float32],
) -> None:
    left = np.empty(len(measures), np.float32)
    for row in range(len(found)):
        finding = found[row]
        for column in range(len(measures)):
            finding["by_kind"][_KINDS[measures[column]]] += errors[row, column] ** 2
            left[column] = errors[row, column] * (observed[row, column] > usual[row, column])
        strongest = left.max()
        for reason in range(REASONS):
            best = left.argmax()
            finding["measures"][reason] = measures[best] if left[best] > strongest / 4 else -1
            finding["observed"][reason], finding["usual"][reason] = observed[row, best], usual[row, best]
            left[best] = 0
