"""How often a comparison is right, and how many cases it takes, on simulated scores with a known truth.

The scores go through the code that draws cases and reaches findings in a real job. No judge is called.

Run: python -m benchmarks.statistics.compare [RUNS]
"""

import sys
from statistics import fmean
from typing import NamedTuple

import numpy as np

from evenhand.data.case import Case
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.changes import ChangeRule, Changes, verdict_of
from evenhand.evidence.findings import find_changes
from evenhand.evidence.gating import apply_gate
from evenhand.evidence.observations import Mark, Observation
from evenhand.evidence.planning import more_cases
from evenhand.jobs.adaptive import StoppingRule
from evenhand.jobs.compare.stopping import settled_parts
from evenhand.jobs.score.adaptive import AdaptiveScoring
from evenhand.judging.results.scores import Result, ScoredCase

MIN_EFFECT = 0.02
MAX_DROP = 0.05


def result(score):
    return Result(
        score=float(score),
        passed=None,
        reason="",
        error=None,
        cost=0.0,
        metric="metric",
        metric_version="1",
        judge="code",
        threshold=0.5,
    )


def mark(score):
    return Mark(None) if np.isnan(score) else Mark(float(score), failed=score < 0.5)


class Decision(NamedTuple):
    verdict: str
    changes: Changes
    used: float
    """The share of the cases that was judged."""
    passes: bool
    """Whether the gate is green."""


def decide(before, after, adaptive=False, slices=0, max_drop=None, questions=None):
    """Compare two lists of scores, in which NaN is unscored."""
    questions = questions or [
        Case(input=str(id), id=id, metadata={"topic": id % max(slices, 1)}) for id in range(len(before))
    ]
    stopping, seen = StoppingRule(questions, Slicer(["topic"] if slices else [], ""), adaptive), []
    rule = ChangeRule(min_effect=MIN_EFFECT, doubling=max_drop is None)
    for new in stopping:
        ids = [questions[drawn.place].id for drawn in new]
        seen += [(drawn, mark(before[id]), mark(after[id])) for drawn, id in zip(new, ids, strict=True)]
        observations = [
            Observation("metric", old, new, drawn.unit, stopping.parts_of(drawn.unit, drawn.slices))
            for drawn, old, new in seen
        ]
        changes = find_changes(observations, rule, stopping.level)
        stopping.settle(settled_parts([*changes.overall, *changes.slices], 1, max_drop))
    gate = apply_gate([*changes.overall, *changes.slices], max_drop)
    passes = not (gate.failed or gate.undecided)
    return Decision(verdict_of(changes.overall, changes.slices), changes, len(seen) / len(questions), passes)


def pairs(rng, win_rate, ties, count=200):
    share = rng.choice([1, 0.5, 0], count, p=[win_rate - ties / 2, ties, 1 - win_rate - ties / 2])
    return 1 - share, share


def unchanged(rng, graded, count=300):
    """Two versions that are equally good on each case, though some cases are harder."""
    ease = rng.beta(4, 2, count)
    return (np.clip(rng.normal(ease, 0.15, (2, count)), 0, 1).round(1)) if graded else rng.random((2, count)) < ease


def win_rates(rng, runs, win_rate, ties):
    """How often a full and an adaptive job reach a verdict, and the share of the cases that the adaptive one takes."""
    found = [
        [decide(*draw, adaptive) for adaptive in (False, True)]
        for draw in (pairs(rng, win_rate, ties) for _ in range(runs))
    ]
    claims = ("better",) if win_rate > 0.5 else ("better", "worse")
    full, adaptive = (fmean(each.verdict in claims for each in own) for own in zip(*found, strict=True))
    return full, adaptive, fmean(adaptive_run.used for _, adaptive_run in found)


def false_slices(rng, runs, graded, adaptive=False):
    """How often one of 20 slices is flagged, and how often there is any false verdict."""
    found = [decide(*unchanged(rng, graded), adaptive, slices=20) for _ in range(runs)]
    flagged = fmean(any(change.regressed for change in each.changes.slices) for each in found)
    return flagged, fmean(each.verdict not in ("same", "unknown") for each in found)


def pass_mark(rng, runs, rate, mark, count=800):
    """The share of the rows that is scored, and how often it stops early on the wrong side, or at the very mark."""
    cases, used, wrong = [Case(input=str(id), id=id) for id in range(count)], [], []
    for _ in range(runs):
        scores, seen, gate = rng.random(count) < rate, [], AdaptiveScoring(cases, Slicer([], ""), mark)
        for rows in gate:
            for case in rows:
                gate.add(ScoredCase(case, result(scores[case.id])))
                seen.append(scores[case.id])
        used.append(len(seen) / count)
        wrong.append(len(seen) < count and (fmean(seen) - mark) * (rate - mark) <= 0)
    return fmean(used), fmean(wrong)


def second_look(rng, runs, win_rate, count=40):
    """How often there is a verdict, for a user who adds the cases that an unknown one asks for, and reruns."""
    verdicts = []
    for _ in range(runs):
        before, after = pairs(rng, win_rate, 0.2, count)
        verdict = decide(before, after).verdict
        observations = [Observation("metric", mark(before[at]), mark(after[at]), at) for at in range(count)]
        if verdict == "unknown" and (more := more_cases(observations, MIN_EFFECT)):
            before, after = np.hstack([(before, after), pairs(rng, win_rate, 0.2, more)])
            if abs(np.mean(after - before)) > MIN_EFFECT * 0.99:  # A smaller change is no verdict, and slow to test.
                verdict = decide(before, after).verdict
        verdicts.append(verdict)
    return fmean(verdict in ("better", "worse") for verdict in verdicts)


def graded(rng, fall, count):
    """Scores with a noise of 0.1 each, far enough from the ends of the scale that the fall is exact."""
    ease = rng.uniform(0.35, 0.7, count)
    return rng.normal([ease, ease - fall], 0.1).clip(0, 1)


def pass_or_fail(rng, fall, count):
    ease = rng.uniform(0.7, 1, count)
    return (rng.random((2, count)) < [ease, ease - fall]).astype(float)


def max_drop_passes(rng, runs, scores, adaptive, count=400):
    """How often `--max-drop` passes a true fall of just that size."""
    return fmean(decide(*scores(rng, MAX_DROP, count), adaptive, max_drop=MAX_DROP).passes for _ in range(runs))


def cases_for_equals(rng, runs, scores, count=1000):
    """The cases that `--adaptive` judges of two equal versions, with `--max-drop` and without it."""
    draws = [scores(rng, 0, count) for _ in range(runs)]
    return [
        count * fmean(decide(*draw, adaptive=True, max_drop=max_drop).used for draw in draws)
        for max_drop in (MAX_DROP, None)
    ]


def seeded():
    return np.random.default_rng(0)


def show_slices(runs):
    for adaptive in (False, True):
        for graded in (False, True):
            flagged, any_claim = false_slices(seeded(), runs // 4 if adaptive else runs, graded, adaptive)
            kind = f"{'graded' if graded else 'pass or fail'}{', adaptive' * adaptive}"
            print(f"20 unchanged slices, {kind}: one flagged in {flagged:.1%}, any false verdict in {any_claim:.1%}")


def show_win_rates(runs, ties):
    for win_rate in (0.5, 0.6, 0.8):
        full, adaptive, used = win_rates(seeded(), runs, win_rate, ties)
        print(f"Win rate {win_rate:.0%}, {ties:.0%} ties: full {full:.1%}; adaptive {adaptive:.1%}, on {used:.0%}")


def show_pass_marks(runs):
    for rate, mark in ((0.9, 0.8), (0.7, 0.8), (0.6, 0.5), (0.8, 0.8), (0.95, 0.95)):
        used, wrong = pass_mark(seeded(), runs // 2, rate, mark)
        print(f"Pass rate {rate:.0%}, mark {mark:.0%}: {used:.0%} of 800 rows, and a false stop in {wrong:.1%}")


def show_max_drop(runs):
    for scores in (graded, pass_or_fail):
        full, adaptive = (max_drop_passes(seeded(), runs, scores, adaptive) for adaptive in (False, True))
        print(f"--max-drop, {scores.__name__}: a fall of that size passes in {full:.1%}; adaptive {adaptive:.1%}")
        print(
            "  Equal versions take {:.0f} cases, against {:.0f}".format(*cases_for_equals(seeded(), runs // 10, scores))
        )


def show_second_look(runs):
    for win_rate in (0.5, 0.6):
        decided = second_look(seeded(), runs // 2, win_rate)
        print(f"Win rate {win_rate:.0%}, with the cases asked for: a verdict in {decided:.1%}")


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    show_max_drop(runs)
    show_second_look(runs)
    show_slices(runs)
    for ties in (0, 0.2):
        show_win_rates(runs, ties)
    show_pass_marks(runs)
