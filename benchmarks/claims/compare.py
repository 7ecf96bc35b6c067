"""A comparison's verdict and interval, and the promise of `--max-drop`."""

import numpy as np

from benchmarks.claims.runner import Trial, holds
from benchmarks.statistics.compare import decide
from evenhand.data.case import Case
from evenhand.evidence.gating import rules_out


def _decide(world, rng, gap):
    """Either model may be the baseline, as the worlds are lopsided. Also gives the true change."""
    draw, order = world.draw(rng, 2, gap), rng.permutation(2)
    questions = [Case(id=place, **draw.fields(place)) for place in range(len(draw.group))]
    return decide(*draw.seen[order], questions=questions), np.diff(world.truth(2, gap).means[order])[0]


def compare(world, rng):
    unchanged, _ = _decide(world, rng, 0.0)
    changed, truth = _decide(world, rng, rng.choice([0, 0.1]))
    covered = [holds(each.interval, truth) for each in changed.changes.overall if each.interval]
    return Trial(unchanged.verdict in ("better", "worse"), covered)


def max_drop(world, rng):
    """To rule out the very fall that there is, is a false claim."""
    changed, truth = _decide(world, rng, 0.05)
    return Trial(rules_out(changed.changes.overall[0], -truth) if truth < 0 else None)


compare.share = 0.5
CLAIMS = {"compare": compare, "max drop": max_drop}
