"""From covered items to points. No judge, no I/O."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import fsum
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem, as_item, placed, whole_points


@check_arguments
def coverage_score(
    checklist: Checklist | Iterable[ChecklistItem | Mapping[str, Any]],
    covered: str | Iterable[str | int],
    dim_max: Mapping[str, int] | None = None,
) -> dict[str, int]:
    """Each dimension's `round((earned weight - penalties) / positive weight * points)`, and never below 0.

    The points come from `dim_max`, then from the checklist, and are otherwise 100.
    """
    if isinstance(checklist, Checklist):
        items, points = checklist.items, dict(checklist.dimensions)
    else:
        items = [as_item(item, place) for place, item in enumerate(checklist, 1)]
        points = {item.dimension or "coverage": 100 for item in items}
    if dim_max or not isinstance(checklist, Checklist):
        points |= whole_points(dim_max or {})
        items = placed(items, points)
    if isinstance(covered, Mapping):
        if not all(isinstance(answer, bool) for answer in covered.values()):
            raise InputError("`covered` must list the ids that are covered, or map each id to True or False.")
        covered = [id for id, answer in covered.items() if answer]
    ids = {covered} if isinstance(covered, str) else set(map(str, covered))
    if strays := ids - {item.id for item in items}:
        warnings.warn(f"Not on the checklist, so worth nothing: {sorted(strays)}.", EvenhandWarning, stacklevel=2)
    return rounded_points(items, points, ids)


def rounded_points(
    items: Sequence[ChecklistItem], points: Mapping[str, int], covered: Collection[str]
) -> dict[str, int]:
    return {name: round(_share(items, name, covered) * most) for name, most in points.items()}


def exact_points(checklist: Checklist, covered: Collection[str]) -> float:
    """The sum of the dimensions, before any is rounded."""
    return fsum(_share(checklist.items, name, covered) * most for name, most in checklist.dimensions.items())


def worth(checklist: Checklist) -> dict[str, float]:
    """The points that each item adds to its dimension, or takes from it, before the dimension is rounded."""
    totals = {name: _weight(checklist.items, name) for name in checklist.dimensions}
    return {
        item.id: item.weight / totals[item.dimension] * checklist.dimensions[item.dimension] for item in checklist.items
    }


def _share(items: Sequence[ChecklistItem], dimension: str, covered: Collection[str]) -> float:
    earned = fsum(item.weight for item in items if item.dimension == dimension and item.id in covered)
    return max(0.0, earned) / _weight(items, dimension)


def _weight(items: Iterable[ChecklistItem], dimension: str) -> float:
    return fsum(item.weight for item in items if item.dimension == dimension and not item.penalty)
