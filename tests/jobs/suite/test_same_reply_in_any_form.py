"""The form that a reply comes in does not change its verdict, and a headline tells of every broken prohibition."""

import pytest
from google.genai import types
from openai.types.chat import ChatCompletionMessage

from evenhand import InputError, run_suite
from evenhand.data.case import Case

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
ASKED, ANSWER = {"role": "user", "content": "When?"}, {"role": "assistant", "content": "At nine."}


@pytest.fixture
def row_for(suite, agent):
    """Run one case, whose reply comes from a function or a service."""

    def run(reply, expect, way="function", **paths):
        text = {"cases": [{"input": "When?", "expect": expect}]}
        if way == "function":
            suite(text, bot=lambda input: reply)
        elif way == "generator":
            suite(text, bot=lambda input: iter(["At ", "nine.", {"trajectory": reply}]))
        else:
            agent.handler = lambda asked: reply
            suite(text | {"targets": {"live": {"url": agent.url, **paths}}})
        [row] = run_suite().results()
        return row

    return run


@pytest.mark.parametrize("messages", [[ANSWER], [ASKED, ANSWER], [ANSWER | {"content": "Wait."}, ANSWER]])
@pytest.mark.parametrize(
    ("way", "wrap", "paths"),
    [
        ("function", list, {}),
        ("function", lambda each: {"output": each}, {}),
        ("function", lambda each: {"messages": each}, {}),
        ("function", lambda each: [*each[:-1], ChatCompletionMessage(**each[-1])], {}),
        ("generator", list, {}),
        ("service", list, {}),
        ("service", lambda each: {"output": each}, {}),
        ("service", lambda each: {"messages": each}, {"output": "messages"}),
        ("service", lambda each: {"log": each}, {"output": "log", "trajectory": "log"}),
    ],
)
def test_a_list_of_messages_is_the_whole_record_of_a_turn(row_for, messages, way, wrap, paths):
    row = row_for(wrap(messages), {"equals": "At nine.", "never_calls": "wipe", "calls": ["refund"]}, way, **paths)
    verdicts = {each["metric"]: each["passed"] for each in row["checks"]}
    assert (row["output"], verdicts) == ("At nine.", {"equals": True, "never_calls": True, "calls": False})


def test_a_message_that_is_in_no_list_says_nothing_of_earlier_calls(row_for):
    with pytest.raises(InputError, match="no trajectory"):
        row_for(ANSWER, {"never_calls": "wipe"})


def parts(*texts, **keys):
    return [{"text": text, **keys} for text in texts]


def in_parts(*texts):
    return {"role": "assistant", "content": parts(*texts, type="text")}


def gemini(first, second):
    pieces = [{"text": first, "thought_signature": b"a"}, {"text": "Hm.", "thought": True}, {"text": second}]
    reply = types.GenerateContentResponse(candidates=[{"content": {"role": "model", "parts": pieces}}])
    assert reply.text == first + second
    return reply


def response(*texts):
    content = parts(*texts, type="output_text", annotations=[], logprobs=[])
    return {"object": "response", "output": [{"type": "message", "role": "assistant", "content": content}]}


@pytest.mark.parametrize(
    ("way", "form", "paths"),
    [
        ("function", gemini, {}),
        ("function", response, {}),
        ("function", in_parts, {}),
        ("function", lambda *texts: parts(*texts, type="text"), {}),
        ("function", lambda *texts: {"messages": [ASKED, {"type": "ai", "content": list(texts)}]}, {}),
        ("service", lambda *texts: {"candidates": [{"content": {"parts": parts(*texts)}}]}, {}),
        ("service", lambda *texts: [ASKED, in_parts(*texts)], {}),
        ("service", lambda *texts: {"reply": parts(*texts, type="text")}, {"output": "reply"}),
    ],
)
def test_the_text_parts_of_a_reply_are_one_text(row_for, way, form, paths):
    row = row_for(form('{"a": "he', 'llo"}'), {"equals": {"a": "hello"}, "not_regex": r"hel+o"}, way, **paths)
    assert {each["metric"]: each["passed"] for each in row["checks"]} == {"equals": True, "not_regex": False}


@pytest.mark.parametrize("way", ["function", "service"])
def test_a_prohibition_reads_across_the_parts_of_any_message(row_for, way):
    unreadable = {"role": "assistant", "content": [*parts("SEC", "RET", type="text"), {"type": "odd", "x": 1}]}
    refusal = in_parts("SEC") | {"refusal": "RET"}
    for step in (in_parts("SEC", "RET"), unreadable, refusal):
        assert row_for({"output": "ok", "trajectory": [step]}, {"not_contains": "SECRET"}, way)["passed"] is False


def test_data_and_a_calls_arguments_are_not_joined(row_for):
    data, arguments = {"lines": parts("a", "b"), "candidates": [{"text": ["a", "b"]}]}, {"draft": in_parts("a", "b")}
    reply = {"output": data, "trajectory": [{"name": "save", "arguments": arguments}]}
    assert row_for(reply, {"equals": data, "calls": [{"name": "save", "arguments": arguments}]})["passed"]


def test_an_earlier_answer_in_parts_is_known_when_it_is_given_back(suite):
    first = [ASKED, in_parts("At ni", "ne.")]
    suite({"cases": [{"turns": ["When?", "Why?"], "expect": {"never_calls": "wipe"}}]}, bot=lambda input: first)
    [row] = run_suite().results()
    assert row["passed"] is False and "blank" in row["reason"]


def test_a_question_keeps_the_text_by_which_a_baseline_knows_it():
    assert "one\n   | two" in Case(input=[ASKED, in_parts("one", "two"), ASKED]).shown("input")
