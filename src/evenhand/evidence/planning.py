"""How many cases it takes to show a change, for planning a comparison before it is paid for."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from math import ceil, floor, log, log10, sqrt
from statistics import NormalDist, fmean, pvariance

from evenhand.core.text import counted
from evenhand.evidence.changes import LEVEL
from evenhand.evidence.observations import Observation
from evenhand.evidence.paired import FEWEST_TO_PROVE

POWER = 0.8
SECOND_LOOK_LEVEL = 0.002
"""The most that following the advice of `more_cases` may add to the chance of a false verdict."""
# The standard deviation of one case's change: for graded scores that each have a noise of about 0.1, and for
# pass-or-fail scores of which one in five changes sides.
GRADED_SPREAD = 0.15
PASS_OR_FAIL_SPREAD = sqrt(0.2)


def smallest_change(units: int, spread: float) -> float | None:
    """Return about how small a change so many units would show four times in five, or None if they can show none."""
    if units < FEWEST_TO_PROVE:
        return None
    z = NormalDist().inv_cdf(1 - LEVEL / 2) + NormalDist().inv_cdf(POWER)
    return min(1.0, z * spread / sqrt(units))


def sensitivity(units: int) -> str:
    """Return a sentence that says roughly how small a change so many units could show."""
    graded, pass_or_fail = smallest_change(units, GRADED_SPREAD), smallest_change(units, PASS_OR_FAIL_SPREAD)
    subject = counted(units, "independent unit")
    if graded is None or pass_or_fail is None:
        return f"{subject} cannot prove any change. That takes at least {FEWEST_TO_PROVE}."
    pass_or_fail = max(pass_or_fail, FEWEST_TO_PROVE / units)
    return (
        f"{subject} could show a change of about {graded:.2g} in a graded score, or {pass_or_fail:.2g} in a pass rate."
    )


def more_cases(observations: Iterable[Observation], min_effect: float, tests: int = 1) -> int | None:
    """Return about how many cases to add to one metric's, so that a second comparison settles it.

    Adding just enough to prove the change that was seen would give chance a second try, and nearly double the false
    verdicts. So this is enough that chance alone would seldom move the mean by `min_effect`, which a verdict needs.
    """
    moves: defaultdict[Hashable, list[float]] = defaultdict(list)
    for each in observations:
        if each.before.score is not None and each.after.score is not None:
            moves[each.unit].append(each.after.score - each.before.score)
    if not moves or min_effect <= 0:
        return None
    means = list(map(fmean, moves.values()))
    z = NormalDist().inv_cdf(1 - SECOND_LOOK_LEVEL / tests / 2)
    # However alike the cases so far, the interval leaves room for a few unseen ones to differ wholly.
    needed = max(z**2 * pvariance(means) / min_effect**2, -log(LEVEL) * (1 + abs(fmean(means))) / min_effect)
    cases_a_unit = sum(map(len, moves.values())) / len(moves)
    more = max(needed - len(means), len(means) / 5) * cases_a_unit
    step = 10 ** max(floor(log10(more)) - 1, 0)
    return int(ceil(more / step) * step)
