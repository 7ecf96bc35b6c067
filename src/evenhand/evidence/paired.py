"""How far scores moved between two runs on the same cases. `findings.py` turns this into findings.

A move is proved only if it survives four explanations: that nothing changed (Fisher's sign-flip test), plain noise
(Student's t), a lopsided spread (Wilson's score test), and moves the other way that are too rare to have been seen.
The p-value is the largest of the four, and the interval holds every change that they leave standing.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenhand.evidence.grouped import numbered
from evenhand.evidence.intervals import Floats

FEWEST_TO_PROVE = 5  # With fewer groups, even winning them all outright could be chance.
EXACT_UP_TO = 14
SAMPLED_UP_TO = 200
DRAWS = 10_000
STEPS = 10**7  # An interval's ends are found to one part in this many.
TINY = 1e-9


@dataclass(frozen=True, slots=True)
class Difference:
    """The mean change between two runs. The means and counts are over the pairs that have both scores.

    The interval and the p-values hold whatever a missing score would have been. The p-values are one-sided: the
    interval lies to one side of zero just when that side's is at most half of `level`.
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
    scores: Sequence[tuple[float | None, float | None]],
    groups: Sequence[Hashable] | None = None,
    level: float = 0.05,
    *,
    unseen_rise: float | None = None,
    unseen_fall: float | None = None,
) -> Difference | None:
    """Return the mean change in the cases' scores, or None if no case has both. Cases in one group count together.

    To prove a move, rare ones the other way must be ruled out. `unseen_rise` and `unseen_fall` say how large those
    could be, and are never less than the mean of the moves that were seen. By default it is as if either score had gone
    from its mean to the end of the scale. Ruling out every leap from one end to the other would take about 30 cases for
    a steady gain of 0.1.
    """
    before, after = np.array(scores, dtype=float).reshape(-1, 2).T
    whole, known = np.isfinite(before + after), np.isfinite(before) | np.isfinite(after)
    if not whole.any():
        return None
    names = range(len(before)) if groups is None else groups
    group = numbered(name for name, kept in zip(names, known, strict=True) if kept)
    high, fall = _fall(before[known], after[known], group, level / 2, unseen_rise)
    low, rise = _fall(1 - before[known], 1 - after[known], group, level / 2, unseen_fall)  # A rise, upside down.
    changes = (after - before)[whole]
    means = float(before[whole].mean()), float(after[whole].mean())
    counts = int((changes > TINY).sum()), int((changes < -TINY).sum())
    return Difference(len(changes), *means, 0 - low, high, fall, rise, *counts)


def _fall(
    before: Floats, after: Floats, group: NDArray[np.intp], tail: float, unseen: float | None
) -> tuple[float, float]:
    """Return the top of the interval and the p-value of a fall.

    A missing score is given the value that is least like a fall, so a judge's outage never proves one.
    """
    from scipy.special import stdtr  # Slow to import, and a single judgment never needs it.

    before, after = np.nan_to_num(before, nan=0), np.nan_to_num(after, nan=1)
    changes = after - before
    totals, sizes, mean = np.bincount(group, changes), np.bincount(group), float(changes.mean())
    n, deviations = len(sizes), (totals - mean * sizes) / sizes.mean()
    if n == 1:
        return 1.0, 1.0
    squares = max(float(deviations @ deviations), TINY**3)
    variance, skew = squares / (n - 1), float(deviations**2 @ deviations) / squares

    def chance(truth: float, rise: float) -> float:
        """Of a mean as low as this one, were the true change `truth`, through rare rises of up to `rise`."""
        gap = truth - mean
        student = float(stdtr(n - 1, -gap / math.sqrt(variance / n)))
        if gap <= TINY:
            return max(student, 0.5)
        spread = variance + gap * (skew - gap)  # Were the mean higher, a lopsided sample's variance would differ too.
        wilson = NormalDist().cdf(-gap * math.sqrt(n / spread)) if spread > 0 else 0.0
        missed = (1 - gap / max(rise - mean, gap)) ** n / 2  # That n draws missed every such rise, as a mid-p.
        return max(student, wilson, missed)

    if unseen is None:
        unseen = max(1 - float(before.mean()), float(after.mean()))
    moves = np.abs(changes[np.abs(changes) > TINY])
    rise = max(float(moves.mean()) if moves.size else 0.0, unseen)
    p_value = max(sign_flip_p_value(totals), chance(0, rise))
    # With no fall proved, the top allows for rises of any size.
    start, stop, rise = (-STEPS, -1, rise) if p_value <= tail else (0, STEPS, 1.0)
    above = bisect_left(range(start, stop), True, key=lambda step: chance(step / STEPS, rise) <= tail)
    return (start + above) / STEPS, p_value


def sign_flip_p_value(changes: ArrayLike) -> float:
    """Return the p-value of a fall, given that with no change each group's two scores could as well be swapped.

    That needs no bell curve, so it holds for pass-or-fail scores. It is Lancaster's mid-p, which counts ties with what
    was seen as half: the plain one wastes most of its level when few scores move, and this one at worst doubles it.
    """
    moved = np.asarray(changes, dtype=float)
    moved = np.sort(moved[np.abs(moved) > TINY])  # So that the random flips do not depend on the order of the rows.
    if len(moved) > SAMPLED_UP_TO:
        return NormalDist().cdf(float(moved.sum() / np.sqrt(moved @ moved)))
    excess = _signs(len(moved)) @ moved - moved.sum()
    return float(np.mean(excess < -TINY) + np.mean(excess <= TINY)) / 2


def _signs(count: int) -> Floats:
    return _every_flip(count) if count <= EXACT_UP_TO else _random_flips()[:count].T


@lru_cache
def _every_flip(count: int) -> Floats:
    return np.array(list(product((1.0, -1.0), repeat=count)))


@lru_cache
def _random_flips() -> Floats:
    signs = np.random.default_rng(0).choice((1.0, -1.0), (SAMPLED_UP_TO, DRAWS))
    signs[:, 0] = 1  # What was observed counts as one draw, which keeps the test valid.
    return signs


def holm(p_values: Sequence[float]) -> list[float]:
    """Return p-values adjusted for the number of tests (Holm, 1979)."""
    adjusted = [1.0] * len(p_values)
    floor = 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, p_values[index] * (len(p_values) - place)))
    return adjusted
