"""A judge's result as the mark that `evidence` compares."""

from evenhand.data.case import Case
from evenhand.evidence.observations import Mark
from evenhand.judging.results.scores import Result


def mark_of(result: Result, case: Case | None = None) -> Mark:
    """Return a result as scored, unscored or not applicable. An answer with no claim has no score to compare."""
    if result.no_claims:
        return Mark(None, applies=False, cheap_score=result.cheap_score, stands_for=result.stands_for)
    required = [bool(item.covered) for item in result.items if item.required]
    return Mark(
        result.score,
        failed=result.passed is False,
        unfloored=_unfloored(result),
        has_required=all(required) if required else None,
        is_blank=result.score == 0 and case is not None and case.blank,
        is_expectation=result.is_expectation,
        is_unchecked=result.unchecked,
        cheap_score=result.cheap_score,
        stands_for=result.stands_for,
    )


def _unfloored(result: Result) -> float | None:
    """Return a checklist's points on a scale that starts at the sum of its penalties, or None if it has none."""
    penalties = -sum(item.out_of for item in result.items if item.out_of < 0)
    if not penalties:
        return None
    points = sum(item.points for item in result.items)
    return (points + penalties) / sum(abs(item.out_of) for item in result.items)
