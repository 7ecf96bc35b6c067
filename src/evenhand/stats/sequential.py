"""A race whose verdict holds however often it is looked at (Waudby-Smith and Ramdas, 2024)."""

from collections.abc import Container
from itertools import combinations

import numpy as np

from evenhand.stats.intervals import Floats
from evenhand.stats.resampling import LEVEL

_STAKES = np.array([0.05, 0.1, 0.2, 0.4, 0.8])


class Race:
    """Drops a model once bets that others beat it have multiplied their stake 40 times.

    On each prompt, every model bets that it will score more than every other. If a model is as good as any,
    the average bet against it is fair at best, and by Ville's inequality ever grows 40-fold with a chance of
    2.5% at most. So of any number of equally best models, all but one are dropped in at most 5% of races.
    Prompts must come in random order.
    """

    def __init__(self, models: int, seed: int = 0) -> None:
        self.running = list(range(models))
        self._rng = np.random.default_rng(seed)
        self._log_wealth = np.zeros((models, models, len(_STAKES)))

    @property
    def settled(self) -> bool:
        return len(self.running) == 1

    def schedule(self, present: Container[int]) -> list[tuple[int, int]]:
        """Pairs for one prompt: neighbours in a random ring, and further ones as the field thins."""
        field = [model for model in self.running if model in present]
        ring = self._rng.permutation(field).tolist()
        reach = max(1, len(self._log_wealth) * 3 // 4 // max(len(ring), 1))
        if 2 * reach >= len(ring) - 1:
            return list(combinations(field, 2))
        pairs = ((model, ring[place - step]) for step in range(1, reach + 1) for place, model in enumerate(ring))
        return [(min(pair), max(pair)) for pair in pairs]

    def record(self, shares: dict[tuple[int, int], float]) -> None:
        """Settle the bets on one prompt, from the first model's share of each scored pair."""
        won, played = np.zeros((2, len(self._log_wealth)))
        for (first, second), share in shares.items():
            won[[first, second]] += share, 1 - share
            played[[first, second]] += 1
        scores = won / played.clip(1)
        margins = (scores[:, None] - scores) * np.outer(played > 0, played > 0)
        self._log_wealth += np.log1p(margins[..., None] * _STAKES)
        against = self._wealth_against()
        last = min(self.running, key=lambda model: against[model])
        self.running = [model for model in self.running if against[model] < 2 / LEVEL] or [last]

    def _wealth_against(self) -> Floats:
        wealth: Floats = np.exp(self._log_wealth.clip(max=50)).mean(axis=2).sum(axis=0)
        return (wealth - 1) / (len(wealth) - 1)  # Less its bet against itself, which stays at 1.
