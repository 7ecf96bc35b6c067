"""Newton's method for Bradley-Terry strengths, for many sets of results at once: one in each column.

It works on the pairs that met and never forms a matrix of all the models, so its cost follows the votes.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from evenhand.evidence.intervals import Floats

Indices = NDArray[np.intp]
Pooling = Callable[[Floats], Floats]
"""Gives the models that must stay equal the sum of their values."""
LEAST_VARIANCE = 1e-9  # A foregone game must still link its models.


def logistic(log_odds: Floats) -> Floats:
    chance: Floats = (1 + np.tanh(log_odds / 2)) / 2  # This form cannot overflow.
    return chance


def damping(reach: Floats) -> Floats:
    """The part of a Newton step that surely raises the likelihood, when no log-odds moves past `reach`."""
    reach = np.maximum(reach, 1e-12)
    part: Floats = np.log1p(reach) / reach
    return part


def variance(played: Floats, chance: Floats) -> Floats:
    return played * np.maximum(chance * (1 - chance), LEAST_VARIANCE)


class ModelPairs:
    """An array has a row for each pair or for each model. A pair's `won` is its first model's."""

    def __init__(self, models: int, first: Indices, second: Indices) -> None:
        from scipy.sparse import csr_array  # Slow to import, and only a ranking needs it.

        self.models, self.first, self.second = models, first, second
        signs, starts = np.tile([1.0, -1.0], len(first)), np.arange(0, 2 * len(first) + 1, 2)
        self.design = csr_array((signs, np.column_stack([first, second]).ravel(), starts), (len(first), models))
        """Takes strengths to log-odds."""
        self._net, self._sum = self.design.T, abs(self.design.T)

    def fit(
        self, won: Floats, played: Floats, start: Floats, tolerance: float = 1e-9, pool: Pooling = lambda each: each
    ) -> Floats:
        strengths = start.copy()
        for _ in range(200):
            chance = logistic(self.design @ strengths)
            step = self.solve(variance(played, chance), self._net @ (won - played * chance), 0.01, pool)
            reach = np.abs(self.design @ step, order="F").max(axis=0)  # numpy is slow across short rows.
            strengths += step * damping(reach)
            if reach.max() < tolerance:
                break
        centred: Floats = strengths - strengths.mean(axis=0)
        return centred

    def solve(self, variances: Floats, values: Floats, tolerance: float, pool: Pooling = lambda each: each) -> Floats:
        """Fisher's information, inverted, times `values`: by conjugate gradients with Jacobi's preconditioner.

        However early they stop, the result is a step for which `damping` holds. scipy's take one column at a time.
        """
        diagonal = pool(self._sum @ variances)
        found, left = np.zeros_like(values), values.copy()
        direction = pool(left) / diagonal
        size = (left * direction).sum(axis=0)
        enough = np.maximum(size * tolerance**2, 1e-28)
        for _ in range(10 * self.models):
            if not (going := size > enough).any():
                break
            # The mean's term holds the mean strength still, which makes the information invertible.
            pushed = self._net @ (variances * (self.design @ direction)) + direction.mean(axis=0)
            length = going * size / np.where(going, (direction * pushed).sum(axis=0), 1)
            found += length * direction
            left -= length * pushed
            scaled, before = pool(left) / diagonal, size
            size = (left * scaled).sum(axis=0)
            direction = scaled + direction * (going * size / np.where(going, before, 1))
        return found
