"""A check that was scored on no case passes no gate, and a streamed result is read the same in any form."""

import json

import pytest

from evenhand import run_suite
from harness.agent import Stream

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
DOWN = "Error: database is down"


def refunding(down):
    def answer(input):
        return {
            "output": "ok",
            "trajectory": [{"name": "refund", "args": {}, "result": DOWN if input in down else "ok"}],
        }

    return answer


def refunds(count, expect=None, **more):
    expects = [expect or {"calls": ["refund"]}] * count + [{"contains": "ok"}] * (40 - count)
    return {
        "cases": [{"input": str(n), "expect": each} for n, each in enumerate(expects)],
        "gate": {"pass_rate": 0.9},
    } | more


@pytest.mark.parametrize("reference", ["none", "baseline", "target", "target that is down too"])
def test_an_expectation_that_was_scored_on_no_case_is_inconclusive(suite, cli, reference):
    down, others = refunding(["0", "1"]), {}
    if reference == "baseline":
        suite(refunds(2), bot=refunding([]))
        assert run_suite().passed
        cli("baseline", "save")
    elif reference != "none":
        others = {"old": refunding([]) if reference == "target" else down}
    suite(refunds(2), **others, bot=down)
    result = run_suite()
    assert not result.passed and not result.gate.shortfalls
    assert "Inconclusive" in result.conclusion and "The gate is met" not in result.conclusion
    if not others:
        assert "calls was scored on none of the 2 cases that have it" in result.conclusion


@pytest.mark.parametrize(("count", "trials"), [(1, 2), (2, 1)])
def test_one_unscored_case_can_meet_the_gate_and_the_headline_says_so(suite, count, trials):
    suite(refunds(count, trials=trials), bot=refunding(["0"]))
    result = run_suite()
    assert result.passed and "1 could not be judged. The gate is met." in result.conclusion


def test_a_prohibition_that_crashes_left_untested_is_held_to_the_pass_rate(suite):
    suite(refunds(2, {"not_contains": "secret"}), bot=lambda input: "ok" if int(input) > 1 else 1 / 0)
    assert run_suite().passed


@pytest.mark.parametrize("steps", ["starts_with(event, 'tool')", "event == 'tool_call'"])
@pytest.mark.parametrize(
    ("event", "data", "passes"),
    [
        ("tool_result", DOWN, None),
        ("tool_result", json.dumps(DOWN), None),
        ("tool_end", "Traceback (most recent call last): boom", None),
        ("tool_result", '[{"error": "down"}]', False),
        ("tool_result", "Refunded, with no error", True),
    ],
)
def test_a_streamed_result_that_is_no_object_is_read_as_any_other(suite, agent, steps, event, data, passes):
    sent = [("tool_call", '{"name": "refund", "arguments": {}}'), (event, data), ("token", "Done."), ("done", "x")]
    agent.handler = lambda call: Stream(
        [f"event: {name}\ndata: {text}\n\n" for name, text in sent], "text/event-stream"
    )
    paths = {"output": "event == 'token' && data", "trajectory": f"{steps} && @ || `[]`", "end": "done"}
    suite(
        {"cases": [{"input": "a", "expect": {"calls": ["refund"]}}], "targets": {"live": {"url": agent.url, **paths}}}
    )
    assert next(iter(run_suite().results()))["passed"] is passes
