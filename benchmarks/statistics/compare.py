"""How often a comparison is right, and how many cases it takes, on simulated scores with a known truth.

The scores go through the code that draws cases and reaches findings in a real job. No judge is called.

Run: python -m benchmarks.statistics.compare [RUNS]
"""

import sys
from statistics import fmean

import numpy as np
from evenhand.jobs.compare.changes import changes_in, more_cases, settled_parts, verdict_of

from evenhand.data.case import Case
from evenhand.data.cases.slices import Slicer
from evenhand.jobs.adaptive import StoppingRule
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.score.adaptive import PassMark
from evenhand.jobs.targets.base import Output
from evenhand.judging.results.scores import Result, ScoredCase

MIN_EFFECT = 0.02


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


def compared(before, after, slices=0):
    questions = [Case(input=str(id), id=id, metadata={"topic": id % max(slices, 1)}) for id in range(len(before))]
    slicer = Slicer(["topic"] if slices else [], "")
    return slicer, [
        ComparedCase(
            Output(question, "v1"),
            Output(question, "v2"),
            ((result(old), result(new)),),
            group=question.group,
            slices=tuple(slicer.keys(question)),
        )
        for question, old, new in zip(questions, before, after, strict=True)
    ]


def decide(before, after, adaptive=False, slices=0):
    """The verdict, whether any slice regressed, and the share of the cases that was judged."""
    slicer, cases = compared(before, after, slices)
    looks, seen = StoppingRule([each.after.question for each in cases], slicer, adaptive), []
    for questions in looks:
        seen += [cases[question.id] for question in questions]
        counted_in = [(each, looks.parts_of(each.group, each.slices)) for each in seen]
        overall, by_slice = changes_in(counted_in, MIN_EFFECT, looks.level)
        looks.settle(settled_parts([*overall, *by_slice], 1))
    return verdict_of(overall, by_slice), any(each.regressed for each in by_slice), len(seen) / len(cases)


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
    full, adaptive = (fmean(each[0] in claims for each in own) for own in zip(*found, strict=True))
    return full, adaptive, fmean(each[1][2] for each in found)


def false_slices(rng, runs, graded, adaptive=False):
    """How often one of 20 slices is flagged, and how often there is any false verdict."""
    found = [decide(*unchanged(rng, graded), adaptive, slices=20) for _ in range(runs)]
    return fmean(each[1] for each in found), fmean(each[0] not in ("same", "unknown") for each in found)


def pass_mark(rng, runs, rate, mark, count=800):
    """The share of the rows that is scored, and how often it stops early on the wrong side, or at the very mark."""
    cases, used, wrong = [Case(input=str(id), id=id) for id in range(count)], [], []
    for _ in range(runs):
        scores, seen, gate = rng.random(count) < rate, [], PassMark(cases, Slicer([], ""), mark)
        for rows in gate:
            for case in rows:
                gate.add(ScoredCase(case, result(scores[case.id])))
                seen.append(scores[case.id])
        used.append(len(seen) / count)
        wrong.append(len(seen) < count and (fmean(seen) - mark) * (rate - mark) <= 0)
    return fmean(used), fmean(wrong)


def enough_more(rng, runs, win_rate=0.6, count=40):
    """When it cannot tell and the gap seen is the true one, how often the number of cases that it asks for decides."""
    wins = np.arange(count) < win_rate * count
    more = more_cases(compared(~wins, wins)[1], "metric", MIN_EFFECT, 0.05)
    return more, fmean(decide(*pairs(rng, win_rate, 0, count + more))[0] == "better" for _ in range(runs))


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


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    show_slices(runs)
    for ties in (0, 0.2):
        show_win_rates(runs, ties)
    show_pass_marks(runs)
    print("Asked for {} more cases, which decided {:.0%} of runs".format(*enough_more(seeded(), runs // 2)))
