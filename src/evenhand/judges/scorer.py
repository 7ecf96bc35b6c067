"""Scoring one case, whether the metric needs a judge or is code."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from evenhand.core.errors import EvenhandError, InputError, JudgeError
from evenhand.core.outcomes import Cost, Unscored, reaches
from evenhand.core.scores import Case, Result, Scored
from evenhand.core.text import excerpt
from evenhand.gateway import current_run
from evenhand.metrics.base import JudgedMetric, Metric
from evenhand.metrics.computed import ExactMatch, FunctionMetric
from evenhand.metrics.registry import MetricLike, resolve_metric

if TYPE_CHECKING:
    from evenhand.judges.base import Judge

MAX_REPEATS = 100


class Scorer:
    """A metric with its judge and pass mark, all checked once. A metric that is code needs no judge."""

    def __init__(
        self, judge: "Judge | None", metric: MetricLike, threshold: float | None = None, repeats: int = 1
    ) -> None:
        settings = current_run().settings
        self.metric = resolve_metric(metric, settings.prompts)
        self.judge = judge
        marks = (checked_threshold(threshold), judge.threshold if judge else None)
        self.threshold = next((mark for mark in marks if mark is not None), settings.threshold)
        if not isinstance(repeats, int) or not 1 <= repeats <= MAX_REPEATS:
            raise InputError(f"repeats must be a whole number from 1 to {MAX_REPEATS}, not {repeats!r}.")
        self.repeats = repeats
        if judge and isinstance(self.metric, JudgedMetric):
            judge.check(self.metric)

    async def __call__(self, case: Case, sample: int = 0) -> Result:
        metric = self.metric
        if isinstance(metric, JudgedMetric):
            assert self.judge is not None
            if obstacle := metric.obstacle(case):
                return to_result(Unscored(obstacle), 0.0, metric, self.judge.name_for(metric), self.threshold)
            return await self.judge.assess(metric, case, self.threshold, self.repeats, sample)
        return to_result(await _compute(metric, case), 0.0, metric, "code", self.threshold)


async def recorded_score(scorer: Scorer, case: Case, **labels: object) -> Result:
    scorer.metric.check(case)
    run = current_run()
    place = run.place(scorer.metric.name)
    result = await scorer(case)
    if run.dry_run and result.error:  # So that the code being estimated goes on to its next call.
        return replace(result, score=1.0, passed=True, reason=result.error, error=None)
    run.record("score", place | labels | result.to_dict() | case_excerpts(case))
    await run.saved()
    return result


def case_excerpts(case: Case) -> dict[str, str]:
    """Enough of a case to recognise it in a report."""
    shown = {"input": case.input, "output": case.trajectory if case.output is None else case.output}
    return {name: excerpt(value) for name, value in shown.items() if value is not None}


def to_result(outcome: Scored | Unscored, cost: Cost, metric: Metric, judge: str, threshold: float) -> Result:
    origin = (metric.name, metric.version, judge, threshold)
    if isinstance(outcome, Unscored):
        return Result(None, None, "", outcome.reason, cost, *origin)
    return Result(outcome.score, reaches(outcome.score, threshold), outcome.reason, None, cost, *origin, outcome.claims)


def checked_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise InputError(f"A threshold must be from 0 to 1, as scores are, not {threshold!r}.")
    return threshold


async def _compute(metric: Metric, case: Case) -> Scored | Unscored:
    if isinstance(metric, ExactMatch):
        return metric.compute(case)
    assert isinstance(metric, FunctionMetric)
    args, kwargs = metric.arguments(case)
    try:
        return metric.read(await call_function(metric.function, *args, **kwargs))
    except EvenhandError as error:
        if not isinstance(error, JudgeError):
            raise
        return Unscored(str(error))
    except Exception as error:
        return Unscored(f"{metric.name} raised {error!r}")


async def call_function(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A plain one gets a thread, so that it may block, even on evenhand itself."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    returned = await asyncio.to_thread(function, *args, **kwargs)
    return await returned if inspect.isawaitable(returned) else returned
