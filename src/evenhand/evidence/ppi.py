"""Prediction-powered inference: a few labels correct a judge's many scores."""

import math

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.figures import Interval
from evenhand.evidence.intervals import Floats, margin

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
