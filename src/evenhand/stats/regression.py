"""Did paired scores fall beyond chance?"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

EXACT_UP_TO = 14
SAMPLED_UP_TO = 200
DRAWS = 10_000


def fall_p_value(changes: Sequence[float]) -> float:
    """One-sided, by Fisher's sign-flip permutation test.

    If nothing changed, each pair's two scores could as well have come in the other order. That needs no bell curve,
    so it holds for pass-or-fail scores, and three checks that all fall alike prove as little as they should.
    """
    moved = np.array([change for change in changes if abs(change) > 1e-9])
    count = len(moved)
    if count > SAMPLED_UP_TO:
        return NormalDist().cdf(float(moved.sum() / np.sqrt(moved @ moved)))
    return float(np.mean(_signs(count) @ moved <= moved.sum() + 1e-9))


@lru_cache(maxsize=4)
def _signs(count: int) -> NDArray[np.float64]:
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
