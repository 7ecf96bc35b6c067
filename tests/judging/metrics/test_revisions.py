"""A check that this release scores in a new way is never held against a baseline from an earlier one."""

from dataclasses import replace

import pytest

from evenhand import score
from evenhand.data.case import Case
from evenhand.jobs.gate.baseline import Baseline, CheckScoring
from evenhand.judging.metrics.registry import BUILT_IN
from evenhand.judging.results.scores import Check, ScoredCase

ASK = {"role": "user", "content": "Fare?"}
FARE, TIDE = ({"function": {"name": name, "arguments": "{}"}} for name in ("fare", "tide"))
STEPS = [ASK, {"role": "assistant", "tool_calls": [FARE]}, {"role": "tool", "content": "$40"}]


def checked(metric, **fields):
    return ScoredCase(Case(), score(metric, **fields), Check("test_app.py::test_it", 1))


def saved_now(item):
    return Baseline.of([item], None).checks[0]


def saved_earlier(item, metric, fields):
    """The line that 0.2.0 wrote, whose version did not depend on how messages were read."""
    version = item.result.source_version or BUILT_IN[metric].version_for(Case.of(**fields))
    return replace(saved_now(item), metric_version=version, reader=1)


@pytest.mark.parametrize(
    ("metric", "fields", "is_comparable"),
    [
        ("hallucination", {"output": "$40", "context": ["$40"]}, True),
        ("answer_relevance", {"output": "$40", "input": STEPS}, True),
        ("answer_relevance", {"output": {"type": "fare", "usd": 40}, "input": "Fare?"}, True),
        ("exact_match", {"output": "$40", "expected": "$40"}, True),
        ("tool_correctness_ordered", {"trajectory": STEPS, "expected_tools": ["fare"]}, True),
        ("hallucination", {"output": "$40", "trajectory": STEPS}, False),
        ("hallucination", {"output": "$40", "context": []}, False),
        ("exact_match", {"output": "<think>Hm</think>$40", "expected": "$40"}, False),
        ("answer_relevance", {"output": "$40", "input": [{"type": "human", "content": "Fare?"}]}, False),
        (
            "tool_correctness",
            {"trajectory": [{"from": "function_call", "value": '{"name": "fare"}'}], "expected_tools": []},
            False,
        ),
        (
            "tool_correctness_ordered",
            {"trajectory": [{"role": "assistant", "tool_calls": [FARE, TIDE]}], "expected_tools": ["tide", "fare"]},
            False,
        ),
    ],
)
def test_only_what_is_scored_as_before_is_compared_with_an_old_baseline(metric, fields, is_comparable):
    item = checked(metric, **fields)
    assert (saved_earlier(item, metric, fields).why_not_comparable(CheckScoring.of(item)) is None) == is_comparable
    assert (item.result.metric_version == BUILT_IN[metric].version_for(Case.of(**fields))) == is_comparable
    assert saved_now(item).why_not_comparable(CheckScoring.of(item)) is None


def test_an_agent_that_stops_or_starts_calling_tools_does_not_escape_a_new_baseline():
    with_tools, without = (checked("hallucination", output="$40", trajectory=steps) for steps in (STEPS, [ASK]))
    assert saved_now(with_tools).why_not_comparable(CheckScoring.of(without)) is None
    assert saved_now(without).why_not_comparable(CheckScoring.of(with_tools)) is None


def test_all_turns_are_not_compared_with_the_last():
    last, every = (checked("hallucination", output="$40", turns=turns) for turns in ("last", "all"))
    assert saved_now(last).why_not_comparable(CheckScoring.of(every)) is not None
