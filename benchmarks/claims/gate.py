"""The gate, from two runs' checks to its verdict. `python -m benchmarks.claims.gate` measures its power too."""

from collections import Counter

import numpy as np

from benchmarks.claims.runner import Trial, holds
from evenhand.core.settings import Settings
from evenhand.data.case import Case
from evenhand.jobs.gate.baseline import Baseline
from evenhand.jobs.gate.changes import BaselineChanges
from evenhand.judging.results.scores import Check, Result, ScoredCase

SETTINGS = Settings()
SLICES = 4


def checks(scores, tests=None, metric="quality", slices=SLICES, absent=None, fields=lambda at: {}):
    """A check for each score, where NaN is a failed judgment. `tests` has each one's test."""
    tests = range(len(scores)) if tests is None else tests
    return [
        ScoredCase(
            Case("An answer.", id=at, metadata={"topic": int(test) % slices}, **fields(at)),
            Result(
                score=None if np.isnan(score) else float(score),
                passed=score >= 0.5,
                reason="",
                error=None,
                cost=0,
                metric=metric,
                metric_version="1",
                judge="judge",
                threshold=0.5,
            ),
            Check(f"test_{test}", at + 1),
        )
        for at, (score, test) in enumerate(zip(scores, tests, strict=True))
        if absent is None or not absent[at]
    ]


def gated(before, after, by=()):
    return BaselineChanges.between(Baseline.of(before, None), after, None, SETTINGS, by)


def _changes(world, rng, gap=0.0, metrics=1, by=()):
    """Either model may be the baseline, as the worlds are lopsided. Also gives the true change."""
    order = rng.permutation(2)
    runs = [[], []]
    for metric in range(metrics):
        draw = world.draw(rng, 2, gap)
        for run, model in zip(runs, order, strict=True):
            # Where only the contexts tell the prompts apart, one test loops over them all.
            tests = [0] * len(draw.group) if draw.instructions else draw.group
            run += checks(draw.seen[model], tests, str(metric), absent=draw.absent[model], fields=draw.fields)
    return gated(*runs, by), np.diff(world.truth(2, gap).means[order])[0]


def _alarm(changes):
    """A regression is a claim. An inconclusive gate makes none, and its rate is measured below."""
    return changes.verdict == "regressed"


def gate(world, rng):
    unchanged, _ = _changes(world, rng)
    changes, truth = _changes(world, rng, gap=rng.choice([0, 0.1]))
    return Trial(_alarm(unchanged), [holds(each.interval, truth) for each in changes.metrics if each.interval])


def gate_by_slice(world, rng):
    """Three metrics, each as a whole and on four slices."""
    return Trial(_alarm(_changes(world, rng, metrics=3, by=["topic"])[0]))


gate.share, gate_by_slice.share = 0.5, 0.25
CLAIMS = {"gate": gate, "gate by slice": gate_by_slice}


def noisy(rng, fall=0.0, metrics=1, count=50):
    """Noise of 0.1 on every score. Only the first metric falls."""
    runs = [[], []]
    for metric in range(metrics):
        truth = rng.uniform(0.5, 0.9, count)
        for run, drop in zip(runs, (0, fall * (metric == 0)), strict=True):
            run += checks(rng.normal(truth - drop, 0.1).clip(0, 1), metric=str(metric))
    return gated(*runs)


def correlated(rng, tests=10, each=5):
    """The checks of a test share most of their noise."""
    names = np.arange(tests).repeat(each)
    runs = 0.7 + rng.normal(0, 0.1, (2, tests)).repeat(each, axis=1) + rng.normal(0, 0.03, (2, len(names)))
    return gated(*(checks(run.clip(0, 1), names) for run in runs))


def flaky(rng, count=20):
    """Each check gives the other result in a tenth of runs."""
    usual = rng.random(count) < 0.8
    return gated(*(checks((usual ^ (rng.random(count) < 0.1)).astype(float)) for _ in range(2)))


def own_rubrics(rng, fall=0.0, count=20):
    """Each test has one check, on a metric of its own, with noise of 0.1."""
    runs = rng.normal([[0.8], [0.8 - fall]], 0.1, (2, count)).clip(0, 1)
    return gated(*([checks([score], [at], str(at))[0] for at, score in enumerate(run)] for run in runs))


def one_slice(rng, fall=0.0, slices=20):
    """Ten checks a slice, with noise of 0.1. Only the first slice falls."""
    truth = rng.uniform(0.5, 0.9, 10 * slices)
    runs = truth, truth - fall * (np.arange(len(truth)) % slices == 0)
    return gated(*(checks(rng.normal(run, 0.1).clip(0, 1), slices=slices) for run in runs), by=["topic"])


UNCHANGED = {
    "50 checks with noise 0.1": noisy,
    "five such metrics": lambda rng: noisy(rng, metrics=5),
    "10 tests of 5 correlated checks": correlated,
    "10 tests of 20 correlated checks": lambda rng: correlated(rng, each=20),
    "20 pass-or-fail checks that flip 10% of the time": flaky,
    "3 such checks": lambda rng: flaky(rng, 3),
    "20 tests, each with its own rubric": own_rubrics,
    "20 slices of 10 checks": one_slice,
}
FALLEN = {
    "a fall of 0.1 in 50 checks with noise 0.1": lambda rng: noisy(rng, 0.1),
    "the same, in one metric of five": lambda rng: noisy(rng, 0.1, 5),
    "a fall of 0.2 in 20 tests, each with its own rubric": lambda rng: own_rubrics(rng, 0.2),
    "a fall of 0.3 in one slice of 20": lambda rng: one_slice(rng, 0.3),
}


def share(suite, verdicts, runs):
    rng = np.random.default_rng(1)
    return np.mean([suite(rng).verdict in verdicts for _ in range(runs)])


if __name__ == "__main__":
    for name, suite in UNCHANGED.items():
        rng = np.random.default_rng(1)
        verdicts = Counter(suite(rng).verdict for _ in range(1000))
        red = ", ".join(f"{verdict} in {verdicts[verdict] / 1000:.1%}" for verdict in ("regressed", "inconclusive"))
        print(f"With no true change, {name}: {red}", flush=True)
    for name, suite in FALLEN.items():
        print(f"Caught, {name}: {share(suite, ('regressed',), 1000):.1%}", flush=True)
