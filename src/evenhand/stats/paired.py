"""How far scores moved between two runs on the same cases. The gate and the optimisers both ask this."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from evenhand.stats.grouped import grouped_mean
from evenhand.stats.intervals import Floats

FEWEST_TO_PROVE = 6  # With fewer groups, even winning them all outright could be chance.
EXACT_UP_TO = 14
SAMPLED_UP_TO = 200
DRAWS = 10_000


@dataclass(frozen=True, slots=True)
class Difference:
    """The means and counts are over the pairs that have both scores.

    The interval holds whatever a missing one would have been. The p-values are one-sided, so each is set against
    half of `level`.
    """

    pairs: int
    before: float
    after: float
    low: float
    high: float
    fall_p_value: float
    rise_p_value: float
    better: int
    worse: int

    @property
    def estimate(self) -> float:
        return self.after - self.before


def paired_difference(
    scores: Sequence[tuple[float | None, float | None]], groups: Sequence[Hashable] | None = None, level: float = 0.05
) -> Difference | None:
    """From each case's score before and after. Cases in one group count together. None if no pair is whole."""
    before, after = np.array(scores, dtype=float).reshape(-1, 2).T
    numbers: dict[Hashable, int] = {}
    group = np.array([numbers.setdefault(each, len(numbers)) for each in groups or range(len(scores))], dtype=np.intp)
    whole, known = np.isfinite(before + after), np.isfinite(before) | np.isfinite(after)
    # Moved onto the scale of scores, whose interval allows for outcomes too rare to have been seen yet.
    worst, best = (
        grouped_mean((np.nan_to_num(after, nan=end) - np.nan_to_num(before, nan=1 - end) + 1)[known] / 2, group[known])
        if whole.any()
        else None
        for end in (0, 1)
    )
    if worst is None or best is None:
        return None
    changes = (after - before)[whole]
    totals = np.bincount(group[whole], changes)
    scale = NormalDist().inv_cdf(level / 2) / NormalDist().inv_cdf(0.025)
    low = 2 * (worst.estimate - scale * (worst.estimate - worst.low)) - 1
    high = 2 * (best.estimate + scale * (best.high - best.estimate)) - 1
    return Difference(
        int(whole.sum()),
        float(before[whole].mean()),
        float(after[whole].mean()),
        max(low, -1.0),
        min(high, 1.0),
        fall_p_value(totals),
        fall_p_value(-totals),
        int((changes > 1e-9).sum()),
        int((changes < -1e-9).sum()),
    )


def fall_p_value(changes: ArrayLike) -> float:
    """One-sided, by Fisher's sign-flip permutation test.

    If nothing changed, each pair's two scores could as well have come in the other order. That needs no bell curve,
    so it holds for pass-or-fail scores, and three checks that all fall alike prove as little as they should.
    """
    moved = np.asarray(changes, dtype=float)
    moved = moved[np.abs(moved) > 1e-9]
    count = len(moved)
    if count > SAMPLED_UP_TO:
        return NormalDist().cdf(float(moved.sum() / np.sqrt(moved @ moved)))
    return float(np.mean(_signs(count) @ moved <= moved.sum() + 1e-9))


@lru_cache(maxsize=4)
def _signs(count: int) -> Floats:
    if count <= EXACT_UP_TO:
        return np.array(list(product((1.0, -1.0), repeat=count)))
    signs = np.random.default_rng(0).choice((1.0, -1.0), (DRAWS, count))
    signs[0] = 1  # What was observed counts as one draw, which keeps the test valid.
    return signs


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted for the number of tests (Holm, 1979)."""
    adjusted = [1.0] * len(p_values)
    floor = 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, p_values[index] * (len(p_values) - place)))
    return adjusted
