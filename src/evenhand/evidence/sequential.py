"""A race whose verdict holds however often it is looked at (Waudby-Smith and Ramdas, 2024)."""

import math
from collections.abc import Container, Iterable, Iterator

import numpy as np

# A model's wealth is split equally among these. A judge that is steady across prompts rewards the boldest.
_STAKES = np.array([0.2, 0.6, 0.95, 0.95])
_MEETINGS_AT_ONCE = 10
_WEALTH_TO_DROP = 80
LEVEL_AFTER = 0.04
"""For a test of the models that are left. The race has used the rest of the 5%, and mostly errs on the same votes."""

Match = tuple[int, int]


class Race:
    """Finds the model with the best win rate against the whole field, on a thinned round robin.

    On each prompt a running model meets two others, drawn from all of them, dropped or not. It bets that it will score
    more than each running rival, and drops that rival once its stake has grown 80-fold. If the rival is as good, the
    bet is fair at best, and by Ville's inequality ever grows that much with a chance of 1 in 80 at most.
    Prompts must come in random order.
    """

    def __init__(self, models: int, seed: int = 0) -> None:
        self.running = list(range(models))
        self.prompts_at_once = math.ceil(_MEETINGS_AT_ONCE / models)
        """How many prompts to judge between looks. It is not tied to concurrency, so a rerun asks the same pairs."""
        self._rng = np.random.default_rng(seed)
        self._log_wealth = np.zeros((models, models, len(_STAKES)))
        self._rings: list[list[int]] = []
        self._scheduled = 0

    @property
    def settled(self) -> bool:
        return len(self.running) == 1

    def schedule(self, present: Container[int]) -> list[Match]:
        """Pairs for the next prompt: its models stand in a random ring, and running ones meet their neighbours."""
        field = [model for model in range(len(self._log_wealth)) if model in present]
        self._rings.append(self._rng.permutation(field).tolist())
        pairs = self._apart(self._rings[-1], 1)
        self._scheduled += len(pairs)
        return pairs

    def fill(self) -> Iterator[tuple[int, Match]]:
        """When the prompts have run out: ever further neighbours, each pair with the number of its prompt.

        It ends when the models that are left have met everyone, or at the largest of three allowances. Those keep a
        large field cheap, and cut a small field or a small file short only where that saves something.
        """
        in_all = sum(math.comb(len(ring), 2) for ring in self._rings)
        left = max(in_all // 20, 9 * len(self._rings), 1000) - self._scheduled
        for step in range(2, 1 if self.settled else len(self._log_wealth) // 2 + 1):
            for prompt, ring in enumerate(self._rings):
                pairs = self._apart(ring, step)
                if (left := left - len(pairs)) < 0:
                    return
                yield from ((prompt, pair) for pair in pairs)

    def record(self, shares: Iterable[tuple[Match, float | None]], weight: float = 1) -> None:
        """Settle the bets on a prompt, or on several that count as one, from the first model's share of each pair.

        A pair that is unscored goes against whoever bets on it. `weight` is the number of these prompts, as a share
        of the most that count as one anywhere. It scales the stakes, because a win rate counts every prompt alike.
        """
        won, unknown, played = np.zeros((3, len(self._log_wealth)))
        for pair, share in shares:
            both = list(pair)
            played[both] += 1
            if share is None:
                unknown[both] += 1
            else:
                won[both] += share, 1 - share
        margins = (won / played.clip(1))[:, None] - (won + unknown) / played.clip(1)
        self._log_wealth += np.log1p((margins * np.outer(played > 0, played > 0))[..., None] * _STAKES * weight)
        wealth = np.exp(self._log_wealth[np.ix_(self.running, self.running)].clip(max=50)).mean(axis=2)
        against = dict(zip(self.running, wealth.max(axis=0), strict=True))
        last = min(against, key=against.__getitem__)
        self.running = [model for model in self.running if against[model] < _WEALTH_TO_DROP] or [last]

    def _apart(self, ring: list[int], step: int) -> list[Match]:
        running = set(self.running)
        pairs = zip(ring, ring[step:] + ring[:step], strict=True) if 2 * step <= len(ring) else ()
        return sorted({(min(pair), max(pair)) for pair in pairs if not running.isdisjoint(pair)})
