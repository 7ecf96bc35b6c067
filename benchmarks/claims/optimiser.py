"""The optimisers' verdict on held-out examples. `python -m benchmarks.claims.optimiser` measures its power too.

The search never sees those examples, so it is left out: the world's two models are the prompts before and after.
"""

from collections import defaultdict
from itertools import permutations

import numpy as np
from scipy import stats

from benchmarks.claims.runner import Trial, holds
from evenhand.core.settings import Settings
from evenhand.data.case import Case
from evenhand.evidence.changes import ChangeRule
from evenhand.jobs.optimize import trials
from evenhand.jobs.optimize.examples import Example, ExampleUnits
from evenhand.jobs.optimize.gains import GainCheck
from harness.public_data import public_rows


def gain(scores, fields=lambda place: {"input": f"q{place}"}):
    """From a row of scores for each prompt, where NaN is a failed judgment."""
    examples = [Example(str(at), str(at), None, Case(**fields(at)), None) for at in range(scores.shape[1])]
    before, after = (
        [
            trials.Trial(each, [], "", () if np.isnan(score) else (score,))
            for each, score in zip(examples, row, strict=True)
        ]
        for row in scores
    )
    check = GainCheck(metrics=["score"], units=ExampleUnits(examples), rule=ChangeRule.of(Settings()))
    return check.gain(before, after)


def optimiser(world, rng):
    """Both "Improved" and "Worse" are claims. They are counted even where low coverage would hold them back."""
    order, gap = rng.permutation(2), rng.choice([0, 0.1])
    same, apart = (gain(draw.seen[order], draw.fields) for draw in (world.draw(rng), world.draw(rng, gap=gap)))
    truth = np.diff(world.truth(2, gap).means[order])[0]
    return Trial(same.finding in ("better", "worse"), [holds(apart, truth)])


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
        np.mean([gain(each).finding == "better" for each in samples]),
        np.mean([stats.ttest_rel(*each, alternative="less").pvalue <= 0.025 for each in samples]),
        np.mean([gain(rng.permuted(each, axis=0)).finding == "better" for each in samples]),
    )


if __name__ == "__main__":
    for (criterion, old, new), scores in hanna_pairs().items():
        proved, student, false = on_fifteen(scores, 1000)
        means = " to ".join(f"{mean:.2f}" for mean in scores.mean(axis=1))
        print(f"{criterion}, {old} to {new} ({means}): proved {proved:.1%}, paired t {student:.1%}, false {false:.1%}")
