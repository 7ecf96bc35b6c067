"""The optimisers' verdict on held-out examples. `python -m benchmarks.claims.optimiser` measures its power too.

The search never sees those examples, so it is left out: the world's two models are the prompts before and after.
"""

from collections import defaultdict
from itertools import permutations

import numpy as np
from scipy import stats

from benchmarks.claims.runner import Trial
from evenhand.data.case import Case
from evenhand.jobs.optimize import trials
from evenhand.jobs.optimize.examples import Example
from harness.public_data import public_rows


def gain(scores, groups=None):
    """From a row of scores for each prompt, where NaN is a failed judgment."""
    groups = range(scores.shape[1]) if groups is None else groups
    examples = [Example("", str(at), None, Case(prompt_id=f"p{group}"), None) for at, group in enumerate(groups)]
    before, after = (
        [
            trials.Trial(each, [], "", () if np.isnan(score) else (score,))
            for each, score in zip(examples, row, strict=True)
        ]
        for row in scores
    )
    return trials.score_difference(before, after)


def optimiser(world, rng):
    """Both "Improved" and "Worse" are claims. They are counted even where low coverage would hold them back."""
    order, gap = rng.permutation(2), rng.choice([0, 0.1])
    same, apart = (gain(draw.seen[order], draw.group) for draw in (world.draw(rng), world.draw(rng, gap=gap)))
    truth = np.diff(world.truth(2, gap).means[order])[0]
    return Trial(same.low > 0 or same.high < 0, [apart.low <= truth <= apart.high])


CLAIMS = {"optimiser": optimiser}


def hanna_pairs(least=0.16, most=0.18):
    """Every two systems that people rate about 0.17 apart, on the mean of the six criteria or on any one."""
    ratings = defaultdict(lambda: defaultdict(list))
    for row in sorted(public_rows("hanna/scores.jsonl"), key=lambda row: row["prompt_id"]):
        for criterion, given in (("mean", list(row["human"].values())), *row["human"].items()):
            ratings[criterion][row["system"]].append((np.mean(given) - 1) / 4)
    return {
        (criterion, old, new): np.array([systems[old], systems[new]])
        for criterion, systems in ratings.items()
        for old, new in permutations(systems, 2)
        if least <= np.mean(systems[new]) - np.mean(systems[old]) <= most
    }


def on_fifteen(scores, runs):
    """How often a gain is proved, how often a paired t-test finds it, and how often one is claimed with none there.

    For the last, each prompt's two stories are dealt out at random.
    """
    rng = np.random.default_rng(0)
    samples = [scores[:, rng.integers(scores.shape[1], size=15)] for _ in range(runs)]
    return (
        np.mean([gain(each).low > 0 for each in samples]),
        np.mean([stats.ttest_rel(*each, alternative="less").pvalue <= 0.025 for each in samples]),
        np.mean([gain(rng.permuted(each, axis=0)).low > 0 for each in samples]),
    )


if __name__ == "__main__":
    for (criterion, old, new), scores in hanna_pairs().items():
        proved, student, false = on_fifteen(scores, 1000)
        means = " to ".join(f"{mean:.2f}" for mean in scores.mean(axis=1))
        print(f"{criterion}, {old} to {new} ({means}): proved {proved:.1%}, paired t {student:.1%}, false {false:.1%}")
