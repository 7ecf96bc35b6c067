"""The everyday calls as functions, with the default judge unless one is given."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand.core.arguments import checked, one_or_more
from evenhand.core.cases import Case
from evenhand.core.errors import JudgeError
from evenhand.gateway import blocking, current_run
from evenhand.judges.base import JudgeLike, Scorer
from evenhand.judges.names import resolve_judge
from evenhand.metrics.base import Metric
from evenhand.metrics.classifier import may_only_label
from evenhand.metrics.registry import MetricLike, named_apart, resolve_metric
from evenhand.results.pairs import Winner
from evenhand.results.scores import Result


def make_scorer(
    metric: MetricLike, judge: JudgeLike | None = None, threshold: float | None = None, repeats: int = 1
) -> Scorer:
    """Looks for the default judge only if the metric needs one."""
    found = resolve_metric(metric, current_run().settings.prompts)
    needed = judge is not None or found.needs_judge
    return Scorer(resolve_judge(judge) if needed else None, found, threshold, repeats)


def make_metrics(given: MetricLike | Sequence[MetricLike]) -> list[Metric]:
    return named_apart([resolve_metric(each, current_run().settings.prompts) for each in one_or_more(given)])


@checked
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
    case = Case.of(output, input, context, expected, trajectory, metadata=metadata, expected_tools=expected_tools)
    return await make_scorer(may_only_label(metric), judge, threshold, repeats).recorded(case)


@checked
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
