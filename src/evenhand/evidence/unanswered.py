"""Whether a target crashes or gives a blank reply more often than it did. A case that failed before hides that."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from evenhand.evidence.changes import LEVEL
from evenhand.evidence.paired import paired_difference


class UnansweredPair(NamedTuple):
    """Whether one trial went unanswered on each side. A baseline's may be the share of its case's trials."""

    before: float
    after: float
    unit: Hashable


def proved_rise(pairs: Sequence[UnansweredPair]) -> tuple[float, float] | None:
    """Return how many trials went unanswered before and after, if they rose beyond chance."""
    before, after = sum(each.before for each in pairs), sum(each.after for each in pairs)
    if after <= before:
        return None
    answers = paired_difference([(1 - each.before, 1 - each.after) for each in pairs], [each.unit for each in pairs])
    return (before, after) if answers and answers.fall_p_value <= LEVEL / 2 else None
