"""A judge's mean, corrected by labels on a random sample."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.figures import Interval
from evenhand.evidence.grouped import Groups, Mask, numbered
from evenhand.evidence.intervals import Floats
from evenhand.evidence.ppi import judge_weight, ppi_mean

PLAINLY = 0.001
"""The most often that a random sample is taken for a chosen one."""


@dataclass(frozen=True, slots=True)
class DrawnLabels:
    """People's labels for a random sample of some cases.

    Attributes:
        values: Each case's label from 0 to 1, with NaN where there is none.
        skipped: Which cases were drawn, and passed over. They may be the hard ones, or the bad ones.
    """

    values: Floats
    skipped: Mask

    def __getitem__(self, cases: Mask | Groups) -> "DrawnLabels":
        return DrawnLabels(self.values[cases], self.skipped[cases])


@dataclass(frozen=True, slots=True)
class BoundedMean:
    """A corrected mean, and what the skipped cases could make of it.

    Attributes:
        interval: The estimate from the labels, in an interval that holds whatever the skipped cases deserved.
        labels: How many labels there are.
        at_worst: The estimate with a 0 for each skipped case.
        at_best: The estimate with a 1 for each.
    """

    interval: Interval
    labels: int
    at_worst: float
    at_best: float


def mean_despite_skips(labels: DrawnLabels, judged: Floats) -> BoundedMean | None:
    """The corrected mean, bounded by filling in the skipped cases both ways. None with no label."""
    if (found := corrected_mean(labels.values, judged)) is None:
        return None
    seen, count = found
    means = [seen]
    for label in (0.0, 1.0) if labels.skipped.any() else ():
        if filled := corrected_mean(np.where(labels.skipped, label, labels.values), judged):
            means.append(filled[0])
    interval = Interval(seen.estimate, min(each.low for each in means), max(each.high for each in means))
    return BoundedMean(interval, count, min(each.estimate for each in means), max(each.estimate for each in means))


def corrected_mean(labels: Floats, judged: Floats) -> tuple[Interval, int] | None:
    """The mean label that people would give over all the cases, and the number of labels. NaN is absent.

    Cases that the judge failed on may be unlike the rest, so they stay in. A constant predicts nothing about them,
    which leaves their labels to speak for them.
    """
    labelled, predicted = np.isfinite(labels), predictions(judged)
    if not labelled.any():
        return None
    return ppi_mean(labels[labelled], predicted[labelled], predicted[~labelled]), int(labelled.sum())


def corrected_values(labels: Floats, judged: Floats) -> Floats:
    """An estimate of each case's label. Any sum of them is about right, though one alone may pass 0 or 1."""
    labelled, predicted = np.isfinite(labels), predictions(judged)
    guess = judge_weight(labels[labelled], predicted[labelled], predicted[~labelled]) * predicted
    guess += (labels - guess)[labelled].mean()
    values: Floats = guess + np.where(labelled, labels - guess, 0) / labelled.mean()
    return values


def predictions(judged: Floats) -> Floats:
    """The judge's scores, with their mean in place of each NaN."""
    scored = np.isfinite(judged)
    return np.where(scored, judged, judged[scored].mean() if scored.any() else 0)


def chosen_by(labels: Floats, judged: Floats, traits: Mapping[str, Sequence[Hashable]]) -> str | None:
    """What the labelled cases were plainly picked by, if anything: one of the traits, or the judge's verdict.

    In a random sample, each value of a trait has its fair part of the labels, within binomial bounds.
    """
    from scipy.special import bdtr  # Slow to import.

    labelled, verdicts = np.isfinite(labels), np.nan_to_num(judged, nan=-1)
    cuts = np.unique(np.quantile(verdicts, (0.1, 0.3, 0.5, 0.7, 0.9)))
    parts = [
        *traits.items(),
        *(("the judge's verdict", side) for cut in cuts for side in (verdicts < cut, verdicts > cut)),
    ]
    for name, values in parts:
        value = numbered(values)
        size = np.bincount(value)
        drawn = np.bincount(value[labelled], minlength=len(size))
        by_luck = np.minimum(bdtr(drawn, size, labelled.mean()), bdtr(size - drawn, size, 1 - labelled.mean()))
        if by_luck.min() < PLAINLY / (2 * len(size) * len(parts)):
            return name
    return None


def has_long_gap(labels: Floats) -> bool:
    """Whether more cases in a row have no label than a random sample would leave, as when some were added later.

    The stretch is tested whole. Cut into fixed shares of the file, each share would look less odd as the file grew.
    """
    places, count = np.flatnonzero(np.isfinite(labels)), len(labels)
    longest = np.diff([-1, *places, count]).max() - 1
    left = count - np.arange(len(places))
    all_miss_it = np.prod((left - longest) / left)
    return bool((len(places) + 1) * all_miss_it < PLAINLY / 10)  # The other tests use most of that chance.
