"""How far several people agree, when each has labelled any part of the cases.

Labels run from 0 to 1, and two of them agree by 1 less the distance between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evenhand.core.figures import Interval
from evenhand.evidence.agreement import alpha_of_labels, as_points
from evenhand.evidence.grouped import Groups, Mask, grouped_mean, jackknife
from evenhand.evidence.intervals import Floats

POOR_ALPHA = 0.4
"""Below this, people barely agree (Fleiss, 1981)."""
USABLE_ALPHA = 0.667
"""From this up, Krippendorff (2004) allows tentative conclusions."""
LEAST_SWAY = 1.1
"""A rater stands out only if people disagree this many times as much with that rater as without."""


@dataclass(frozen=True, kw_only=True)
class RaterLabels:
    """Every label that some raters gave, as parallel arrays. A rater has at most one for a case.

    Attributes:
        cases: The number of each label's case.
        raters: The number of each label's rater.
        values: Each label.
        case_count: How many cases there are, with a label or not.
        nominal: Whether the labels are classes, such as yes and no, rather than points on a scale.
        sided: Whether each is output a's share of a pair, and so would be 1 less itself with the sides exchanged.
    """

    cases: NDArray[np.intp]
    raters: NDArray[np.intp]
    values: Floats
    case_count: int
    nominal: bool
    sided: bool = False

    @classmethod
    def of(
        cls, labels: Sequence[tuple[int, int, float]], case_count: int, *, nominal: bool, sided: bool = False
    ) -> "RaterLabels":
        """Make them from each label's case, rater and value."""
        cases, raters, values = np.array(labels, dtype=float).reshape(-1, 3).T
        return cls(
            cases=cases.astype(np.intp),
            raters=raters.astype(np.intp),
            values=values,
            case_count=case_count,
            nominal=nominal,
            sided=sided,
        )

    def of_cases(self, kept: Mask) -> "RaterLabels":
        """Return the labels of some of the cases, which keep their numbers."""
        return self.only(kept[self.cases])

    def without(self, raters: Sequence[int]) -> "RaterLabels":
        """Return the labels of all the other raters."""
        return self.only(~np.isin(self.raters, raters))

    def only(self, own: Mask) -> "RaterLabels":
        """Return some of the labels."""
        return RaterLabels(
            cases=self.cases[own],
            raters=self.raters[own],
            values=self.values[own],
            case_count=self.case_count,
            nominal=self.nominal,
            sided=self.sided,
        )

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        """How many labels each case has."""
        return np.bincount(self.cases, minlength=self.case_count)

    @property
    def shared(self) -> Mask:
        """Which cases have more than one label."""
        return self.counts > 1

    @cached_property
    def with_others(self) -> Floats:
        """Each label's mean agreement with the other labels of its case. It is NaN if there are none.

        Running sums of the sorted labels give every distance, so a case that hundreds labelled costs no more.
        """
        order = np.lexsort((self.values, self.cases))
        values, cases = self.values[order], self.cases[order]
        starts = (np.cumsum(self.counts) - self.counts)[cases]
        sums = np.concatenate([[0], np.cumsum(values)])
        places, ends = np.arange(len(values)), starts + self.counts[cases]
        to_lower = values * (places - starts) - (sums[places] - sums[starts])
        to_higher = sums[ends] - sums[places] - values * (ends - places)
        distances = np.empty(len(values))
        distances[order] = np.round(to_lower + to_higher, 7)  # Long running sums lose their last digits.
        return 1 - _divided(distances, self.counts[self.cases] - 1)

    def in_place_of_each(self, verdicts: Floats) -> Floats:
        """Return `with_others` as it would be if each label in turn gave way to the verdict on its case."""
        distances = np.abs(verdicts[self.cases] - self.values)
        totals = np.bincount(self.cases, distances, minlength=self.case_count)
        return 1 - _divided(totals[self.cases] - distances, self.counts[self.cases] - 1)

    def by_case(self, of_labels: Floats) -> Floats:
        """Return the mean, for each case, of a figure that each label has."""
        return _divided(np.bincount(self.cases, of_labels, minlength=self.case_count), self.counts).clip(0, 1)

    def by_rater(self, of_labels: Floats, rater_count: int) -> Floats:
        """Return the mean, for each rater, of a figure that each label has. NaN is left out."""
        known = np.isfinite(of_labels)
        totals = np.bincount(self.raters[known], of_labels[known], minlength=rater_count)
        return _divided(totals, np.bincount(self.raters[known], minlength=rater_count))

    def alpha(self) -> float | None:
        """Return Krippendorff's alpha. Each pair counts both ways round, so that it does not matter which side is a."""
        if not self.sided:
            return alpha_of_labels(self.cases, self.values, nominal=self.nominal)
        cases = np.concatenate([self.cases, self.cases + self.case_count])
        return alpha_of_labels(cases, np.concatenate([self.values, 1 - self.values]), nominal=self.nominal)

    def best_constant(self) -> float:
        """Return the verdict that agrees best if every shared case gets it: the median, with cases weighed alike."""
        shared = self.of_cases(self.shared)
        order = np.argsort(shared.values)
        weights = np.cumsum(1 / shared.counts[shared.cases[order]])
        return float(shared.values[order][np.searchsorted(weights, weights[-1] / 2 - 1e-9)])


def raters_alpha(labels: RaterLabels, units: Groups) -> Interval | None:
    """Return Krippendorff's alpha, with an interval over the units of the cases that have more than one label."""
    shared = labels.of_cases(labels.shared)
    return jackknife(lambda kept: shared.only(kept).alpha(), units[shared.cases])


def barely_agree(alpha: Interval | None) -> bool:
    """Return whether agreement is poor, on enough cases to rule out that it is usable."""
    return alpha is not None and alpha.estimate < POOR_ALPHA and alpha.high < USABLE_ALPHA


def least_agreeing(labels: RaterLabels) -> int | None:
    """Return the rater who pulls the agreement down most, or None if fewer than three share cases.

    Shortfalls are summed, so that one with a few unlucky labels does not hide one with many careless ones.
    """
    shared = labels.of_cases(labels.shared)
    raters, numbers = np.unique(shared.raters, return_inverse=True)
    if len(raters) < 3:
        return None
    shortfalls = np.bincount(numbers, shared.with_others.mean() - shared.with_others)
    return int(raters[shortfalls.round(6).argmax()])


def standing_out(labels: RaterLabels, units: Groups) -> list[int]:
    """Return the raters who agree with the others plainly less than those do with each other, the furthest first."""
    found = []
    while (rater := least_agreeing(labels)) is not None:
        rest, is_own = labels.without([rater]), labels.raters == rater
        own = grouped_mean(labels.with_others[is_own], units[labels.cases[is_own]])
        others = grouped_mean(rest.by_case(rest.with_others), units)
        disagreement = 1 - np.nanmean(labels.by_case(labels.with_others))
        if not own or not others or own.high >= others.low or disagreement < LEAST_SWAY * (1 - others.estimate):
            break
        found.append(rater)
        labels = rest
    return found


def rater_kappas(labels: RaterLabels, raters: Sequence[int]) -> Floats:
    """Return Cohen's kappa between each two of some raters, on the cases that both labelled. NaN is undefined.

    On a scale it has quadratic weights (Cohen, 1968), so that a near miss is not a whole one.
    """
    from scipy.sparse import csc_array  # Slow to import.

    shape = (labels.case_count, max(*raters, labels.raters.max()) + 1)

    def table(of_labels: Floats) -> csc_array:
        return csc_array((of_labels, (labels.cases, labels.raters)), shape=shape)[:, list(raters)]

    labelled = table(np.ones(len(labels.values)))
    both = (labelled.T @ labelled).toarray()
    observed, by_chance = np.zeros_like(both), np.zeros_like(both)
    for axis in as_points(labels.values, nominal=labels.nominal):
        points = table(axis)
        sums, squares = (points.T @ labelled).toarray(), (table(axis**2).T @ labelled).toarray()
        observed += squares + squares.T - 2 * (points.T @ points).toarray()
        by_chance += squares + squares.T - 2 * sums * sums.T / np.maximum(both, 1)
    return 1 - _divided(observed, by_chance.round(9))


def _divided(totals: NDArray[np.intp] | Floats, counts: NDArray[np.intp] | Floats) -> Floats:
    """Divide, with NaN where a count is 0."""
    quotients: Floats = totals / np.where(counts > 0, counts, np.nan)
    return quotients
