"""How far raters agree. NaN marks a missing rating, and a figure that is undefined is None."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from evenhand.evidence.intervals import Floats


def cohen_kappa(first: Floats, second: Floats) -> float | None:
    """Agreement beyond chance (Cohen, 1960)."""
    first, second = _complete(first, second)
    if not len(first):
        return None
    chance = sum(np.mean(first == value) * np.mean(second == value) for value in np.unique(first))
    return None if chance == 1 else float((np.mean(first == second) - chance) / (1 - chance))


def correlation(first: Floats, second: Floats) -> float | None:
    first, second = _complete(first, second)
    if len(first) < 3 or np.ptp(first) < 1e-9 or np.ptp(second) < 1e-9:
        return None
    return float(np.corrcoef(first, second)[0, 1])


def spearman(first: Floats, second: Floats) -> float | None:
    return correlation(*map(_ranks, _complete(first, second)))


def partial_spearman(first: Floats, second: Floats, given: Floats) -> float | None:
    """The rank correlation that is left once `given` has explained what it can."""
    first, second, given = map(_ranks, _complete(first, second, given))
    if not given.any():
        return None
    return correlation(*(ranks - given * (ranks @ given) / (given @ given) for ranks in (first, second)))


def krippendorff_alpha(ratings: Floats, *, nominal: bool) -> float | None:
    """One row a case and one column a rater (Krippendorff, 2011). Unless nominal, the scale is interval."""
    rated = np.isfinite(ratings)
    return alpha_of_labels(np.nonzero(rated)[0], ratings[rated], nominal=nominal)


def alpha_of_labels(cases: NDArray[np.intp], labels: Floats, *, nominal: bool) -> float | None:
    """Krippendorff's alpha from a list of labels, each with its case's number. It suits many raters who each do few."""
    sizes = np.bincount(cases)[cases]
    cases, labels, sizes = cases[sizes > 1], labels[sizes > 1], sizes[sizes > 1]
    if not labels.size or not np.ptp(labels):
        return None
    within = between = 0.0
    for axis in as_points(labels, nominal=nominal):
        deviations = axis - np.bincount(cases, axis)[cases] / sizes
        within += float(np.mean(deviations**2 * sizes / (sizes - 1)))
        between += float(axis.var(ddof=1))
    return 1 - within / between


def as_points(labels: Floats, *, nominal: bool) -> list[Floats]:
    """Return the labels' coordinates on each axis of a space in which one formula serves both kinds of scale.

    A category has an axis of its own, so two unlike categories are always equally far apart.
    """
    return [(labels == category).astype(float) for category in np.unique(labels)] if nominal else [labels]


def effective_votes(errors: Floats) -> float | None:
    """How many raters with independent errors these are worth, by Kish's design effect."""
    raters = errors.shape[1]
    found = [correlation(first, second) for first, second in combinations(errors.T, 2)]
    defined = [each for each in found if each is not None]
    return raters / (1 + (raters - 1) * max(float(np.mean(defined)), 0)) if defined else None


def _complete(*columns: Floats) -> list[Floats]:
    present = np.isfinite(columns).all(axis=0)
    return [column[present] for column in columns]


def _ranks(values: Floats) -> Floats:
    """Centred on zero, with ties sharing their places."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2 - len(values) / 2)[place]
    return ranks
