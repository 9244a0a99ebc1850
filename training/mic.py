"""The maximal information coefficient, by ApproxMaxMI (Reshef et al. 2011, supplementary algorithms 1 to 3)."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
from numba import njit
from numpy.typing import NDArray

ALPHA = 0.6  # a grid has at most n^ALPHA cells
CLUMP_FACTOR = 15  # the paper's c: candidate cuts for each column wanted

Ints = NDArray[np.int64]


def mic_matrix(table: NDArray[np.floating], workers: int | None = None) -> NDArray[np.float64]:
    """Return the MIC of each pair of columns. The diagonal is 0, and so is any pair with a constant."""
    ranks = [np.unique(column, return_inverse=True)[1] for column in table.T]
    orders = [np.argsort(rank, kind="stable") for rank in ranks]
    counts = np.arange(len(table) + 1, dtype=np.float64)
    n_log_n = counts * np.log(np.maximum(counts, 1))
    cells = max(len(table) ** ALPHA, 4.0)

    def mic(pair: tuple[int, int]) -> float:
        return max(_best_grid(ranks[x][orders[x]], ranks[y][orders[x]], cells, n_log_n) for x, y in (pair, pair[::-1]))

    pairs = list(combinations([index for index, rank in enumerate(ranks) if rank.any()], 2))
    matrix = np.zeros((len(ranks), len(ranks)))
    with ThreadPoolExecutor(workers or os.cpu_count()) as pool:
        for (x, y), value in zip(pairs, pool.map(mic, pairs), strict=True):
            matrix[x, y] = matrix[y, x] = value
    return matrix


@njit(cache=True, nogil=True)
def _best_grid(x: Ints, y: Ints, cells: float, n_log_n: NDArray[np.float64]) -> float:
    """Rows share y equally and columns are optimised. Both are dense ranks, in order of x."""
    ties = np.zeros(len(y), np.int64)
    for rank in y:
        ties[rank] += 1
    ties = ties[: np.count_nonzero(ties)]
    row_of_point = np.empty(len(y), np.int64)
    best = 0.0
    for wanted_rows in range(2, max(int(cells / 2), 2) + 1):
        row_of_rank = _equipartition(ties, len(y), wanted_rows)
        rows, columns = row_of_rank[-1] + 1, int(cells / wanted_rows)
        for point in range(len(y)):
            row_of_point[point] = row_of_rank[y[point]]
        sizes = _clump_sizes(x, row_of_point)
        if rows > 1 and len(sizes) > 1:
            below = _cumulative_counts(sizes, row_of_point, rows, CLUMP_FACTOR * columns)
            best = max(best, _optimise_columns(below, columns, n_log_n))
    return best


@njit(cache=True)
def _equipartition(sizes: Ints, total: int, wanted: int) -> Ints:
    """Return a bin for each group of points, so that bins are about equal and no group is split."""
    bins = np.empty(len(sizes), np.int64)
    current, filled, placed, target = 0, 0, 0, total / wanted
    for group in range(len(sizes)):
        if filled and abs(filled + sizes[group] - target) >= abs(filled - target):
            current, filled = current + 1, 0
            target = (total - placed) / (wanted - current)
        bins[group] = current
        filled += sizes[group]
        placed += sizes[group]
    return bins


@njit(cache=True)
def _clump_sizes(x: Ints, row_of_point: Ints) -> Ints:
    """A clump is a run of points in one row. Points that share an x but not a row are a clump of their own."""
    sizes = np.zeros(len(x), np.int64)
    clumps, previous, start = 0, -1, 0
    while start < len(x):
        end, row = start + 1, row_of_point[start]
        while end < len(x) and x[end] == x[start]:
            if row_of_point[end] != row:
                row = -1
            end += 1
        clumps += row < 0 or row != previous
        sizes[clumps - 1] += end - start
        previous, start = row, end
    return sizes[:clumps]


@njit(cache=True)
def _cumulative_counts(sizes: Ints, row_of_point: Ints, rows: int, most: int) -> Ints:
    """Return the points of each row, and last of all rows, that lie left of each of at most `most` cuts."""
    superclump = _equipartition(sizes, len(row_of_point), most) if len(sizes) > most else np.arange(len(sizes))
    below = np.zeros((rows + 1, superclump[-1] + 2), np.int64)
    point = 0
    for clump in range(len(sizes)):
        for _ in range(sizes[clump]):
            below[row_of_point[point], superclump[clump] + 1] += 1
            point += 1
        below[rows, superclump[clump] + 1] += sizes[clump]
    for row in range(rows + 1):
        for cut in range(1, below.shape[1]):
            below[row, cut] += below[row, cut - 1]
    return below


@njit(cache=True, fastmath=True)
def _optimise_columns(below: Ints, columns: int, n_log_n: NDArray[np.float64]) -> float:
    """Return the highest normalised mutual information over 2 to `columns` columns.

    n H(rows | columns) is a sum of one cost for each column, so the best cuts are a shortest path.
    """
    rows, cuts = below.shape[0] - 1, below.shape[1]
    columns = min(columns, cuts - 1)
    least = np.full((columns + 1, cuts), 1e30)  # the cost of reaching each cut with each number of columns
    least[0, 0] = 0
    costs = np.empty(cuts)
    for start in range(cuts - 1):
        cost = costs[start + 1 :]
        cost[:] = 0
        for row in range(rows + 1):
            sign, counts, before = 1.0 if row == rows else -1.0, below[row, start + 1 :], below[row, start]
            for end in range(len(cost)):
                cost[end] += sign * n_log_n[np.uint64(counts[end] - before)]
        for used in range(min(columns, start + 1)):
            so_far, reached = least[used, start], least[used + 1, start + 1 :]
            for end in range(len(cost)):
                reached[end] = min(reached[end], so_far + cost[end])
    best = 0.0
    for used in range(2, columns + 1):
        information = (least[1, -1] - least[used, -1]) / below[-1, -1]
        best = max(best, information / math.log(min(used, rows)))
    return best
