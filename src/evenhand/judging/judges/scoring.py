"""Scoring one case by all of a job's metrics."""

from collections.abc import Sequence

from evenhand.core.outcomes import PLANNED, Planned, without_planned
from evenhand.data.case import Case
from evenhand.judging.judges.base import Scorer
from evenhand.judging.metrics.expectations import Expectation, PassRate
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import together


async def score_by_each(scorers: Sequence[Scorer], case: Case) -> list[Result | Planned]:
    """Return a result for each metric that applies to the case. A suite's pass rate sums them up, and comes first."""
    first = scorers[0].metric
    if not isinstance(first, PassRate):
        return await together(scorer(case) for scorer in scorers)
    applying = [scorer for scorer in scorers[1:] if scorer.metric.applies_to(case)]
    results = await together(scorer(case) for scorer in applying)
    if case.fault or case.failure or case.metric_faults:
        results = [_after_break(each, case, result) for each, result in zip(applying, results, strict=True)]
    scored = without_planned(results)
    return [first.result_of(case, scored) if len(scored) == len(results) else PLANNED, *results]


def _after_break(scorer: Scorer, case: Case, result: Result | Planned) -> Result | Planned:
    if isinstance(result, Result) and isinstance(scorer.metric, Expectation):
        return scorer.metric.after_break(case, result)
    return result
