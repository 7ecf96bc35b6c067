"""The everyday calls as functions, with the default judge unless one is given."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand.core.arguments import as_sequence, check_arguments
from evenhand.core.errors import JudgeError
from evenhand.data.case import Case
from evenhand.judging.judges.base import JudgeLike, Scorer
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.classifier import allow_label_without_score
from evenhand.judging.metrics.registry import MetricLike, resolve_metric, with_distinct_names
from evenhand.judging.results.pairs import Winner
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import blocking, current_run


def make_scorer(
    metric: MetricLike, judge: JudgeLike | None = None, threshold: float | None = None, repeats: int = 1
) -> Scorer:
    """Looks for the default judge only if the metric needs one."""
    found = resolve_metric(metric, current_run().settings.prompts)
    needed = judge is not None or found.needs_judge
    return Scorer(resolve_judge(judge) if needed else None, found, threshold, repeats)


def make_metrics(given: MetricLike | Sequence[MetricLike]) -> list[Metric]:
    return with_distinct_names([resolve_metric(each, current_run().settings.prompts) for each in as_sequence(given)])


@check_arguments
async def ascore(
    metric: MetricLike,
    output: Any = None,
    input: Any = None,
    context: Any = None,
    expected: Any = None,
    *,
    trajectory: Any = None,
    expected_tools: Any = None,
    metadata: Mapping[str, Any] | None = None,
    judge: JudgeLike | None = None,
    threshold: float | None = None,
    repeats: int = 1,
) -> Result:
    """Score one output. If the judge fails, the result has an `error` and no score."""
    # The judge is made first, so that its key is known when the case hides secrets.
    scorer = make_scorer(allow_label_without_score(metric), judge, threshold, repeats)
    case = Case.of(output, input, context, expected, trajectory, metadata=metadata, expected_tools=expected_tools)
    return await scorer.recorded(case)


@check_arguments
async def apairwise(
    question: Any, output_a: Any, output_b: Any, judge: JudgeLike | None = None, *, criteria: str | None = None
) -> Winner:
    """The output that wins in both orders, "a" or "b", or else "tie". Raises `JudgeError` if a round fails."""
    comparison = await resolve_judge(judge).acompare(question, output_a, output_b, criteria=criteria)
    if comparison.winner is None:
        raise JudgeError(f"The pair is unscored. {comparison.error}")
    return comparison.winner


score = blocking(ascore)
pairwise = blocking(apairwise)
