"""Finding the labels that were given only because others disagreed.

They decide a case's label, but each sides with someone, so they make people seem to agree more than they do.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from evenhand.evidence.grouped import Mask
from evenhand.evidence.label_correction import PLAINLY
from evenhand.evidence.raters import RaterLabels

ThirdLabels = Literal["left out", "inseparable"]


@dataclass(frozen=True, slots=True, kw_only=True)
class TieBreaks:
    """What is left once the labels that broke ties are taken out.

    Attributes:
        rest: The labels by which to measure agreement.
        raters: Those who were plainly called in for the others' disputes.
        third_labels: If disputes got a third label from nobody in particular, what became of those labels.
    """

    rest: RaterLabels
    raters: list[int]
    third_labels: ThirdLabels | None = None


def tie_breaks(labels: RaterLabels) -> TieBreaks:
    """Take out the labels of those who break ties and, if people take turns at it, one label of each dispute."""
    is_called_in = np.isin(labels.raters, _called_in(labels))
    # One who is mostly one of only two takes turns with others, and so did not come third on every dispute.
    counts = labels.counts[labels.cases]
    comes_third = np.bincount(labels.raters, 1.0 * (counts > 2) - (counts == 2))[labels.raters] > 0
    breaks_tie = is_called_in & comes_third & labels.only(~is_called_in).shared[labels.cases]
    rest, raters = labels.only(~breaks_tie), np.unique(labels.raters[breaks_tie]).tolist()
    if not _disputes_get_a_third(rest):
        return TieBreaks(rest=rest, raters=raters)
    of_many = np.flatnonzero(rest.counts[rest.cases] > 2)
    if rest.counts.max() == 3:
        in_order = np.lexsort((rest.raters[of_many], rest.values[of_many], rest.cases[of_many]))
        threes = of_many[in_order].reshape(-1, 3)
        low, middle, high = rest.values[threes].T
        if np.all((low == middle) != (middle == high)):
            # Two against one began as one against one. Either of the two may have come third, so they go in turn.
            turns = np.arange(len(threes))
            thirds = threes[turns, (middle == high) + turns % 2]
            rest = rest.only(~np.isin(np.arange(len(rest.cases)), thirds))
            return TieBreaks(rest=rest, raters=raters, third_labels="left out")
    return TieBreaks(rest=rest, raters=raters, third_labels="inseparable")


def _called_in(labels: RaterLabels) -> list[int]:
    """Return the raters who plainly join the cases on which the others differ.

    More raters differ more often, so cases are compared only with those that have as many other raters.
    """
    sizes = [size for size in np.unique(labels.counts) if size > 1 and size + 1 in labels.counts]
    if not sizes:
        return []
    from scipy.stats import hypergeom  # Slow to import.

    rater_count, counts = labels.raters.max() + 1, labels.counts[labels.cases]
    disputed, others_differ = _disputes(labels)

    def by_rater(own: Mask) -> np.ndarray:
        return np.bincount(labels.raters[own], minlength=rater_count)

    found = np.zeros(rater_count, dtype=bool)
    for size in sizes:
        joined, joined_disputes = by_rater(counts == size + 1), by_rater((counts == size + 1) & others_differ)
        missed = np.sum(labels.counts == size) - by_rater(counts == size)
        missed_disputes = disputed[labels.counts == size].sum() - by_rater((counts == size) & disputed[labels.cases])
        by_luck = hypergeom.sf(joined_disputes - 1, joined + missed, joined_disputes + missed_disputes, joined)
        found |= by_luck < PLAINLY / (rater_count * len(sizes))
    return [int(rater) for rater in np.flatnonzero(found)]


def _disputes_get_a_third(labels: RaterLabels) -> bool:
    """Return whether most cases with three labels are disputed, and plainly more than those with two."""
    disputed, _ = _disputes(labels)
    twos, threes = disputed[labels.counts == 2], disputed[labels.counts == 3]
    if not len(twos) or 2 * threes.sum() <= len(threes):
        return False
    from scipy.stats import hypergeom  # Slow to import.

    half = threes.sum() // 2  # By luck alone, three people differ up to twice as often as two.
    return bool(hypergeom.sf(half - 1, len(twos) + len(threes), twos.sum() + half, len(threes)) < PLAINLY)


def _disputes(labels: RaterLabels) -> tuple[Mask, Mask]:
    """Return whether each case's labels differ and, for each label, whether the others of its case do."""
    cases, values = labels.cases, labels.values
    sums, squares = (np.bincount(cases, each, minlength=labels.case_count) for each in (values, values**2))
    spread = labels.counts * squares - sums**2
    spread_of_others = (labels.counts[cases] - 1) * (squares[cases] - values**2) - (sums[cases] - values) ** 2
    return spread > 1e-7, spread_of_others > 1e-7
