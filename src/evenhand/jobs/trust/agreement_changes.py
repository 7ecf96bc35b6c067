"""Whether one way of judging agrees with people more than another, by the one rule for changes."""

from collections.abc import Iterator, Mapping

import numpy as np

from evenhand.evidence.changes import Change, ChangeRule
from evenhand.evidence.findings import find_changes
from evenhand.evidence.grouped import Groups
from evenhand.evidence.intervals import Floats
from evenhand.evidence.observations import UNSCORED, Mark, Observation

ANY_LEAD = ChangeRule(min_effect=0)
"""A judge that beats a constant guess at all has read the outputs, so that lead has no least size."""


def agreement_change(before: Floats, after: Floats, units: Groups, rule: ChangeRule) -> Change:
    """Return the change between two agreements with each case's label. They run from 0 to 1, and NaN is unscored."""
    [change] = find_changes(_observations("", before, after, units), rule).overall
    return change


def leads_over_constant(constant: Floats, judges: Mapping[str, Floats], units: Groups) -> list[Change]:
    """Return each judge's lead over a constant guess, with findings that allow for the number of judges."""
    observations = [each for name in judges for each in _observations(name, constant, judges[name], units)]
    return find_changes(observations, ANY_LEAD).overall


def _observations(judge: str, before: Floats, after: Floats, units: Groups) -> Iterator[Observation]:
    for old, new, unit in zip(before.tolist(), after.tolist(), units.tolist(), strict=True):
        yield Observation("agreement", as_mark(old), as_mark(new), unit, target=judge)


def as_mark(agreement: float) -> Mark:
    """Return an agreement from 0 to 1 as a mark. NaN is unscored."""
    return UNSCORED if np.isnan(agreement) else Mark(agreement, failed=agreement < 0.5)
