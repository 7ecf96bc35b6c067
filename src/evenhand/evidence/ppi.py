"""Prediction-powered inference: a few labels correct a judge's many scores."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.figures import Interval
from evenhand.evidence.grouped import Groups
from evenhand.evidence.intervals import Floats, margin
from evenhand.evidence.paired import FEWEST_TO_PROVE, STEPS, TINY

FEWEST_TO_TUNE = 10
"""Fewer labels than this can agree with a judge by luck, so they are used alone."""


def ppi_mean(labels: ArrayLike, judged_labelled: ArrayLike, judged_unlabelled: ArrayLike) -> Interval:
    """The mean label over all these rows, by PPI++ (Angelopoulos, Duchi and Zrnic, 2023). Values run from 0 to 1.

    The labelled rows must be a random sample. A judge that tells nothing about the labels gets no weight. Only the
    unlabelled rows are in doubt, so the interval has the finite population correction (Cochran, 1977).
    """
    truth, judged, rest = (np.asarray(values, dtype=float) for values in (labels, judged_labelled, judged_unlabelled))
    if truth.shape != judged.shape:
        raise ValueError("Each label needs the judge's score for the same row.")
    weight, everything = judge_weight(truth, judged, rest), np.concatenate([judged, rest])
    errors = truth - weight * judged
    bias = float(errors.mean())
    lowest, highest = 0.0, 1.0
    if weight:  # The error on a row that the judge rates like the good ones and people rate 0, and the reverse.
        lowest -= weight * float(np.average(judged, weights=truth))
        highest -= weight * float(np.average(judged, weights=1 - truth))
    unlabelled, fitted = len(rest) / len(everything), 2 if weight else 1
    estimate = weight * float(everything.mean()) + bias
    below = math.sqrt(unlabelled) * margin(bias - errors, max(bias - lowest, 0), fitted)
    above = math.sqrt(unlabelled) * margin(errors - bias, max(highest - bias, 0), fitted)
    known = float(truth.sum()) / len(everything)
    return Interval(
        *(min(max(end, known), known + unlabelled) for end in (estimate, estimate - below, estimate + above))
    )


def judge_weight(truth: Floats, judged: Floats, rest: Floats) -> float:
    """The paper's power tuning, which makes the estimate's variance least, as a weight on the mean of all the rows."""
    if len(truth) < FEWEST_TO_TUNE or not len(rest) or not np.ptp(truth) or not np.ptp(judged):
        return 0.0
    covariance = np.mean((truth - truth.mean()) * (judged - judged.mean()))
    return float(np.clip(covariance / np.concatenate([judged, rest]).var(ddof=1), 0, 1 + len(truth) / len(rest)))


@dataclass(frozen=True, slots=True)
class VersionScores:
    """One version's scores on some cases, from 0 to 1: people's, with NaN where there is none, and the judge's."""

    labels: Floats
    judged: Floats


@dataclass(frozen=True, slots=True)
class CorrectedDifference:
    """The change that people would find between two versions, and how far it can be trusted.

    As in `paired.py`, a value is ruled out only if plain noise (Student's t), a lopsided spread (Wilson's score test)
    and moves that are too rare to have been labelled all fail to explain the gap to it.

    Attributes:
        before: The baseline's corrected mean. By chance it may be a little outside 0 to 1.
        after: The same for the candidate.
        labelled_units: How many independent units have a label, on the side that has fewer.
        deviations: For each unit, its part in the error of the estimate, which is their mean.
        fitted: How many parameters were estimated from the labels.
    """

    before: float
    after: float
    labelled_units: int
    deviations: Floats
    fitted: int

    @property
    def estimate(self) -> float:
        return self.after - self.before

    def reversed(self) -> "CorrectedDifference":
        """Return it with the versions exchanged, so that a rise is a fall."""
        return replace(self, before=self.after, after=self.before, deviations=-self.deviations)

    def p_value(self, truth: float) -> float:
        """Return the chance of an estimate as low as this one, were the true change `truth`."""
        from scipy.special import stdtr  # Slow to import.

        units, freedom = len(self.deviations), self.labelled_units - self.fitted
        squares = max(float(self.deviations @ self.deviations), TINY**3)
        variance = squares / units * self.labelled_units / freedom
        gap = truth - self.estimate
        student = float(stdtr(freedom, -gap / math.sqrt(variance / units)))
        if gap <= TINY:
            return max(student, 0.5)
        spread = variance + gap * (float(self.deviations**2 @ self.deviations) / squares - gap)
        wilson = NormalDist().cdf(-gap * math.sqrt(units / spread)) if spread > 0 else 0.0
        room = 1 - min(self.estimate, 0)  # A whole win is 2 above a sample that has only losses.
        missed = max(1 - gap / room, 0) ** self.labelled_units / 2
        return max(student, wilson, missed)

    def high(self, tail: float) -> float:
        """Return the top of the interval, above which the p-value is under `tail`."""
        steps = bisect_left(range(-STEPS, STEPS), True, key=lambda step: self.p_value(step / STEPS) <= tail)
        return (steps - STEPS) / STEPS

    def low(self, tail: float) -> float:
        return 0 - self.reversed().high(tail)


def ppi_difference(before: VersionScores, after: VersionScores, units: Groups) -> CorrectedDifference | None:
    """Return the change in the mean label by PPI++, or None if too few units have labels.

    Each side's labels must be a random sample. They say most when both sides of the same cases have one. Unlike in
    `ppi_mean`, the units are taken for a sample of all that could be asked, as they are in any comparison.
    """
    labelled_units = min(len(np.unique(units[np.isfinite(side.labels)])) for side in (before, after))
    if labelled_units < FEWEST_TO_PROVE:
        return None
    sizes = np.bincount(units)

    def deviations(values: Floats) -> Floats:
        by_unit: Floats = (np.bincount(units, values) - values.mean() * sizes)[sizes > 0]
        return by_unit / float(sizes[sizes > 0].mean())

    earlier, later = _EstimateTerms.of(before), _EstimateTerms.of(after)
    by_labels, by_judge = deviations(later.labels - earlier.labels), deviations(later.judge - earlier.judge)
    weight = 0.0
    if labelled_units >= FEWEST_TO_TUNE and by_judge @ by_judge > TINY:  # The weight that makes the variance least.
        weight = float(np.clip(-(by_labels @ by_judge) / (by_judge @ by_judge), 0, 1))
    return CorrectedDifference(
        before=float(earlier.labels.mean() + weight * earlier.judge.mean()),
        after=float(later.labels.mean() + weight * later.judge.mean()),
        labelled_units=labelled_units,
        deviations=by_labels + weight * by_judge,
        fitted=2 if weight else 1,
    )


@dataclass(frozen=True, slots=True)
class _EstimateTerms:
    """Each case's part in the two terms of a corrected mean. A labelled case stands for those that are not."""

    labels: Floats
    """Their mean is that of the labels."""
    judge: Floats
    """Their mean is how much higher the judge rates all the cases than the labelled ones."""

    @classmethod
    def of(cls, version: VersionScores) -> "_EstimateTerms":
        labelled = np.isfinite(version.labels)
        stands_for, mean = labelled / labelled.mean(), version.labels[labelled].mean()
        return cls(
            labels=mean + stands_for * np.nan_to_num(version.labels - mean),
            judge=(1 - stands_for) * (version.judged - version.judged[labelled].mean()),
        )
