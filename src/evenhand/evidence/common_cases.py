"""Comparing judges that left different cases unscored. One that skips the hard cases must not gain by it."""

from collections.abc import Iterable, Mapping

import numpy as np

from evenhand.evidence.grouped import Mask
from evenhand.evidence.intervals import Floats


def common_cases(agreements: Iterable[Floats]) -> Mask | None:
    """Return the cases that every judge scored, or None if all scored the same. One that scored none is left out."""
    scored = np.array([own for each in agreements if (own := np.isfinite(each)).any()])
    if not len(scored) or (scored == scored[0]).all():
        return None
    return np.asarray(scored.all(axis=0))


def best_first(agreements: Mapping[str, Floats]) -> list[str]:
    """Order the judges by their mean lead over the others that scored the same case, and then by their own mean.

    The cases that all scored would not do, since one judge that scored few would leave the others' order to chance.
    """
    if not agreements:
        return []
    table = np.ma.masked_invalid(np.array(list(agreements.values())))
    contested = table[:, table.count(axis=0) > 1]
    leads = (contested - contested.mean(axis=0)).mean(axis=1).filled(-1) if contested.size else np.zeros(len(table))
    merits = dict(
        zip(agreements, zip(leads.round(9), table.mean(axis=1).filled(-1).round(9), strict=True), strict=True)
    )
    return sorted(agreements, key=merits.__getitem__, reverse=True)
