"""A suite. The baseline is of a run of it as it is, and the recorded run had SHOP_WORSE set."""

import os

import pytest
from shop_metrics import METRICS

from evenhand import CascadeJudge, Checklist, Classifier, ConsensusJudge, Rubric

WORSE = bool(os.environ.get("SHOP_WORSE"))
ANSWER = "We open at nine."
CASE = {"input": "When?", "context": ["Open at nine."], "expected": "At nine."}
JUDGED = "hallucination faithfulness context_precision context_recall answer_relevance answer_correctness"
JUDGED += " summarization trajectory_goal_completion"


def test_functions(check):
    for name, metric in METRICS.items():
        check.score(metric, ANSWER, name=name, metadata={"topic": "hours"})


def test_built_in(check):
    for metric in JUDGED.split():
        check.measure(metric, ANSWER, **CASE)
    for metric in ("tool_correctness", "tool_correctness_ordered"):
        check.score(metric, trajectory=[{"name": "hours", "arguments": {}}], expected_tools=["hours"])
    check.measure("checklist", ANSWER, metadata={"criteria": ["Gives a time"]})


def test_own(check):
    check.measure(Rubric("How polite?", levels={1: "Rude", 3: "Warm"}, examples=[{"output": "No.", "score": 1}]), ANSWER)
    check.measure(Classifier("Is it kind?", choices={"yes": 1, "no": 0}), ANSWER)
    check.measure(Checklist.load("checklist.yaml"), ANSWER)
    check.compare("When?", ANSWER, "Nine.", winner=("a", "tie"))


def test_judges(check):
    correct = Rubric("Is it correct?")
    check.measure(correct, ANSWER, judge=ConsensusJudge(["gpt-4o", "claude-haiku-4-5"], "average"))
    check.measure(correct, ANSWER, judge=CascadeJudge("gemini-2.5-flash", "gpt-4o"))
    check.measure(correct, ANSWER, judge="judge-scores.json")


@pytest.mark.parametrize("day", ["Monday", "Sunday"])
def test_day(check, day):
    check.exact_match("Shut" if WORSE and day == "Sunday" else day, expected=day, metadata={"topic": "days"})


def test_left_out(check):
    check.exact_match("Nine", expected="Nine")


def test_known_to_fail(check):
    check.exact_match("Ten", expected="Nine")


def test_known_to_break():
    raise KeyError("stock")
