"""Corrections to a judge's verdicts that keep their order. They are fitted in `jobs/trust/align`."""

from bisect import bisect_left
from itertools import pairwise

from evenhand.judging.results.pairs import Comparison

Curve = tuple[tuple[float, float], ...]
"""Points of (the judge's score, the calibrated score), from 0 to 1, with straight lines between them."""


def check_curve(curve: Curve) -> None:
    """Raise `ValueError` unless the curve is empty, or covers every score, stays within 0 to 1 and never falls."""
    if not curve:
        return
    (first_x, first_y), (last_x, last_y) = curve[0], curve[-1]
    in_range = first_x == 0 and last_x == 1 and first_y >= 0 and last_y <= 1
    rises = all(x < next_x and y <= next_y for (x, y), (next_x, next_y) in pairwise(curve))
    if not (in_range and rises):
        raise ValueError("a calibration's points must run from a score of 0 to one of 1, within 0 to 1, and never fall")


def calibrated(curve: Curve, score: float) -> float:
    """Return a judge's score as the curve corrects it. An empty curve changes nothing."""
    if not curve:
        return score
    end = max(1, bisect_left(curve, score, hi=len(curve) - 1, key=lambda point: point[0]))
    (x, y), (next_x, next_y) = curve[end - 1], curve[end]
    return y + (next_y - y) * (score - x) / (next_x - x)


def own_mark(curve: Curve, threshold: float) -> float:
    """Return the lowest of the judge's own scores that reaches the threshold once calibrated, or 1 if none does."""
    if not curve:
        return threshold
    for (x, y), (next_x, next_y) in pairwise(curve):
        if y >= threshold:
            return x
        if next_y >= threshold:
            return x + (next_x - x) * (threshold - y) / (next_y - y)
    return 1.0


def lean_of(comparison: Comparison) -> float | None:
    """Return how far the judge favours output a, from -1 to 1, or None if it failed or code decided the pair."""
    if comparison.share is None or not (comparison.rounds or comparison.votes):
        return None
    match [each.probability for each in comparison.rounds]:
        case [float() as forward, float() as swapped]:
            return forward - swapped
    return 2 * comparison.share - 1


def share_by(lean: float, tie_margin: float) -> float:
    """Return output a's share of the win, which is half if the lean is within the margin on either side."""
    return 0.5 if abs(lean) <= tie_margin + 1e-9 else float(lean > 0)
