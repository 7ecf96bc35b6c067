"""When an adaptive comparison has seen enough of the whole, or of a slice."""

from collections.abc import Sequence

from evenhand.core.outcomes import reaches
from evenhand.evidence.changes import Change
from evenhand.evidence.gating import proves_drop, rules_out
from evenhand.evidence.observations import SliceOrWhole

SLICE_MARGIN = 0.1
"""A slice is followed until it has fallen, or cannot have fallen by this much."""


def settled_parts(changes: Sequence[Change], min_coverage: float, max_drop: float | None) -> set[SliceOrWhole]:
    """Return the parts in which no change needs more cases."""
    unsettled = {change.part for change in changes if not _is_settled(change, min_coverage, max_drop)}
    return {change.part for change in changes} - unsettled


def _is_settled(change: Change, min_coverage: float, max_drop: float | None) -> bool:
    if not reaches(change.coverage, min_coverage):
        return False
    if max_drop is not None:
        margin = max_drop if change.part is None else max(max_drop, SLICE_MARGIN)
        return proves_drop(change, max_drop) or rules_out(change, margin)
    if change.part is not None:
        return change.regressed or rules_out(change, SLICE_MARGIN)
    return change.finding != "unknown"
