"""The object behind the `check` fixture. `__tracebackhide__` makes a failure show at the line in the user's test."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import pytest

from evenhand.core.arguments import check_arguments
from evenhand.core.defaults import Turns
from evenhand.core.errors import InputError
from evenhand.core.figures import format_apart
from evenhand.core.text import printable
from evenhand.data.case import Case, Pair
from evenhand.data.values import to_builtin
from evenhand.judging.judges.base import JudgeLike
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.judges.shortcuts import make_scorer
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.registry import MetricLike
from evenhand.judging.results.pairs import Comparison, Winner
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import blocking, current_run

__tracebackhide__ = True


class NotJudged(pytest.fail.Exception):  # type: ignore[name-defined, misc]
    """The failure of a test whose judge gave no verdict, so that nothing is known about the output.

    It is not an `AssertionError`, nor even an `Exception`, so that no ordinary `except` hides it.
    """


class CheckOptions(TypedDict, total=False):
    """The keyword arguments that every check of one output takes. `Checker.ascore` describes them."""

    input: Any
    context: Any
    expected: Any
    trajectory: Any
    expected_tools: Any
    images: Any
    metadata: Mapping[str, Any] | None
    judge: JudgeLike | None
    threshold: float | None
    repeats: int
    turns: Turns
    name: str


async def _check_output(metric: MetricLike, output: Any, options: CheckOptions, *, asserted: bool) -> Result:
    """Score and record an output. Fail the test if it has no score or, when `asserted`, if it does not pass."""
    scorer = make_scorer(
        metric, options.get("judge"), options.get("threshold"), options.get("repeats", 1), options.get("turns", "last")
    )
    case = Case.of(
        output=output,
        input=options.get("input"),
        context=options.get("context"),
        expected=options.get("expected"),
        trajectory=options.get("trajectory"),
        metadata=options.get("metadata"),
        expected_tools=options.get("expected_tools"),
        images=options.get("images"),
    )
    result = await scorer.score_and_record(case, options.get("name"), asserted=asserted)
    if result.score is None:
        raise NotJudged(_failure_message(f"{result.metric} is unscored, which says nothing of the output.", result))
    if asserted and not result.passed and not current_run().dry_run:
        raise AssertionError(_failure_message(_why_it_failed(result, result.score), result))
    return result


def _why_it_failed(result: Result, score: float) -> str:
    if any(item.required and not item.covered for item in result.items):
        headline = f"{result.metric} scored {score:.2f}, but lacks a required item."
    else:
        shown = format_apart(score, result.threshold, ".2f")
        headline = f"{result.metric} scored {shown}, under the threshold of {result.threshold:g}."
    if not result.label:
        return headline
    if result.expected_label in (None, result.label):
        return f"{headline} The label is {result.label!r}."
    return f"{headline} The label is {result.label!r}, not {result.expected_label!r}."


def _failure_message(headline: str, verdict: Result | Comparison) -> str:
    lines = [
        headline,
        f"Cause: {verdict.error}" if verdict.error else f"Reason: {verdict.reason}",
        f"Judge: {verdict.judge}",
    ]
    return printable("\n".join(lines + _describe_votes(verdict, "  ")))


def _describe_votes(verdict: Result | Comparison, indent: str) -> list[str]:
    """Return a line for each round of a pair and for each member of a panel, indented by depth."""
    lines = []
    if isinstance(verdict, Comparison):
        for first, each in zip("ab", verdict.rounds, strict=False):
            outcome = each.error or f"slot {each.slot}. {each.reason}"
            lines.append(f"{indent}With {first} first: {outcome}")
    for vote in verdict.votes:
        lines.append(f"{indent}{vote.judge}: {_describe_vote(vote)}")
        lines += _describe_votes(vote, indent + "  ")
    return lines


def _describe_vote(vote: Result | Comparison) -> str:
    if vote.error:
        return f"unscored. {vote.error}"
    if isinstance(vote, Comparison):
        return f"{vote}. {vote.reason}"
    answer = vote.label or f"{vote.score or 0:.2f}"
    return f"{answer} ({'pass' if vote.passed else 'fail'}). {vote.reason}"


class _MetricCheck:
    """The check for one built-in metric, such as `check.faithfulness`. It fails the test unless the output passes.

    It takes the output, and the same options as `check.score`.
    """

    def __init__(self, metric: str) -> None:
        self._metric = metric

    def __call__(self, output: Any = None, **options: Unpack[CheckOptions]) -> Result:
        return blocking(self.awaitable)(output, **options)

    @check_arguments
    async def awaitable(self, output: Any = None, **options: Unpack[CheckOptions]) -> Result:
        return await _check_output(self._metric, output, options, asserted=True)


class Checker:
    """The `check` fixture: assertions that a judge decides, which are recorded for reports and the gate.

    It has a method for each built-in metric, such as `check.faithfulness(output, context=...)`. Every method has an
    async twin with an `a` prefix. A check that cannot be judged always fails its test.
    """

    @check_arguments
    async def ascore(self, metric: MetricLike, output: Any = None, **options: Unpack[CheckOptions]) -> Result:
        """Fail the test unless the output passes a metric, and return the result.

        Args:
            metric: A built-in metric's name, a `Rubric`, `Classifier` or `Checklist`, or a function.
            output: What is judged: text, a provider's reply, or other data.
            **options: Any of these.
                input: What the output answers, as text or a list of messages.
                context: What the output had to draw on, as text or a list of passages.
                expected: A reference answer.
                trajectory: The messages and tool calls that led to the output.
                expected_tools: The tool calls that should have been made, for `tool_correctness`.
                images: The images that go with the input: paths, data URLs, https URLs or bytes.
                metadata: Further columns, for a metric to read or for a report to slice by.
                judge: A judge or its name. By default it is the judge in the settings.
                threshold: The pass mark, from 0 to 1.
                repeats: How many times to ask the judge. The score is then the mean.
                turns: With "all", each of the assistant's turns is judged, and the worst decides.
                name: What pairs the check with the baseline, in place of its position in the test.
        """
        return await _check_output(metric, output, options, asserted=True)

    @check_arguments
    async def ameasure(self, metric: MetricLike, output: Any = None, **options: Unpack[CheckOptions]) -> Result:
        """Record a score for the regression gate. A low score does not fail the test, but a missing one does.

        Args:
            metric: A built-in metric's name, a `Rubric`, `Classifier` or `Checklist`, or a function.
            output: What is judged.
            **options: The same as those of `score`.
        """
        return await _check_output(metric, output, options, asserted=False)

    @check_arguments
    async def aclassify(
        self,
        question: str,
        output: Any = None,
        *,
        choices: Mapping[str, float] | Sequence[str],
        **options: Unpack[CheckOptions],
    ) -> Result:
        """Have the judge choose a label, and fail the test unless that label passes.

        Args:
            question: What to ask about the output or, if there is none, about the input.
            output: What is judged.
            choices: The labels. With a list, only the `expected` label passes. With a dictionary of scores, a label
                passes if its score reaches the threshold.
            **options: The same as those of `score`.
        """
        return await _check_output(Classifier(question, choices), output, options, asserted=True)

    @check_arguments
    async def acompare(
        self,
        question: Any,
        output_a: Any,
        output_b: Any,
        *,
        winner: str | Sequence[str] = "a",
        judge: JudgeLike | None = None,
        criteria: str | None = None,
        images: Any = None,
        metadata: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> Comparison:
        """Judge two outputs in both orders, and fail the test unless the verdict is `winner`.

        Args:
            question: What both outputs answer.
            output_a: One output.
            output_b: The other.
            winner: The verdict that passes, "a", "b" or "tie", or several, as in `("a", "tie")` for "no worse than b".
            judge: A judge, its name or a function. By default it is the judge in the settings.
            criteria: What makes one output better, in place of the usual criteria.
            images: The images that go with the question.
            metadata: Further columns, for a report to slice by.
            name: What pairs the check with the baseline, in place of its position in the test.
        """
        wanted = [winner] if isinstance(winner, str) else list(winner)
        if not wanted or not set(wanted) <= set(Winner):
            raise InputError(f'winner must be "a", "b", "tie" or a list of them, not {winner!r}.')
        chosen_judge = resolve_judge(judge)
        pair = Pair.of(question, output_a, output_b, criteria, images)
        pair = replace(pair, a=replace(pair.a, metadata=to_builtin(dict(metadata or {}))))
        comparison = await chosen_judge.compare_and_record(pair, wanted, name)
        if comparison.winner is None:
            raise NotJudged(_failure_message("The pair is unscored, which says nothing of the outputs.", comparison))
        if comparison.winner not in wanted and not current_run().dry_run:
            raise AssertionError(
                _failure_message(f"The verdict is {comparison}, not {' or '.join(wanted)}.", comparison)
            )
        return replace(comparison, passed=True)

    score = blocking(ascore)
    measure = blocking(ameasure)
    classify = blocking(aclassify)
    compare = blocking(acompare)

    hallucination = _MetricCheck("hallucination")
    faithfulness = _MetricCheck("faithfulness")
    context_precision = _MetricCheck("context_precision")
    context_recall = _MetricCheck("context_recall")
    answer_relevance = _MetricCheck("answer_relevance")
    answer_correctness = _MetricCheck("answer_correctness")
    summarization = _MetricCheck("summarization")
    trajectory_goal_completion = _MetricCheck("trajectory_goal_completion")
    exact_match = _MetricCheck("exact_match")
    tool_correctness = _MetricCheck("tool_correctness")
    tool_correctness_ordered = _MetricCheck("tool_correctness_ordered")
    tool_recall = _MetricCheck("tool_recall")

    ahallucination = hallucination.awaitable
    afaithfulness = faithfulness.awaitable
    acontext_precision = context_precision.awaitable
    acontext_recall = context_recall.awaitable
    aanswer_relevance = answer_relevance.awaitable
    aanswer_correctness = answer_correctness.awaitable
    asummarization = summarization.awaitable
    atrajectory_goal_completion = trajectory_goal_completion.awaitable
    aexact_match = exact_match.awaitable
    atool_correctness = tool_correctness.awaitable
    atool_correctness_ordered = tool_correctness_ordered.awaitable
    atool_recall = tool_recall.awaitable
