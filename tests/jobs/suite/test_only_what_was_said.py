"""Expectations of text read what was said in this turn, and not a call or an earlier answer."""

import pytest

from evenhand import run_suite
from harness.agent import events

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
CALL = {"id": "a", "type": "function", "function": {"name": "refund", "arguments": '{\n"note": "5 days"}'}}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "done"}


def calling(text=None):
    return {"role": "assistant", "content": text, "tool_calls": [CALL]}


def completion(message, reason):
    return {"object": "chat.completion", "choices": [{"message": message, "finish_reason": reason}]}


@pytest.fixture
def passes(suite):
    def run(bot, *expects, asked=None):
        cases = [{"id": str(n), "expect": each} | (asked or {"input": "a"}) for n, each in enumerate(expects)]
        suite({"cases": cases}, bot=bot)
        return [row["passed"] for row in run_suite().results()]

    return run


@pytest.mark.parametrize("asked", [None, {"turns": ["a", "b"]}])
@pytest.mark.parametrize("text", [None, "Wait."])
@pytest.mark.parametrize("shape", [lambda m: [m, RESULT], lambda m: m, lambda m: completion(m, "tool_calls")])
def test_a_call_is_not_said(passes, shape, text, asked):
    unmet = [{"contains": "5 days"}, {"regex": "refund"}]
    met = [{"not_contains": "5 days"}, {"not_regex": "refund"}]
    if_said = [{"equals": "Wait."}, {"regex": ".*"}]
    verdicts = passes(lambda input: shape(calling(text)), *unmet, *met, *if_said, asked=asked)
    assert verdicts == [False, False, True, True, bool(text), bool(text)]


def test_a_call_may_be_the_whole_answer(passes):
    assert passes(lambda input: [calling(), RESULT], {"calls": ["refund"]}, {"never_calls": "wipe"}) == [True, True]


def test_words_that_look_like_a_call_are_still_forbidden(passes):
    assert passes(lambda input: "[calls tell(secret)]", {"not_contains": "secret"}) == [False]


def test_a_key_in_a_result_that_was_encoded_twice_is_no_value(passes):
    step = {"name": "refund", "arguments": {}, "result": '"{\\"refunded\\": false}"'}
    expects = ({"calls": [{"name": "refund", "result": text}]} for text in ("refunded", "false"))
    assert passes(lambda input: {"output": "ok", "trajectory": [step]}, *expects) == [False, True]


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "pause_turn"])
def test_an_answer_that_ended_early_fails(suite, reason):
    cases = [{"input": each, "expect": {"contains": "ok"}} for each in ("stop", reason)]
    suite({"cases": cases}, bot=lambda input: completion({"role": "assistant", "content": "ok"}, input))
    assert [row["passed"] for row in run_suite().results()] == [True, False]


def test_an_event_may_name_its_kind_as_object(suite, agent):
    agent.handler = lambda asked: events({"text": "ok"}, {"object": asked.body["input"], "message": "x", "code": 500})
    cases = [{"input": each, "expect": {"contains": "ok"}} for each in ("note", "error")]
    suite({"cases": cases, "targets": {"live": {"url": agent.url, "output": "text"}}})
    assert [row["passed"] for row in run_suite().results()] == [True, False]


@pytest.mark.parametrize("answers_again", [True, False])
def test_the_history_alone_is_no_answer(passes, answers_again):
    def bot(messages):
        answers = answers_again or len(messages) == 1
        return [*messages, {"role": "assistant", "content": "fine"}] if answers else messages[:-1]

    assert passes(bot, {"contains": "fine"}, asked={"turns": ["a", "b"]}) == [answers_again]
