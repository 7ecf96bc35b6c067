"""Does `compare --labels` cover people's difference, and how many labels does it save? Seeded simulation, no judge.

Each run makes 2,000 cases, with people's verdict and a judge's on both versions' outputs. The judge agrees with people
on 90% of the outputs, or of the pairs. Some cases are drawn at random, and their labels and the judge's scores go
through the code that corrects a real comparison.

"Covers" is how often the 95% interval holds people's difference over the world that the cases are drawn from, and over
the 2,000 cases. A run whose labels are taken for a chosen sample counts as a miss. "False" is how often the finding is
on the wrong side of the truth. "Labels" is the share that is needed of the labels with which a plain Student's interval
on the labels alone is as narrow.

Targets: it covers in at least 93% of runs, with at most 60% of the labels.

Run: python -m benchmarks.statistics.compare_labels [RUNS]
"""

import sys
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np
from scipy.optimize import brentq

from evenhand.evidence.changes import ChangeRule, Changes
from evenhand.evidence.corrected_changes import LabelledObservation, correct_changes, picked_by
from evenhand.evidence.intervals import t_quantile
from evenhand.evidence.observations import Mark, Observation

CASES = 2000
ERRORS = 0.1
RULE = ChangeRule(min_effect=0.02)


@dataclass(frozen=True)
class Draw:
    """People's verdicts and the judge's, with a row for each version, and the unit of each case."""

    people: np.ndarray
    judge: np.ndarray
    units: np.ndarray
    truth: float


def verdicts(rng, cases, before=0.7, after=0.75, shared=0.0, trials=1):
    """With `shared`, that share of the cases is as hard for one version as for the other."""
    units = np.arange(cases) // trials
    luck = rng.random((2, cases))
    luck[1] = np.where(rng.random(cases) < shared, luck[0], luck[1])
    if trials > 1:  # Half of a question's trials go as the question does.
        luck = np.where(rng.random((2, cases)) < 0.5, rng.random((2, cases))[:, units], luck)
    people = luck < np.array([[before], [after]])
    return Draw(people, people ^ (rng.random((2, cases)) < ERRORS), units, after - before)


def flattering(rng, cases):
    """The versions are equal, but each of the judge's errors favours the candidate."""
    people = rng.random((2, cases)) < 0.6
    luck = rng.random((2, cases))
    judge = [people[0] & (luck[0] >= ERRORS / 0.6), people[1] | (luck[1] < ERRORS / 0.4)]
    return Draw(people, np.array(judge), np.arange(cases), 0.0)


def pairs(rng, cases, win_rate=0.55):
    wins = rng.random(cases) < win_rate
    judged = wins ^ (rng.random(cases) < ERRORS)
    return Draw(np.array([~wins, wins]), np.array([~judged, judged]), np.arange(cases), 2 * win_rate - 1)


WORLDS = {
    "70% to 75% pass": verdicts,
    "equal, and the judge favours the candidate": flattering,
    "pairs, 55% won": pairs,
    "a third of the cases as hard for both": partial(verdicts, shared=1 / 3),
    "two thirds as hard for both": partial(verdicts, shared=2 / 3),
    "equal, 90% pass": partial(verdicts, before=0.9, after=0.9),
    "equal, four trials of each question": partial(verdicts, after=0.7, trials=4),
}


def corrected(draw, labelled):
    """The corrected change, or None if the labels are taken for a chosen sample."""
    marks = [Mark(0.0, failed=True), Mark(1.0)]
    observations = [
        LabelledObservation(Observation("metric", marks[old], marks[new], unit), *(labels if place in labelled else ()))
        for place, (labels, (old, new), unit) in enumerate(
            zip(draw.people.T.astype(float).tolist(), draw.judge.T.tolist(), draw.units.tolist(), strict=True)
        )
    ]
    return None if picked_by(observations) else correct_changes(observations, Changes([], []), RULE).overall[0]


@dataclass(frozen=True)
class Measured:
    covers_world: float
    covers_file: float
    false_findings: float
    labels: float


def measure(world, labels, runs, cases=CASES):
    rng = np.random.default_rng(0)
    in_world, in_file, false, widths, variances = [], [], [], [], []
    for _ in range(runs):
        draw = world(rng, cases)
        moves = np.diff(draw.people.astype(float), axis=0)
        change = corrected(draw, set(rng.choice(cases, labels, replace=False).tolist()))
        in_world.append(change is not None and change.low <= draw.truth <= change.high)
        in_file.append(change is not None and change.low <= moves.mean() <= change.high)
        if change is not None:
            false.append((change.regressed and draw.truth >= 0) or (change.finding == "better" and draw.truth <= 0))
            widths.append(change.high - change.low)
            variances.append(moves.var(ddof=1))
    spread = np.sqrt(fmean(variances))
    alone = brentq(lambda count: 2 * t_quantile(0.975, count - 1) * spread / np.sqrt(count) - fmean(widths), 2, 1e6)
    return Measured(fmean(in_world), fmean(in_file), fmean(false), labels / alone)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name, world in WORLDS.items():
        for labels in (30, 100, 200):
            found = measure(world, labels, runs)
            print(
                f"{name}, {labels} cases labelled: covers {found.covers_world:.1%} and {found.covers_file:.1%}; "
                f"false {found.false_findings:.1%}; labels {found.labels:.0%}",
                flush=True,
            )
