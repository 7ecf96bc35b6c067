"""The one label that a case gets from its raters: their majority or, on a scale, their mean.

Nothing here depends on the order of the rows, or on the raters' names.
"""

from collections.abc import Sequence
from statistics import fmean, median, median_high, median_low

from evenhand.evidence.raters import RaterLabels
from evenhand.jobs.labels.ratings import LabelKind, RatedCase


def middle_label(case: RatedCase[float], kind: LabelKind) -> float:
    """Return the label of a case that has one. An even split counts as half way, so no case is left out.

    The median is the majority's label if there is a majority, and takes a tie to lie between a and b.
    """
    labels = [rating.label for rating in case.ratings]
    if len(set(labels)) == 1:
        return labels[0]
    return fmean(labels) if kind == "scale" else median(labels)


def is_split(case: RatedCase[float], kind: LabelKind) -> bool:
    """Return whether a case's raters are evenly split between classes, so that none is the case's own."""
    labels = [rating.label for rating in case.ratings]
    return kind != "scale" and len(labels) > 1 and median_low(labels) != median_high(labels)


def as_arrays(cases: Sequence[RatedCase[float]], raters: Sequence[str], kind: LabelKind) -> RaterLabels:
    """Return the cases' labels for the statistics, with each case and rater numbered by its place."""
    numbers = {name: number for number, name in enumerate(raters)}
    labels = [(index, numbers[each.rater], each.label) for index, case in enumerate(cases) for each in case.ratings]
    return RaterLabels.of(labels, len(cases), nominal=kind != "scale", sided=kind == "pair")
