"""The `check` fixture. `__tracebackhide__` makes a failure show at the user's line."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import pytest

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.text import printable
from evenhand.data.case import FIELDS, Case, Pair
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
    """Not an `AssertionError`, nor even an `Exception`: nothing is known about the output, and no `except` hides it."""


class Details(TypedDict, total=False):
    input: Any
    context: Any
    expected: Any
    trajectory: Any
    expected_tools: Any
    metadata: Mapping[str, Any] | None
    judge: JudgeLike | None
    threshold: float | None
    repeats: int
    name: str
    """Pairs the check with the baseline, in place of its position in the test."""


async def _judged(metric: MetricLike, output: Any, details: Details, *, asserted: bool) -> Result:
    scorer = make_scorer(metric, details.get("judge"), details.get("threshold"), details.get("repeats", 1))
    fields = map(details.get, FIELDS[1:])
    case = Case.of(output, *fields, metadata=details.get("metadata"), expected_tools=details.get("expected_tools"))
    result = await scorer.recorded(case, details.get("name"), asserted)
    if result.score is None:
        raise NotJudged(_explained(f"{result.metric} was not judged, which says nothing of the output.", result))
    if asserted and not result.passed and not current_run().dry_run:
        digits = 2 if round(result.score, 2) < round(result.threshold, 2) else 6
        headline = f"{result.metric} scored {result.score:.{digits}f}, under the threshold of {result.threshold:g}."
        if any(each.required and not each.covered for each in result.items):
            headline = f"{result.metric} scored {result.score:.2f}, but lacks a required item."
        if result.label:
            wanted = f", not {result.expected_label!r}" if result.expected_label not in (None, result.label) else ""
            headline += f" The label is {result.label!r}{wanted}."
        raise AssertionError(_explained(headline, result))
    return result


def _explained(headline: str, verdict: Result | Comparison) -> str:
    lines = [
        headline,
        f"Cause: {verdict.error}" if verdict.error else f"Reason: {verdict.reason}",
        f"Judge: {verdict.judge}",
    ]
    return printable("\n".join(lines + _votes(verdict, "  ")))


def _votes(verdict: Result | Comparison, indent: str) -> list[str]:
    lines = []
    if isinstance(verdict, Comparison):
        for first, each in zip("ab", verdict.rounds, strict=False):
            lines.append(f"{indent}With {first} first: {each.error or f'slot {each.slot}. {each.reason}'}")
    for vote in verdict.votes:
        said = str(vote)
        if isinstance(vote, Result):
            said = f"{vote.label or format(vote.score or 0, '.2f')} ({'pass' if vote else 'fail'})"
        lines.append(
            f"{indent}{vote.judge}: " + (f"no verdict. {vote.error}" if vote.error else f"{said}. {vote.reason}")
        )
        lines += _votes(vote, indent + "  ")
    return lines


class _Named:
    """The check for one built-in metric."""

    def __init__(self, metric: str) -> None:
        self._metric = metric

    def __call__(self, output: Any = None, **details: Unpack[Details]) -> Result:
        return blocking(self.awaitable)(output, **details)

    @check_arguments
    async def awaitable(self, output: Any = None, **details: Unpack[Details]) -> Result:
        return await _judged(self._metric, output, details, asserted=True)


class Checker:
    """Each method fails the test unless the judge passes the output, and has an async twin with an `a` prefix."""

    @check_arguments
    async def ascore(self, metric: MetricLike, output: Any = None, **details: Unpack[Details]) -> Result:
        return await _judged(metric, output, details, asserted=True)

    @check_arguments
    async def ameasure(self, metric: MetricLike, output: Any = None, **details: Unpack[Details]) -> Result:
        """Record a score for the regression gate. A low one does not fail the test, but a missing one does."""
        return await _judged(metric, output, details, asserted=False)

    @check_arguments
    async def aclassify(
        self,
        question: str,
        output: Any = None,
        *,
        choices: Mapping[str, float] | Sequence[str],
        **details: Unpack[Details],
    ) -> Result:
        """Pass if the label is the `expected` one or, where `choices` have scores, if its score is high enough."""
        return await _judged(Classifier(question, choices), output, details, asserted=True)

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
        metadata: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> Comparison:
        """Pass if the verdict is `winner`, or one of several, as in ("a", "tie") for "no worse than b"."""
        wanted = [winner] if isinstance(winner, str) else list(winner)
        if not wanted or not set(wanted) <= set(Winner):
            raise InputError(f'winner must be "a", "b", "tie" or a list of them, not {winner!r}.')
        found = resolve_judge(judge)
        pair = Pair.of(question, output_a, output_b, criteria)
        pair = replace(pair, a=replace(pair.a, metadata=to_builtin(dict(metadata or {}))))
        comparison = await found.recorded_comparison(pair, wanted, name)
        if comparison.winner is None:
            raise NotJudged(_explained("The pair was not judged, which says nothing of the outputs.", comparison))
        if comparison.winner not in wanted and not current_run().dry_run:
            raise AssertionError(_explained(f"The verdict is {comparison}, not {' or '.join(wanted)}.", comparison))
        return replace(comparison, passed=True)

    score = blocking(ascore)
    measure = blocking(ameasure)
    classify = blocking(aclassify)
    compare = blocking(acompare)

    hallucination = _Named("hallucination")
    faithfulness = _Named("faithfulness")
    context_precision = _Named("context_precision")
    context_recall = _Named("context_recall")
    answer_relevance = _Named("answer_relevance")
    answer_correctness = _Named("answer_correctness")
    summarization = _Named("summarization")
    trajectory_goal_completion = _Named("trajectory_goal_completion")
    exact_match = _Named("exact_match")
    tool_correctness = _Named("tool_correctness")
    tool_correctness_ordered = _Named("tool_correctness_ordered")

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
