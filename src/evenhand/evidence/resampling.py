"""How sure a ranking is. Votes on one prompt rise and fall together, so the prompt is the unit throughout."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from evenhand.evidence.bradley_terry import Votes, fit, games, padding, possible
from evenhand.evidence.changes import LEVEL
from evenhand.evidence.intervals import Floats, Z, t_quantile
from evenhand.evidence.newton import Indices, ModelPairs, logistic, variance

RESAMPLES = 1000
FEWEST_PROMPTS = 6
"""A coin falls the same way five times running once in 16 tries, which is more often than `LEVEL`."""
_ENUMERATED = 13
_BUNDLES = 1000
_CELLS = 300_000  # About how many numbers a batch works on. More would fall out of the processor's cache.

Track = Callable[[Sequence[Indices]], Iterable[Indices]]
"""Passes on the batches of a long piece of work, and may show how far it has got."""


class Prompts:
    """Each prompt's results, in sparse tables with a column for each pair of models.

    Very many prompts are dealt into bundles, which stay independent. In every table, `repeats` votes weigh 1.
    """

    def __init__(self, votes: Votes, seed: int = 0) -> None:
        prompts, place = np.unique(votes.prompt, return_inverse=True)
        self.count = min(len(prompts), _BUNDLES)
        self.bundled = len(prompts) / self.count
        self.repeats = votes.repeats()
        self._row = (np.random.default_rng(seed).permutation(len(prompts)) % self.count)[place]
        first, second = np.minimum(votes.first, votes.second), np.maximum(votes.first, votes.second)
        met, self._column = np.unique(first * votes.models + second, return_inverse=True)
        self.pairs = ModelPairs(votes.models, *np.divmod(met, votes.models))
        self.won = self.sum(np.nan_to_num(np.where(votes.first == first, votes.share, 1 - votes.share)))
        self.played = self.sum(1.0 - np.isnan(votes.share))
        self.wins = votes.table() / self.repeats

    def sum(self, values: Floats) -> Any:
        """A table from a value for each vote."""
        from scipy.sparse import csc_array

        return csc_array((values, (self._row, self._column)), (self.count, len(self.pairs.first))) / self.repeats

    def batches(self, columns: Iterable[int]) -> list[Indices]:
        numbers = np.fromiter(columns, int)
        size = max(8, _CELLS // (len(self.pairs.first) + 10 * self.pairs.models))
        return np.split(numbers, range(size, len(numbers), size))


def strength_intervals(
    prompts: Prompts, strengths: Floats, seed: int = 0, track: Track = iter
) -> tuple[Floats, Floats]:
    """The ends of 95% intervals, by Rubin's (1981) Bayesian bootstrap over prompts.

    It reweights prompts instead of redrawing them, so no resample loses a model. Two additions keep it
    honest on little data. Each model gets imagined wins and losses, half an observation of each as in
    Jeffreys' interval, so a model that won everything may still lose. And since a few prompts understate
    their own spread, the interval is stretched as Student's t stretches the normal.
    """
    rng = np.random.default_rng(seed)
    pairs, first, second = prompts.pairs, prompts.pairs.first, prompts.pairs.second
    effective, observation = _evidence(prompts)
    met = games(prompts.wins)
    imagined = met * (observation / met.sum(axis=1))[:, None]
    own, rivals = imagined[first, second, None], imagined[second, first, None]
    weights = rng.standard_exponential((RESAMPLES, prompts.count))
    # A quarter each: a model's other quarter comes from what its opponents imagine.
    wins, losses = rng.gamma(0.25, size=(2, RESAMPLES, pairs.models)).clip(1e-4)
    draws = []
    for batch in track(prompts.batches(range(RESAMPLES))):
        weight, win, loss = (each[batch].T.copy() for each in (weights, wins, losses))
        won = prompts.won.T @ weight + own * win[first] + rivals * loss[second]
        played = prompts.played.T @ weight + own * (win + loss)[first] + rivals * (win + loss)[second]
        draws.append(pairs.fit(won, played, np.tile(strengths[:, None], len(batch)), tolerance=0.01))
    low, middle, high = np.quantile(np.hstack(draws), [LEVEL / 2, 0.5, 1 - LEVEL / 2], axis=1)
    few = effective.clip(3)
    student = np.array([t_quantile(1 - LEVEL / 2, round(each - 1)) for each in few]) / Z
    # All-or-nothing prompts need no stretch, because their mean fixes their spread.
    graded = 1 - (observation * effective / met.sum(axis=1)) ** 2
    stretch = 1 + (student * np.sqrt((few + 1) / (few - 1)) - 1) * graded
    below, above = stretch * (middle - low), stretch * (high - middle)
    # After clean sweeps the estimate can lie far from the resamples' middle. It keeps room on both sides.
    return np.minimum(middle - below, strengths - below / 2), np.maximum(middle + above, strengths + above / 2)


def _evidence(prompts: Prompts) -> tuple[Floats, Floats]:
    """For each model, its effective number of prompts (Kish), and how many of its votes make one observation.

    The second is Korn and Graubard's design effect. It is a whole prompt where the votes cannot show less.
    """
    design = prompts.pairs.design
    played = (prompts.played @ abs(design)).toarray()
    won = (played + ((2 * prompts.won - prompts.played) @ design).toarray()) / 2
    total, squares = played.sum(axis=0), (played**2).sum(axis=0)
    rate, effective = won.sum(axis=0) / total, total**2 / squares
    spread, widest = ((won - played * rate) ** 2).sum(axis=0), squares * rate * (1 - rate)
    part = np.divide(spread, widest, out=np.ones_like(rate), where=(widest > 0) & (effective > 1))
    return effective, np.maximum(1, part.clip(max=1) * total / effective)


def close_rivals(
    prompts: Prompts,
    leader: int,
    seed: int = 0,
    *,
    among: Iterable[int] | None = None,
    level: float = LEVEL,
    unknown: Floats | None = None,
    track: Track = iter,
) -> list[int]:
    """The models that `leader` does not lead beyond chance, even if every `unknown` game went against it.

    `unknown` has how many such games go with each vote. Each margin must pass two tests, neither of which needs a
    large sample. Fisher's sign-flip test is two-sided, which allows for the leader having been picked from the same
    votes (Hung and Fithian, 2019). But it takes losses to be the size of wins, and a leader may be a little ahead on
    most prompts and far behind on a few. Gaffke's (2005) test allows for that: the lead must survive a Bayesian
    bootstrap with one more prompt, as bad for it as a prompt can be.
    """
    count, pairs = prompts.count, prompts.pairs
    if not (rivals := [model for model in (range(pairs.models) if among is None else among) if model != leader]):
        return []
    wins = possible(prompts.wins)
    strengths, padded, met = fit(wins), wins + padding(wins), (pairs.first, pairs.second)
    won, played, scored = padded[met][:, None], games(padded)[met][:, None], games(wins)[met] > 0
    unscored = prompts.played * 0 if unknown is None else prompts.sum(unknown)
    found = []
    for batch in track(prompts.batches(rivals)):
        win, loss = _margin_weights(pairs, won, played, strengths, leader, batch)
        bad = np.minimum(win, loss)
        lost = unscored @ bad
        worst = (prompts.played @ bad + lost).min(axis=0) / prompts.bundled
        margins = prompts.won @ (win - loss) + prompts.played @ loss + lost
        found.append(np.vstack([margins, np.minimum(worst, bad[scored].min(axis=0))]))
    with_worst = np.hstack(found)
    margins = with_worst[:-1]

    rng = np.random.default_rng(seed)
    if count <= _ENUMERATED:
        flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        flips = rng.integers(2, size=(2**_ENUMERATED, count), dtype=np.int8)
        flips[0] = 0  # What was observed counts as one draw.
    # In eighths, to spare memory.
    as_large = [(1.0 - 2 * some) @ margins >= margins.sum(axis=0) - 1e-6 for some in np.array_split(flips, 8)]
    clear = np.vstack(as_large).mean(axis=0) <= level / 2
    if clear.any():
        gone = [rng.standard_exponential((2**_ENUMERATED // 8, count + 1)) @ with_worst <= 0 for _ in range(8)]
        clear &= np.vstack(gone).mean(axis=0) <= level
    return [rival for rival, behind in zip(rivals, clear, strict=True) if not behind]


def _margin_weights(
    pairs: ModelPairs, won: Floats, played: Floats, strengths: Floats, leader: int, rivals: Indices
) -> tuple[Floats, Floats]:
    """What a pair's win and loss add to the leader's margin over each rival, if the two are equal: the efficient score.

    Over a round robin this sums to the difference in their wins. Otherwise it allows for whom each one met.
    """
    contrast = np.zeros((pairs.models, len(rivals)))
    contrast[leader], contrast[rivals, np.arange(len(rivals))] = 1, -1
    both = contrast != 0

    def pool(values: Floats) -> Floats:
        return np.where(both, (values * both).sum(axis=0), values)

    start = pool(strengths[:, None]) / (1 + both)
    chance = logistic(pairs.design @ pairs.fit(won, played, start, 0.01, pool))
    direction = pairs.solve(variance(played, chance), contrast, 1e-8)
    gap = pairs.design @ (direction / (direction * contrast).sum(axis=0))
    return (1 - chance) * gap, -chance * gap
