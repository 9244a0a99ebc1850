"""A row of scores for every flow: the latest of its relation and of its host."""

import numpy as np
from numpy.typing import NDArray

from zeekml.compiled import loop
from zeekml.models.kinds import COUNTERS, SOVAE
from zeekml.scoring.findings import Scored
from zeekml.summaries.summariser import Summaries
from zeekml.tables import AHEAD, Key, Table, claim, expect, new_table

Scores = dict[str, NDArray[np.float32]]  # a value for each flow


class LatestScores:
    def __init__(self, seed: int) -> None:
        self._seed = np.uint64(seed)
        self._relations, self._hosts = new_table(2**20, [("values", "f4", 4)]), new_table(2**18, [("values", "f4", 2)])

    def tables(self) -> dict[str, Table]:
        return {"relation_scores": self._relations, "host_scores": self._hosts}

    def of(self, calls: Table, summaries: Summaries, scored: dict[str, Scored], threshold: float) -> Scores:
        rows = np.ascontiguousarray(summaries.facts["row"])
        of_relations = np.full((len(rows), 4), np.nan, np.float32)
        for name, columns in ((COUNTERS, slice(1)), (SOVAE, slice(1, 4))):
            if name in scored:
                of_relations[:, columns] = scored[name].scores
        counted, relation, reconstruction, quantization = self._carry(
            self._relations, calls, "relation", rows, of_relations
        )
        host, window = np.full((2, len(calls)), np.nan, np.float32)
        if sequences := [each.scores for name, each in scored.items() if name not in (COUNTERS, SOVAE)]:
            of_hosts = np.stack(sequences).mean(0)
            host, window = self._carry(self._hosts, calls, "host", rows[summaries.host_rows], of_hosts)
        relation, host = np.fmax(counted, relation) / np.float32(threshold), host / np.float32(threshold)
        return {
            "score": np.fmax(relation, host),
            "relation_score": relation,
            "host_score": host,
            "reconstruction_error": reconstruction,
            "quantization_error": quantization,
            "window_error": window,
        }

    def _carry(
        self, table: Table, calls: Table, key: str, rows: NDArray[np.int64], values: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        return _carry_forward(table, self._seed, calls[key].copy(), calls["clock"].copy(), rows, values)


@loop
def _carry_forward(
    table: Table,
    seed: Key,
    keys: NDArray[np.uint64],
    clocks: NDArray[np.float64],
    rows: NDArray[np.int64],
    values: NDArray[np.float32],
) -> NDArray[np.float32]:
    """`values` are new at these rows. Return [columns, flows]; a key that has had none yet has zeros."""
    out, taken = np.empty((values.shape[1], len(keys)), np.float32), 0
    for row in range(len(keys)):
        if row + 2 * AHEAD < len(keys):
            expect(table, keys[row + AHEAD], keys[row + 2 * AHEAD], seed)
        entry = table[claim(table, keys[row], seed, False)]
        entry["worth"], is_new = clocks[row] + 1, taken < len(rows) and rows[taken] == row
        for column in range(len(out)):
            if is_new:
                entry["values"][column] = values[taken, column]
            out[column, row] = entry["values"][column]
        taken += is_new
    return out
