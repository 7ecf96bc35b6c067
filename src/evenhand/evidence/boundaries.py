"""Group-sequential boundaries: how strict each of several looks at a growing sample must be."""

from functools import lru_cache
from itertools import pairwise
from math import sqrt

import numpy as np

GRID = 401


@lru_cache(maxsize=64)
def nominal_levels(fractions: tuple[float, ...], level: float, power: float) -> tuple[float, ...]:
    """The two-sided level for each look, such that any of them errs with a chance of `level` in all.

    `fractions` are the shares of the sample that the looks see, rising to 1. By the share t, `level * t**power` has
    been spent (Lan and DeMets, 1983; Kim and DeMets, 1987). The paths that have not stopped are integrated look by
    look (Armitage, McPherson and Rowe, 1969).
    """
    from scipy.optimize import brentq  # Slow to import, and only an adaptive job needs it.
    from scipy.special import ndtr

    levels = []
    sums, mass = np.zeros(1), np.ones(1)
    for before, now in pairwise((0.0, *fractions)):
        step, spent = sqrt(now - before), level * (now**power - before**power)
        edge = brentq(lambda at: 2 * mass @ ndtr((sums - at) / step) - spent, 0, 10)  # noqa: B023
        levels.append(float(2 * ndtr(-edge / sqrt(now))))
        cuts = np.linspace(-edge, edge, GRID + 1)
        mass = np.diff(ndtr((cuts[:, None] - sums) / step) @ mass)
        sums = (cuts[:-1] + cuts[1:]) / 2
    return tuple(levels)
