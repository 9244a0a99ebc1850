"""Each paper's choice of features. A `protected` feature is never dropped, since notices rest on it."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import community
import networkx as nx
import numpy as np
from numpy.typing import NDArray

from .mic import mic_matrix

_EDGE_FACTOR = 1.02
_RESOLUTION = 0.9
_LOUVAIN_RUNS = 10
_KEPT_SHARE = 0.75
_PEARSON_LIMIT = 0.9

Pruned = dict[str, tuple[str, float]]  # each dropped feature, the one that it follows, and their correlation


@dataclass(frozen=True)
class Selection:
    x_i: tuple[str, ...]
    x_ii: tuple[str, ...]
    dropped: tuple[str, ...]
    communities: tuple[tuple[str, ...], ...]
    edges: tuple[tuple[str, str, float], ...] = ()

    @property
    def features(self) -> tuple[str, ...]:
        return self.x_i + self.x_ii


def select_by_communities(
    table: NDArray[np.floating],
    names: tuple[str, ...],
    protected: Collection[str],
    seed: int,
    rows: int = 2000,
) -> Selection:
    """SOVAE's selection, section 3.2. A protected feature that misses its community's cut joins X_II."""
    sample = table[np.random.default_rng(seed).permutation(len(table))[:rows]]
    mic = mic_matrix(sample)
    varying = int(np.count_nonzero(np.ptp(sample, axis=0)))
    mean = mic.sum() / max(varying * (varying - 1), 1)
    graph = nx.from_numpy_array(np.where(mic >= _EDGE_FACTOR * mean, mic, 0))
    graph.remove_nodes_from(list(nx.isolates(graph)))
    communities = [group for group in _best_communities(graph, seed) if len(group) > 1]
    if not communities:  # nothing is related, so there is nothing to thin out
        return Selection(names, (), (), ())
    kept, cut = [], []
    for group in communities:
        ranked = [group[index] for index in np.argsort(-mic[np.ix_(group, group)].sum(1), kind="stable")]
        count = math.ceil(_KEPT_SHARE * len(group))
        kept += ranked[:count]
        cut += [index for index in ranked[count:] if names[index] not in protected]
    return Selection(
        x_i=tuple(names[index] for index in sorted(kept)),
        x_ii=tuple(name for index, name in enumerate(names) if index not in kept + cut),
        dropped=tuple(names[index] for index in sorted(cut)),
        communities=tuple(tuple(names[index] for index in group) for group in communities),
        edges=tuple((names[a], names[b], round(weight, 2)) for a, b, weight in graph.edges(data="weight")),
    )


def _best_communities(graph: nx.Graph, seed: int) -> list[list[int]]:
    if not graph:
        return []
    random = np.random.RandomState(seed)
    runs = [community.best_partition(graph, resolution=_RESOLUTION, random_state=random) for _ in range(_LOUVAIN_RUNS)]
    best = max(runs, key=lambda partition: community.modularity(partition, graph))
    return sorted([node for node in sorted(best) if best[node] == label] for label in set(best.values()))


def prune_correlated(
    table: NDArray[np.floating], names: tuple[str, ...], protected: Collection[str], *, chained: bool = False
) -> Pruned:
    """The second paper's pruning, section 3.1.2. It is `chained`: a feature may follow one that was itself dropped."""
    centred = table - table.mean(0, dtype=np.float64)
    unit = centred / np.where(np.ptp(table, axis=0) > 0, np.linalg.norm(centred, axis=0), np.inf)
    correlation = np.abs(unit.T @ unit)
    earlier: list[int] = []
    dropped = {}
    for index, name in enumerate(names):
        twin = max(earlier, key=correlation[index].__getitem__, default=None)
        if twin is not None and correlation[index, twin] > _PEARSON_LIMIT and name not in protected:
            dropped[name] = names[twin], float(correlation[index, twin])
        if chained or name not in dropped:
            earlier.append(index)
    return dropped
