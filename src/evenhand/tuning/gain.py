"""The held-out check: the winner against the starting prompt, example by example."""

from collections.abc import Sequence

from evenhand.stats.intervals import mean_interval

FEWEST_TO_PROVE = 6  # With fewer examples, even winning them all outright leaves zero inside the interval.

Scores = Sequence[tuple[float | None, float | None]]
"""Each example's score before and after."""


def gain_interval(scores: Scores) -> tuple[float, float] | None:
    """The 95% interval of the mean difference. It holds whatever the missing half of a pair would have been."""
    if not any(None not in pair for pair in scores):
        return None
    known = [pair for pair in scores if pair != (None, None)]
    worst = [_or(after, 0) - _or(before, 1) for before, after in known]
    best = [_or(after, 1) - _or(before, 0) for before, after in known]
    # Moved onto the scale of scores, whose interval allows for outcomes too rare to have been seen yet.
    low = mean_interval([(each + 1) / 2 for each in worst]).low
    high = mean_interval([(each + 1) / 2 for each in best]).high
    return 2 * low - 1, 2 * high - 1


def _or(score: float | None, bound: float) -> float:
    return bound if score is None else score
