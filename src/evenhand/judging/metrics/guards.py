"""Calling a `Metric` that a user wrote, so that a fault in it costs one row and is never a score.

A fault in a built-in metric is a bug of evenhand's, and is raised.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.outcomes import Answered, Outcome, Planned, Unscored
from evenhand.core.secrets import reveal
from evenhand.core.text import as_text
from evenhand.data.case import Case
from evenhand.judging.metrics.base import Metric
from evenhand.judging.results.scores import Score
from evenhand.llm.gateway import Model
from evenhand.llm.gateway.user_functions import UserCodeFailed, containing_faults, is_built_in, wrong_return


async def compute(metric: Metric, case: Case) -> Score | Unscored | None:
    """Return what the metric's `compute` does, or why it gave no usable score."""
    if is_built_in(metric):
        return await metric.compute(case)
    case = case.copied() if metric.needs_judge else reveal(case.copied())  # A new `Case` hides its secrets again.
    try:
        with containing_faults(metric, metric.name):
            with suppress(InputError):  # Any other fault in `check` was let through, to be this row's cause.
                metric.check(case)
            computed = await metric.compute(case)
            return None if computed is None and metric.needs_judge else _checked(metric, computed)
    except UserCodeFailed as failure:
        return Unscored(str(failure))


async def measure(metric: Metric, case: Case, model: Model, sample: int) -> Outcome[Score]:
    """Return what the metric's `measure` does, or why it gave no usable score."""
    if is_built_in(metric):
        return await metric.measure(case, model, sample)
    try:
        with containing_faults(metric, metric.name):
            outcome: object = await metric.measure(case.copied(), model, sample)
            if isinstance(outcome, Planned):
                return outcome
            answer = outcome if isinstance(outcome, Answered) else Answered(outcome, getattr(outcome, "cost", 0.0))
            verdict = _checked(metric, answer.value)
    except UserCodeFailed as failure:
        return Unscored(str(failure))
    if isinstance(verdict, Unscored):
        return replace(verdict, cost=answer.cost)
    return Answered(verdict, answer.cost, answer.snapshots)


def _checked(metric: Metric, verdict: Any) -> Score | Unscored:
    if isinstance(verdict, Unscored):
        return replace(verdict, reason=as_text(verdict.reason or f"{metric.name} gave no score."))
    if not isinstance(verdict, Score):
        return Unscored(wrong_return(metric.name, verdict, "a Score or an Unscored"))
    if not (hasattr(verdict.score, "__float__") and 0 <= verdict.score <= 1):
        return Unscored(wrong_return(metric.name, verdict.score, "a score from 0 to 1"))
    return replace(verdict, score=float(verdict.score), reason=as_text(verdict.reason or ""))
