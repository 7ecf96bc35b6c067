"""Scoring and comparing as plain functions, which use the default judge unless they are given one."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand.core.arguments import as_sequence, check_arguments
from evenhand.core.defaults import Turns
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
    metric: MetricLike,
    judge: JudgeLike | None = None,
    threshold: float | None = None,
    repeats: int = 1,
    turns: Turns | None = None,
) -> Scorer:
    """Return a scorer for a metric. The default judge is looked for only if the metric needs a judge."""
    resolved = resolve_metric(metric, current_run().settings.prompts)
    judge = resolved.own_judge or judge
    if judge is None and not resolved.needs_judge:
        return Scorer(None, resolved, threshold, repeats, turns)
    return Scorer(resolve_judge(judge), resolved, threshold, repeats, turns)


def make_metrics(given: MetricLike | Sequence[MetricLike]) -> list[Metric]:
    """Return one metric or several as a list of metrics, each with a name of its own."""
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
    images: Any = None,
    metadata: Mapping[str, Any] | None = None,
    judge: JudgeLike | None = None,
    threshold: float | None = None,
    repeats: int = 1,
    turns: Turns = "last",
) -> Result:
    """Score one output against a metric. If the judge fails, the result has an `error` and no score.

    Args:
        metric: A built-in metric's name, a `Rubric`, `Classifier` or `Checklist`, or a function.
        output: What is judged: text, a provider's reply, or other data.
        input: What the output answers, as text or a list of messages.
        context: What the output had to draw on, as text or a list of passages.
        expected: A reference answer.
        trajectory: The messages and tool calls that led to the output.
        expected_tools: The tool calls that should have been made, for `tool_correctness`.
        images: The images that go with the input: paths, data URLs, https URLs or bytes.
        metadata: Further columns, for a function metric or for a rubric that `shows` them.
        judge: A judge or its name. By default it is the judge in the settings. A metric that is code needs none.
        threshold: The pass mark, from 0 to 1. By default it is the metric's, the judge's or the setting.
        repeats: How many times to ask the judge. The score is then the mean.
        turns: With "all", each of the assistant's turns in a conversation is judged, and the worst decides.
    """
    # The judge is made first, so that its key is known when the case hides secrets.
    scorer = make_scorer(allow_label_without_score(metric), judge, threshold, repeats, turns)
    case = Case.of(
        output, input, context, expected, trajectory, metadata=metadata, expected_tools=expected_tools, images=images
    )
    return await scorer.score_and_record(case)


@check_arguments
async def apairwise(
    question: Any,
    output_a: Any,
    output_b: Any,
    judge: JudgeLike | None = None,
    *,
    criteria: str | None = None,
    images: Any = None,
) -> Winner:
    """Judge two outputs in both orders, and return "a" or "b" if one wins in both, or else "tie".

    Args:
        question: What both outputs answer, as text or a list of messages.
        output_a: One output.
        output_b: The other.
        judge: A judge, its name, or a function of (question, first, second) that returns "A", "B" or "tie". By default
            it is the judge in the settings.
        criteria: What makes one output better, in place of the usual criteria.
        images: The images that go with the question: paths, data URLs, https URLs or bytes.

    Raises:
        JudgeError: If the judge fails in either order.
    """
    comparison = await resolve_judge(judge).acompare(question, output_a, output_b, criteria=criteria, images=images)
    if comparison.winner is None:
        raise JudgeError(f"The pair is unscored. {comparison.error}")
    return comparison.winner


score = blocking(ascore)
pairwise = blocking(apairwise)
