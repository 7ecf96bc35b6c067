"""The intervals of pass^k and pass@k. A prompt's trials each pass with a chance that is its score in the world."""

from functools import cache

import numpy as np

from benchmarks.claims.runner import Trial, holds
from benchmarks.claims.worlds import ENDLESS
from evenhand.evidence.trials import CaseTrials, summarise_trials

TRIALS = 4


@cache
def _truth(world, k):
    """The true pass^k and pass@k."""
    chances = world.draw(np.random.default_rng(0), 1, prompts=ENDLESS // 4).scores[0]
    return np.mean(chances**k), 1 - np.mean((1 - chances) ** k)


def pass_k(world, rng):
    draw = world.draw(rng, 1)
    passes = rng.binomial(TRIALS, draw.scores[0]).tolist()
    unscored = draw.failed[0].tolist()
    cases = [
        CaseTrials(0, 0, TRIALS) if lost else CaseTrials(passed, TRIALS - passed, TRIALS)
        for passed, lost in zip(passes, unscored, strict=True)
    ]
    found = summarise_trials(cases, draw.group.tolist(), range(len(cases)))
    every = [holds(interval, _truth(world, k)[0]) for k, interval in found.pass_all.items()]
    some = [holds(interval, _truth(world, k)[1]) for k, interval in found.pass_any.items()]
    return Trial(covered=every + some)


CLAIMS = {"pass^k": pass_k}
