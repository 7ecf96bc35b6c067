"""Corrections to a judge's verdicts that keep their order. They are fitted in `aligning`."""

from bisect import bisect_left
from itertools import pairwise

from evenhand.judging.results.pairs import Comparison

Curve = tuple[tuple[float, float], ...]
"""Points of (the judge's score, the calibrated score), from 0 to 1, with straight lines between them."""


def check_curve(curve: Curve) -> None:
    rises = all(x < next_x and y <= next_y for (x, y), (next_x, next_y) in pairwise(curve))
    if curve and not (rises and (curve[0][0], curve[-1][0]) == (0, 1) and curve[0][1] >= 0 and curve[-1][1] <= 1):
        raise ValueError("a calibration's points must run from a score of 0 to one of 1, within 0 to 1, and never fall")


def calibrated(curve: Curve, score: float) -> float:
    """An empty curve changes nothing."""
    if not curve:
        return score
    place = max(1, bisect_left(curve, score, hi=len(curve) - 1, key=lambda point: point[0]))
    (x, y), (next_x, next_y) = curve[place - 1 : place + 1]
    return y + (next_y - y) * (score - x) / (next_x - x)


def own_mark(curve: Curve, threshold: float) -> float:
    """The lowest of the judge's own scores that reaches the threshold once calibrated, or 1 if none does."""
    for (x, y), (next_x, next_y) in pairwise(curve):
        if next_y >= threshold:
            return x if y >= threshold else x + (next_x - x) * (threshold - y) / (next_y - y)
    return 1.0 if curve else threshold


def lean_of(comparison: Comparison) -> float | None:
    """How far the judge favours output a, from -1 to 1. None if it failed, or if code decided the pair."""
    if comparison.share is None or not (comparison.rounds or comparison.votes):
        return None
    match [each.probability for each in comparison.rounds]:
        case [float() as forward, float() as swapped]:
            return forward - swapped
    return 2 * comparison.share - 1


def share_by(lean: float, tie_margin: float) -> float:
    """Output a's part of the win. The rule is the same for both sides, so it adds no bias for either."""
    return 0.5 if abs(lean) <= tie_margin + 1e-9 else float(lean > 0)
