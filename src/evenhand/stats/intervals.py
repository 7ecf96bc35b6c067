"""95% intervals that stay honest on the small, lopsided samples that evaluations produce."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = 1.959963984540054
Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Interval:
    estimate: float
    low: float
    high: float


def proportion_interval(successes: float, n: float) -> Interval:
    """Wilson's (1927) score interval."""
    if n <= 0:
        raise ValueError("A proportion needs at least one trial.")
    share = float(successes / n)
    centre = (successes + Z**2 / 2) / (n + Z**2)
    margin = Z * math.sqrt(n * share * (1 - share) + Z**2 / 4) / (n + Z**2)
    return around(share, share - centre + margin, centre + margin - share)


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


def t_tail(t: float, df: float) -> float:
    """The chance that Student's t exceeds `t`."""
    if math.isinf(t):
        return float(t < 0)
    beyond = _incomplete_beta(df / 2, 0.5, df / (df + t * t), t * t / (df + t * t)) / 2
    return beyond if t > 0 else 1 - beyond


@lru_cache(maxsize=1024)
def t_quantile(p: float, df: float) -> float:
    """The value that Student's t stays below with chance `p`."""
    if not 0 < p < 1 or df <= 0:
        raise ValueError(f"Student's t has no quantile {p} with {df} degrees of freedom.")
    tail, low, high = min(p, 1 - p), 0.0, 1.0
    while t_tail(high, df) > tail:
        low, high = high, 2 * high
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if t_tail(middle, df) > tail else (low, middle)
    return math.copysign(low, p - 0.5)


def _incomplete_beta(a: float, b: float, x: float, rest: float) -> float:
    """The regularised I_x(a, b) by its continued fraction (DLMF 8.17.22). `rest` is 1 - x, unrounded."""
    if x <= 0:
        return 0.0
    if x > (a + 1) / (a + b + 2):  # The fraction converges quickly only below this point.
        return 1 - _incomplete_beta(b, a, rest, x)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 10_000):  # Lentz's method.
        m = step // 2
        term = x * (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) / ((a + step - 1) * (a + step))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        fraction *= upper * lower
        if step % 2 and abs(upper * lower - 1) < 1e-14:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log(rest) - log_beta) / (a * fraction)
