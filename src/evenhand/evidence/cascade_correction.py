"""Means and changes as a fitted cascade's strong judge would have found them.

Only the unchecked rows are in doubt. The sampled rows above the cut are a random sample of the same kind, so the cheap
judge's mean error on those stands for its error on these (the difference estimator; Cochran, 1977). That holds in any
slice too. The correction's margins join a figure's own as the root of their squares.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean

import numpy as np

from evenhand.core.figures import Interval
from evenhand.evidence.intervals import Z, around, margin
from evenhand.evidence.observations import Mark, Observation
from evenhand.evidence.paired import TINY, Difference


@dataclass(frozen=True, slots=True, kw_only=True)
class CascadeCorrection:
    """What the strong judge would change, were it asked about the unchecked rows too.

    Attributes:
        shift: What it would add to the mean.
        below: How much less than that it might add, at 95%.
        above: How much more.
        failures: About how many more rows it would fail.
    """

    shift: float = 0.0
    below: float = 0.0
    above: float = 0.0
    failures: float = 0.0

    @classmethod
    def of(cls, marks: Sequence[Mark], rows: int | None = None) -> "CascadeCorrection | None":
        """Return the correction of a mean of `rows` scores, by default the marks', or None if none is unchecked."""
        unchecked = [mark.score for mark in marks if mark.is_unchecked and mark.score is not None]
        if not unchecked:
            return None
        share, cheap_mean = len(unchecked) / (rows or len(marks)), fmean(unchecked)
        sampled = [mark for mark in marks if mark.stands_for and mark.score is not None]
        if not sampled:
            return cls(below=share * cheap_mean, above=share * (1 - cheap_mean))
        errors = np.array([(mark.score or 0) - (mark.cheap_score or 0) for mark in sampled])
        weights = np.array([mark.stands_for for mark in sampled], dtype=float)
        weights /= weights.mean()
        error, heaviest = float(np.mean(weights * errors)), float(weights.max())
        deviations = weights * (errors - error)
        mean = float(np.clip(cheap_mean + error, 0, 1))
        # The unchecked rows' own mean error varies too, as the sample's does.
        wider = math.sqrt(1 + len(sampled) / len(unchecked))
        return cls(
            shift=share * (mean - cheap_mean),
            below=share * min(mean, wider * margin(-deviations, heaviest * mean)),
            above=share * min(1 - mean, wider * margin(deviations, heaviest * (1 - mean))),
            failures=len(unchecked) * float(np.mean(weights * [mark.failed for mark in sampled])),
        )

    def applied_to(self, mean: Interval) -> Interval:
        """Return the corrected mean, with its wider interval."""
        below, above = mean.estimate - mean.low, mean.high - mean.estimate
        return around(mean.estimate + self.shift, math.hypot(below, self.below), math.hypot(above, self.above))


NO_CORRECTION = CascadeCorrection()


def corrections(observations: Sequence[Observation]) -> tuple[CascadeCorrection, CascadeCorrection]:
    """Return the corrections of the means before and after, over the cases that have both scores."""
    if not any(each.before.is_unchecked or each.after.is_unchecked for each in observations):
        return NO_CORRECTION, NO_CORRECTION
    pairs = [each for each in observations if each.before.score is not None and each.after.score is not None]
    before = CascadeCorrection.of([each.before for each in pairs])
    after = CascadeCorrection.of([each.after for each in pairs])
    return before or NO_CORRECTION, after or NO_CORRECTION


def corrected_difference(found: Difference, observations: Sequence[Observation], level: float) -> Difference:
    """Return a difference with both sides corrected, and p-values that follow its wider interval.

    The sides' errors are taken for independent. They tend to go together, so the interval errs on the wide side.
    """
    before, after = corrections(observations)
    if before == after == NO_CORRECTION:
        return found
    z = -NormalDist().inv_cdf(level / 2)
    below = math.hypot(found.estimate - found.low, z / Z * after.below, z / Z * before.above)
    above = math.hypot(found.high - found.estimate, z / Z * after.above, z / Z * before.below)
    estimate = found.estimate + after.shift - before.shift
    return replace(
        found,
        before=found.before + before.shift,
        after=found.after + after.shift,
        low=max(-1.0, estimate - below),
        high=min(1.0, estimate + above),
        fall_p_value=NormalDist().cdf(z * estimate / max(above, TINY)),
        rise_p_value=NormalDist().cdf(-z * estimate / max(below, TINY)),
    )
