"""Prediction-powered inference: a few labels correct a judge's many scores."""

import math

import numpy as np
from numpy.typing import ArrayLike

from evenhand.core.figures import Interval
from evenhand.stats.intervals import Floats, Z, around, margin, mean_interval

FEWEST_TO_TUNE = 10
"""Fewer labels than this can agree with a judge by luck, so they are used alone."""


def ppi_mean(labels: ArrayLike, judged_labelled: ArrayLike, judged_unlabelled: ArrayLike) -> Interval:
    """The mean label, by PPI++ (Angelopoulos, Duchi and Zrnic, 2023). All values run from 0 to 1.

    The labelled rows must be a random sample. A judge that tells nothing about the labels gets no weight,
    which leaves the interval of the labels alone.
    """
    truth, judged, rest = (np.asarray(values, dtype=float) for values in (labels, judged_labelled, judged_unlabelled))
    if truth.shape != judged.shape:
        raise ValueError("Each label needs the judge's score for the same row.")
    weight = _judge_weight(truth, judged, rest)
    if not weight:
        return mean_interval(truth)
    errors = truth - weight * judged
    bias = float(errors.mean())
    # The error on a row that the judge rates like the good ones and people rate 0, and the reverse.
    lowest = -weight * float(np.average(judged, weights=truth))
    highest = 1 - weight * float(np.average(judged, weights=1 - truth))
    sampling = Z * weight * float(np.concatenate([judged, rest]).std(ddof=1)) / math.sqrt(len(rest))
    return around(
        weight * float(rest.mean()) + bias,
        math.hypot(sampling, margin(bias - errors, bias - lowest, fitted=2)),
        math.hypot(sampling, margin(errors - bias, highest - bias, fitted=2)),
    )


def _judge_weight(truth: Floats, judged: Floats, rest: Floats) -> float:
    """The paper's power tuning: the weight that makes the estimate's variance least."""
    if len(truth) < FEWEST_TO_TUNE or not len(rest) or not np.ptp(truth) or not np.ptp(judged):
        return 0.0
    covariance = np.mean((truth - truth.mean()) * (judged - judged.mean()))
    variance = np.concatenate([judged, rest]).var(ddof=1)
    return float(np.clip(covariance / ((1 + len(truth) / len(rest)) * variance), 0, 1))
