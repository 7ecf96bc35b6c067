"""How sure a ranking is. Votes on one prompt rise and fall together, so the prompt is the unit throughout."""

from collections.abc import Iterable

import numpy as np

from evenhand.stats.bradley_terry import Votes, chances, fit, games, information, possible, solve
from evenhand.stats.intervals import Floats, Z, t_quantile

RESAMPLES = 1000
LEVEL = 0.05
FEWEST_PROMPTS = 6
"""A coin falls the same way five times running once in 16 tries, which is more often than `LEVEL`."""
_ENUMERATED = 13


def by_prompt(votes: Votes, seed: int = 0) -> Floats:
    """A table of wins for each prompt. Very many prompts are dealt into bundles, which stay independent."""
    prompts, place = np.unique(votes.prompt, return_inverse=True)
    bundles = min(len(prompts), 1000, max(100, 10_000_000 // votes.models**2))
    dealt = np.random.default_rng(seed).permutation(len(prompts)) % bundles
    return votes.tables(dealt[place], bundles)


def strength_intervals(tables: Floats, strengths: Floats, seed: int = 0) -> tuple[Floats, Floats]:
    """The ends of 95% intervals, by Rubin's (1981) Bayesian bootstrap over prompts.

    It reweights prompts instead of redrawing them, so no resample loses a model. Two additions keep it
    honest on little data. Each model gets imagined wins and losses, half an observation of each as in
    Jeffreys' interval, so a model that won everything may still lose. And since a few prompts understate
    their own spread, the interval is stretched as Student's t stretches the normal.
    """
    rng = np.random.default_rng(seed)
    count, models, _ = tables.shape
    prompts, observation = _evidence(tables)
    played = games(tables.sum(axis=0))
    imagined = played * (observation / played.sum(axis=1))[:, None]
    draws = []
    for chunk in np.array_split(range(RESAMPLES), min(RESAMPLES, 1 + RESAMPLES * models**2 // 1_000_000)):
        weights = rng.standard_exponential((len(chunk), count))
        wins = (weights @ tables.reshape(count, -1)).reshape(-1, models, models)
        # A quarter each: a model's other quarter comes from what its opponents imagine.
        won, lost = rng.gamma(0.25, size=(2, len(chunk), models, 1)).clip(1e-4)
        wins += won * imagined + (lost * imagined).swapaxes(1, 2)
        draws.append(solve(wins, strengths, tolerance=0.01))
    low, middle, high = np.quantile(np.concatenate(draws), [LEVEL / 2, 0.5, 1 - LEVEL / 2], axis=0)
    few = prompts.clip(3)
    student = np.array([t_quantile(1 - LEVEL / 2, round(each - 1)) for each in few]) / Z
    # All-or-nothing prompts need no stretch, because their mean fixes their spread.
    graded = 1 - (observation * prompts / played.sum(axis=1)) ** 2
    stretch = 1 + (student * np.sqrt((few + 1) / (few - 1)) - 1) * graded
    below, above = stretch * (middle - low), stretch * (high - middle)
    # After clean sweeps the estimate can lie far from the resamples' middle. It keeps room on both sides.
    return np.minimum(middle - below, strengths - below / 2), np.maximum(middle + above, strengths + above / 2)


def _evidence(tables: Floats) -> tuple[Floats, Floats]:
    """For each model, its effective number of prompts (Kish), and how many of its votes make one observation.

    The second is Korn and Graubard's design effect. It is a whole prompt where the votes cannot show less.
    """
    won = tables.sum(axis=2)
    played = won + tables.sum(axis=1)
    total, squares = played.sum(axis=0), (played**2).sum(axis=0)
    rate, prompts = won.sum(axis=0) / total, total**2 / squares
    spread, widest = ((won - played * rate) ** 2).sum(axis=0), squares * rate * (1 - rate)
    part = np.divide(spread, widest, out=np.ones_like(rate), where=(widest > 0) & (prompts > 1))
    return prompts, np.maximum(1, part.clip(max=1) * total / prompts)


def close_rivals(
    tables: Floats,
    leader: int,
    seed: int = 0,
    *,
    among: Iterable[int] | None = None,
    level: float = LEVEL,
    unknown: Floats | None = None,
    bundled: float = 1,
) -> list[int]:
    """The models that `leader` does not lead beyond chance, even if every `unknown` game went against it.

    `unknown` has those games as ties, and a table holds `bundled` prompts. Each margin must pass two tests, neither of
    which needs a large sample. Fisher's sign-flip test is two-sided, which allows for the leader having been picked
    from the same votes (Hung and Fithian, 2019). But it takes losses to be the size of wins, and a leader may be a
    little ahead on most prompts and far behind on a few. Gaffke's (2005) test allows for that: the lead must survive
    a Bayesian bootstrap with one more prompt, as bad for it as a prompt can be.
    """
    count, models, _ = tables.shape
    if not (rivals := [model for model in (range(models) if among is None else among) if model != leader]):
        return []
    wins, flat = possible(tables.sum(axis=0)), tables.reshape(count, -1)
    weights = np.stack([_margin_weights(wins, leader, rival) for rival in rivals], axis=-1)
    losses = np.minimum(weights, weights.swapaxes(0, 1)).reshape(models**2, -1)
    margins, worst = flat @ weights.reshape(models**2, -1), flat @ losses
    if unknown is not None:
        lost = unknown.reshape(count, -1) @ losses
        margins, worst = margins + lost, worst + lost
    worst = np.minimum(worst.min(axis=0) / bundled, losses[games(wins).ravel() > 0].min(axis=0))

    rng = np.random.default_rng(seed)
    if count <= _ENUMERATED:
        flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
    else:
        flips = rng.integers(2, size=(2**_ENUMERATED, count), dtype=np.int8)
        flips[0] = 0  # What was observed counts as one draw.
    clear = ((1.0 - 2 * flips) @ margins >= margins.sum(axis=0) - 1e-9).mean(axis=0) <= level / 2
    if clear.any():
        reweighted = rng.standard_exponential((2**_ENUMERATED, count + 1)) @ np.vstack([margins, worst])
        clear &= (reweighted <= 0).mean(axis=0) <= level
    return [rival for rival, behind in zip(rivals, clear, strict=True) if not behind]


def _margin_weights(wins: Floats, leader: int, rival: int) -> Floats:
    """What each win adds to the leader's margin, if the two are equal: the efficient score.

    Over a round robin this sums to the difference in their wins. Otherwise it allows for whom each one met.
    """
    merge = np.eye(len(wins))
    merge[rival] = merge[leader]
    merge = np.delete(merge, rival, axis=1)
    merged = merge.T @ wins @ merge
    np.fill_diagonal(merged, 0)
    chance = chances(merge @ fit(merged) if len(merged) > 1 else np.zeros(2))
    contrast = np.zeros(len(wins))
    contrast[[leader, rival]] = 1, -1
    direction = np.linalg.solve(information(games(wins), chance), contrast)
    weights: Floats = (1 - chance) * (direction[:, None] - direction) / (direction @ contrast)
    return weights
