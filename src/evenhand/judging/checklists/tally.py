"""Turning the items that are covered into points. This is arithmetic, with no judge and no I/O."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import fsum
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem, as_item, assign_dimensions, whole_points


@check_arguments
def coverage_score(
    checklist: Checklist | Iterable[ChecklistItem | Mapping[str, Any]],
    covered: str | Iterable[str | int],
    dim_max: Mapping[str, int] | None = None,
) -> dict[str, int]:
    """Return each dimension's points for the items that are covered, without asking a judge.

    A dimension gives `round((earned weight - penalties) / positive weight * points)`, and never less than 0.

    Args:
        checklist: A checklist, or a list of items.
        covered: The ids of the items that are covered, or a dictionary of True or False by id. An id that is not on the
            checklist earns nothing, and gives a warning.
        dim_max: The points of some or all dimensions. The others have the checklist's, or else 100.
    """
    if isinstance(checklist, Checklist):
        items, points = checklist.items, dict(checklist.dimensions)
    else:
        items = [as_item(item, place) for place, item in enumerate(checklist, 1)]
        points = {item.dimension or "coverage": 100 for item in items}
    if dim_max or not isinstance(checklist, Checklist):
        points |= whole_points(dim_max or {})
        items = assign_dimensions(items, points)
    if isinstance(covered, Mapping):
        if not all(isinstance(answer, bool) for answer in covered.values()):
            raise InputError("`covered` must list the ids that are covered, or map each id to True or False.")
        covered = [id for id, answer in covered.items() if answer]
    ids = {covered} if isinstance(covered, str) else set(map(str, covered))
    if unknown := ids - {item.id for item in items}:
        warnings.warn(f"Not on the checklist, so worth nothing: {sorted(unknown)}.", EvenhandWarning, stacklevel=2)
    return rounded_points(items, points, ids)


def rounded_points(
    items: Sequence[ChecklistItem], points: Mapping[str, int], covered: Collection[str]
) -> dict[str, int]:
    """Return each dimension's points as a grade gives them, rounded to a whole number."""
    return {name: round(_earned_share(items, name, covered) * most) for name, most in points.items()}


def exact_points(checklist: Checklist, covered: Collection[str]) -> float:
    """Return the sum of the points of the dimensions that have items, with no rounding."""
    return fsum(_earned_share(checklist.items, name, covered) * most for name, most in checklist.dimensions.items())


def worth(checklist: Checklist) -> dict[str, float]:
    """Return the points that each item adds to its dimension or takes from it, before any rounding."""
    totals = {name: _positive_weight(checklist.items, name) for name in checklist.dimensions}
    return {
        item.id: item.weight / totals[item.dimension] * checklist.dimensions[item.dimension] for item in checklist.items
    }


def _earned_share(items: Sequence[ChecklistItem], dimension: str, covered: Collection[str]) -> float:
    earned = fsum(item.weight for item in items if item.dimension == dimension and item.id in covered)
    return max(0.0, earned) / _positive_weight(items, dimension)


def _positive_weight(items: Iterable[ChecklistItem], dimension: str) -> float:
    return fsum(item.weight for item in items if item.dimension == dimension and not item.penalty)
