"""Matching expected calls to those that were made, so that as many as possible match however they are listed.

Both functions take a table with a row for each expected call and a column for each call that was made, which is true
where the two match.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

Matches = Sequence[Sequence[bool]]


def largest_matching(matches: Matches) -> dict[int, int]:
    """Return the column for each row that has one in a maximum bipartite matching, by Hopcroft and Karp's method."""
    if not any(map(any, matches)):
        return {}
    columns = maximum_bipartite_matching(csr_array(np.array(matches)), perm_type="column")
    return {row: int(column) for row, column in enumerate(columns) if column >= 0}


def most_in_order(matches: Matches, group_sizes: Sequence[int]) -> int:
    """Return how many calls can match in the expected order, where calls that were made at once have no order.

    With groups of one, that is the length of the longest common subsequence.

    Args:
        matches: The table.
        group_sizes: How many columns each group of calls has, from the first to the last.
    """
    table = np.array(matches, dtype=bool).reshape(len(matches), sum(group_sizes))
    rows_used = [0]  # For each number of matches, the fewest expected calls that must be passed to reach it.
    first_column = 0
    for size in group_sizes:
        group = table[:, first_column : first_column + size]
        first_column += size
        candidates = np.flatnonzero(group.any(axis=1))
        # Of the counts from which the same candidates remain, only the highest is worth extending.
        starts = {start: count for count, start in enumerate(np.searchsorted(candidates, rows_used).tolist())}
        soonest_ends = (candidates + 1).tolist()
        for start, count in starts.items():
            at_best = soonest_ends[start : start + size]
            if at_best == rows_used[count + 1 : count + 1 + size]:  # It could improve on nothing.
                continue
            for total, row in enumerate(_earliest_rows(group, candidates[start:]), count + 1):
                if total == len(rows_used):
                    rows_used.append(row + 1)
                else:
                    rows_used[total] = min(rows_used[total], row + 1)
    return len(rows_used) - 1


def _earliest_rows(group: NDArray[np.bool_], candidates: NDArray[np.intp]) -> list[int]:
    """Return the rows at which a maximum matching of the group grows, as the candidates are added one by one.

    The sets of rows that can be matched are a matroid, so those are the set that weighs most when earlier is heavier.
    """
    if group.shape[1] == 1 or len(candidates) <= 1:
        return [int(row) for row in candidates[:1]]
    from scipy.optimize import linear_sum_assignment  # It is slow to import, and few rows need it.

    weights = group[candidates] * np.arange(len(candidates), 0, -1)[:, np.newaxis]
    rows, columns = linear_sum_assignment(weights, maximize=True)
    return [int(row) for row in candidates[rows[weights[rows, columns] > 0]]]
