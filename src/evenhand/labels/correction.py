"""A judge's mean, corrected by labels on a random sample."""

import numpy as np

from evenhand.core.figures import Interval
from evenhand.stats.intervals import Floats
from evenhand.stats.ppi import ppi_mean


def corrected_mean(labels: Floats, judged: Floats) -> tuple[Interval, int] | None:
    """The mean label that people would give over all the cases, and the number of labels. NaN is absent.

    Cases that the judge failed on may be unlike the rest, so they stay in. A constant predicts nothing about them,
    which leaves their labels to speak for them.
    """
    labelled, scored = np.isfinite(labels), np.isfinite(judged)
    if not labelled.any():
        return None
    predicted = np.where(scored, judged, judged[scored].mean() if scored.any() else 0)
    return ppi_mean(labels[labelled], predicted[labelled], predicted[~labelled]), int(labelled.sum())
