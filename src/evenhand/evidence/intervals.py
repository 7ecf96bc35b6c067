"""95% intervals that stay honest on the small, lopsided samples that evaluations produce."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenhand.core.figures import Interval

Z = 1.959963984540054
Floats = NDArray[np.float64]


def mean_interval(scores: ArrayLike) -> Interval:
    """For scores from 0 to 1. It is Student's interval, widened where `margin` finds that too narrow."""
    values = np.asarray(scores, dtype=float)
    if not values.size:
        raise ValueError("A mean needs at least one score.")
    mean = float(values.mean())
    return around(mean, margin(mean - values, mean), margin(values - mean, 1 - mean))


def margin(deviations: Floats, room: float, fitted: int = 1) -> float:
    """How far above a sample's mean the true mean may lie, when one value can lie `room` above it.

    `fitted` counts the parameters estimated from the sample. The margin is the largest of three.
    """
    n = len(deviations)
    # Values at the end of the scale can be this common and still not show up in n draws.
    unseen: float = room * (1 - 0.025 ** (1 / n))
    squares = float(deviations @ deviations)
    if n <= fitted or squares < 1e-18:
        return unseen
    student = t_quantile(0.975, n - fitted) * math.sqrt(squares / (n - fitted) / n)
    # Wilson's reasoning, for any scores: were the mean higher, a skewed sample's variance would be too.
    drift = Z**2 * float(deviations**2 @ deviations) / squares / 2
    skewed = (drift + math.sqrt(drift**2 + (n + Z**2) * Z**2 * squares / (n - fitted))) / (n + Z**2)
    return max(unseen, student, skewed)


def around(estimate: float, below: float, above: float) -> Interval:
    """An interval that holds its estimate and stays within 0 to 1."""
    ends = (estimate, estimate - max(below, 0), estimate + max(above, 0))
    return Interval(*(min(max(float(end), 0.0), 1.0) for end in ends))


def t_quantile(p: float, df: float) -> float:
    """The value that Student's t stays below with chance `p`."""
    from scipy.special import stdtrit  # Slow to import, and a single judgment never needs it.

    return float(stdtrit(df, p))
