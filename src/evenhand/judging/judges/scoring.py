"""Scoring one case by all of a job's metrics."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.errors import InputError
from evenhand.core.outcomes import PLANNED, Planned, total_cost, without_planned
from evenhand.data.case import Case
from evenhand.judging.judges.base import Scorer
from evenhand.judging.metrics.expectations import Expectation, PassRate
from evenhand.judging.metrics.sent import BEFORE_BREAK, EARLIER_VERDICTS
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import together


async def score_by_each(scorers: Sequence[Scorer], case: Case) -> list[Result | Planned]:
    """Return a result for each metric that applies to the case. A suite's pass rate sums them up, and comes first."""
    first = scorers[0].metric
    if not isinstance(first, PassRate):
        return await together(scorer(case) for scorer in scorers)
    applying = [scorer for scorer in scorers[1:] if scorer.metric.applies_to(case)]
    results = await together(_with_turns_before_breaks(scorer, case) for scorer in applying)
    if EARLIER_VERDICTS in case.metadata:
        results = [_as_earlier(each, case, result) for each, result in zip(applying, results, strict=True)]
    if case.fault or case.failure or case.metric_faults:
        results = [_after_break(each, case, result) for each, result in zip(applying, results, strict=True)]
    scored = without_planned(results)
    return [first.result_of(case, scored) if len(scored) == len(results) else PLANNED, *results]


async def _with_turns_before_breaks(scorer: Scorer, case: Case) -> Result | Planned:
    """Score a case, and any turns that it had before it broke off. Those can fail it, and never help it to pass."""
    result, metric = await scorer(case), scorer.metric
    if metric.is_expectation or metric.turn_scope != "each":  # Half a conversation says nothing of the whole.
        return result
    for fields in case.metadata.get(BEFORE_BREAK, ()):
        if isinstance(result, Planned) or result.passed is False:
            break
        fields = {**fields, "metadata": {**case.metadata, **fields["metadata"]}}
        part = replace(case, **fields, expected=None, fault=None, metric_faults=None)
        try:
            scorer.check(part)
        except InputError as error:
            part = replace(part, fault=str(error))
        earlier = await scorer(part)
        if isinstance(earlier, Planned):
            return earlier
        cost = total_cost([result.cost, earlier.cost])
        if earlier.passed is False:
            result = replace(earlier, reason=f"Before the conversation broke off: {earlier.reason}")
        elif earlier.error and not result.error:
            result = replace(earlier, error=f"Before the conversation broke off: {earlier.error}")
        result = replace(result, cost=cost)
    return result


def _as_earlier(scorer: Scorer, case: Case, result: Result | Planned) -> Result | Planned:
    metric = scorer.metric
    if isinstance(result, Result) and isinstance(metric, Expectation) and (earlier := metric.earlier_verdict(case)):
        return replace(result, score=earlier.score, passed=earlier.score == 1, reason=earlier.reason, error=None)
    return result


def _after_break(scorer: Scorer, case: Case, result: Result | Planned) -> Result | Planned:
    if isinstance(result, Result) and isinstance(scorer.metric, Expectation):
        return scorer.metric.after_break(case, result)
    return result
