"""95% intervals for cases that come in groups, such as answers to one prompt, and so are not independent."""

from collections.abc import Callable, Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

from evenhand.core.figures import Interval
from evenhand.evidence.intervals import Floats, around, margin

Groups = NDArray[np.intp]
Mask = NDArray[np.bool_]

MOST_BLOCKS = 100


def grouped_mean(values: Floats, groups: Groups) -> Interval | None:
    """The mean of values from 0 to 1, with a row (or one value) a case. NaN is left out."""
    rows = values.reshape(len(groups), -1)
    counts = np.bincount(groups, np.isfinite(rows).sum(axis=1))
    if not counts.any():
        return None
    totals = np.bincount(groups, np.nansum(rows, axis=1))
    mean = float(totals.sum() / counts.sum())
    deviations = (totals - mean * counts)[counts > 0] / counts[counts > 0].mean()
    return around(mean, margin(-deviations, mean), margin(deviations, 1 - mean))


def mean_despite_gaps(values: Floats, groups: Groups) -> Interval | None:
    """As `grouped_mean`, but the interval holds whatever each NaN would have been. Failures gather on hard cases."""
    known = grouped_mean(values, groups)
    if known is None or not np.isnan(values).any():
        return known
    worst, best = (grouped_mean(np.nan_to_num(values, nan=end), groups) or known for end in (0, 1))
    return Interval(known.estimate, min(known.low, worst.low), max(known.high, best.high))


def jackknife(
    statistic: Callable[[Mask], float | None], groups: Groups, lowest: float = -1, highest: float = 1
) -> Interval | None:
    """Tukey's jackknife of a statistic of the rows kept, leaving out one block of groups at a time."""
    estimate = statistic(np.ones(len(groups), dtype=bool))
    if estimate is None:
        return None
    present, numbers = np.unique(groups, return_inverse=True)
    blocks = numbers % MOST_BLOCKS
    without = np.array([statistic(blocks != block) for block in range(blocks.max() + 1)], dtype=float)
    if np.isnan(without).any():  # The figure hangs on a single block.
        return Interval(estimate, min(lowest, estimate), highest)
    deviations = (len(without) - 1) * (without.mean() - without)
    unseen = 1 - 0.025 ** (1 / len(present))  # Keeps some width when every case agrees.
    below = max(margin(-deviations, 0), unseen * (estimate - lowest))
    above = max(margin(deviations, 0), unseen * (highest - estimate))
    return Interval(estimate, min(max(estimate - below, lowest), estimate), min(estimate + above, highest))


def numbered(names: Iterable[Hashable]) -> Groups:
    """A number for each name, in order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.intp)
