"""`rank --adaptive`, from rows to its conclusion. It gets twice the prompts, so that it can drop models."""

import warnings

from benchmarks.claims.rank import Knowing, covered, rows
from benchmarks.claims.runner import Trial
from evenhand import rank_models


def adaptive(world, rng):
    answers = list(rows(world.draw(rng, world.field, prompts=2 * world.prompts), rng))
    with warnings.catch_warnings(action="ignore"):
        found = rank_models(answers, Knowing(), adaptive=True, seed=int(rng.integers(1000)))
    return Trial(found.significant, covered(world, found.ratings))


adaptive.share = 0.1
CLAIMS = {"adaptive": adaptive}
