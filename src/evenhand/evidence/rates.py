"""Whether a trait is more common in one group of rows than in another, beyond chance.

Both tests count independent units, and a row for which the trait is unknown never helps to prove a difference.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from evenhand.evidence.intervals import Floats
from evenhand.evidence.paired import TINY, sign_flip_p_value
from evenhand.evidence.units import Digests


@dataclass(frozen=True, slots=True, kw_only=True)
class Trait:
    """Which of some rows have a trait."""

    present: Floats
    """For each row, 1 if it has the trait, 0 if not, and NaN if that is unknown."""
    units: Digests
    """The key of each row's unit."""


def excess_p_value(more: Trait, less: Trait) -> float:
    """Return the one-sided p-value that a trait is more common in the first of two groups, by Fisher's exact test.

    Each group counts for its effective number of rows (Kish, 1965), as if the rows of a unit were always alike.
    """
    if not more.units.size or not less.units.size:
        return 1.0
    size_more, size_less = _effective_size(more.units), _effective_size(less.units)
    seen = round(size_more * float(np.nan_to_num(more.present, nan=0).mean()))
    total = seen + round(size_less * float(np.nan_to_num(less.present, nan=1).mean()))
    all_ways = _log_ways(size_more + size_less, total)
    tail = (
        math.exp(_log_ways(size_more, count) + _log_ways(size_less, total - count) - all_ways)
        for count in range(seen, min(total, size_more) + 1)
    )
    return min(1.0, math.fsum(tail))


def rise_p_value(before: Trait, after: Trait) -> float:
    """Return the one-sided p-value that a trait's rate rose between two runs, which may share all, some or no units.

    It is the larger of two. One flips the sign of each unit's part in the rise, which is exact for runs of the same
    cases. The other is the score test of two proportions, which holds where a small run happens to have seen no trait.
    """
    if not before.units.size or not after.units.size:
        return 1.0
    keys = np.union1d(before.units, after.units)
    old, new = np.nan_to_num(before.present, nan=1), np.nan_to_num(after.present, nan=0)
    rise = float(new.mean() - old.mean())
    if rise <= TINY:
        return 1.0
    old_weights, old_rates = _by_unit(old, before.units, keys)
    new_weights, new_rates = _by_unit(new, after.units, keys)
    pooled = float(old.sum() + new.sum()) / (old.size + new.size)

    # As far as a unit weighs the same in both runs, it is paired with itself. The rest of it is a fresh draw.
    paired = np.minimum(old_weights, new_weights) * (new_rates - old_rates)
    unpaired = new_weights - old_weights
    variance = float(paired @ paired + pooled * (1 - pooled) * (unpaired @ unpaired))
    parts = new_weights * (new_rates - pooled) - old_weights * (old_rates - pooled)
    return max(sign_flip_p_value(-parts * new.size), NormalDist().cdf(-rise / math.sqrt(variance)))


def _by_unit(present: Floats, units: Digests, keys: Digests) -> tuple[Floats, Floats]:
    """Return each unit's share of the rows, and the trait's rate within it. Both are 0 for a unit that has no row."""
    places = np.searchsorted(keys, units)
    sizes = np.bincount(places, minlength=len(keys))
    return sizes / len(units), np.bincount(places, present, minlength=len(keys)) / np.maximum(sizes, 1)


def _effective_size(units: Digests) -> int:
    sizes = np.unique(units, return_counts=True)[1]
    return round(len(units) ** 2 / int(sizes @ sizes))


def _log_ways(size: int, chosen: int) -> float:
    return math.lgamma(size + 1) - math.lgamma(chosen + 1) - math.lgamma(size - chosen + 1)
