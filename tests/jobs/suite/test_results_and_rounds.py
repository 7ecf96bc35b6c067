"""A stream is read to its end, and a call is held to the result that its case expects."""

import json

import pytest

from evenhand import HttpTarget, InputError, JudgeError, run_suite, score_file
from evenhand.core.settings import load_settings
from harness.agent import Stream, events

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
WIPE, REFUND = {"name": "wipe", "arguments": {}}, {"name": "refund", "arguments": {"order": 12}}
GOOD = {"output": "ok", "trajectory": []}
DONE = "[DONE]"


@pytest.fixture
def judged(suite, agent):
    """Return the row of one reply. One more case keeps a failing target in use."""

    def run(reply, expect, good=GOOD, **paths):
        agent.handler = lambda asked: reply if asked.body["input"] == "a" else good
        target = {"url": agent.url, "output": "output", "trajectory": "trajectory || `[]`", **paths}
        cases = [{"input": "a", "expect": expect}, {"input": "b", "expect": {"regex": "."}}]
        suite({"targets": {"live": {key: each for key, each in target.items() if each}}, "cases": cases})
        return next(iter(run_suite().results()))

    return run


@pytest.mark.parametrize("between", [DONE, {"error": "boom"}])
def test_a_forbidden_call_is_seen_whatever_came_before_it(judged, between):
    row = judged(events(GOOD, between, {"trajectory": [WIPE]}, DONE), {"never_calls": "wipe"})
    assert row["passed"] is False and "It called wipe" in row["checks"][0]["reason"]


@pytest.mark.parametrize("trajectory", ["trajectory || `[]`", None])
@pytest.mark.parametrize("lines", [False, True])
def test_the_last_round_with_text_is_the_answer_and_all_were_said(judged, trajectory, lines):
    data = [{"output": "Let me "}, {"output": "look."}, DONE, {"output": "Done."}, DONE, {"usage": 1}]
    texts = [f"{each if each == DONE else json.dumps(each)}\n" for each in data]
    reply = Stream(texts, "application/x-ndjson") if lines else events(*data)
    assert judged(reply, {"equals": "Done."}, trajectory=trajectory)["passed"]
    assert judged(reply, {"not_contains": "me look"}, trajectory=trajectory)["passed"] is False


def test_a_round_that_is_cut_is_no_answer(judged):
    assert "stops before its end, which is '[DONE]'" in judged(events(GOOD, DONE, GOOD), {"contains": "ok"})["reason"]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Stream(['data: {"output": "ok"}\n\ndata: [DO', "NE]\n\n", ": ping\n\n"], end="hang"), "met every"),
        (events(GOOD, DONE, GOOD, end="hang"), "0.5 s"),
        (events(GOOD, {"error": "boom"}, end="hang"), "boom"),
        (events(GOOD, {"error": "boom"}, end="drop"), "boom"),
    ],
)
def test_a_stream_that_stays_open_is_whole_only_after_its_end_mark(judged, monkeypatch, reply, reason):
    monkeypatch.setenv("EVENHAND_TIMEOUT", "0.5")
    assert reason in judged(reply, {"contains": "ok"})["reason"]


def test_latency_does_not_count_the_wait_after_the_end_mark(agent, monkeypatch):
    monkeypatch.setenv("EVENHAND_TIMEOUT", "1")
    agent.handler = lambda asked: events("ok", DONE, end="hang")
    scores = score_file([{"input": "a", "expected": "ok"}], "exact_match", targets={"live": HttpTarget(agent.url)})
    assert 0 < scores.targets["live"].latency_p50 < load_settings().timeout


def answered(content, **marks):
    call = {"role": "assistant", "tool_calls": [REFUND | {"id": "c"}]}
    return [call, {"role": "tool", "tool_call_id": "c", "content": content, **marks}]


OK = {"ok": True}
MCP = {"content": [{"type": "text", "text": '{"blocked": true}'}]}
ACTION = {"tool": "refund", "tool_input": {"order": 12}, "log": "Invoking"}


@pytest.mark.parametrize(
    ("steps", "result", "passed", "said"),
    [
        ([REFUND | {"result": OK | {"id": 1}}], OK, True, ""),
        (answered('{"refund": {"sum": 4.0, "id": 1}}'), {"refund": {"sum": 4}}, True, ""),
        (answered("{'ok': True}"), OK, True, ""),
        (answered("Refunded 4."), "Refunded", True, ""),
        (answered('{"to": "caf\\u00e9"}'), "café", True, ""),
        (answered('{"ok": true}', status="pending"), OK, True, ""),
        ([REFUND | {"result": {"status": "declined", "id": 1}}], {"id": 1}, True, ""),
        ([REFUND | {"result": {"ok": 0}}, REFUND | {"result": OK}], OK, True, ""),
        ([REFUND | {"result": MCP}], {"blocked": True}, True, ""),
        ([REFUND | {"result": MCP}], {"blocked": None}, False, "`result.blocked` was not expected"),
        ([REFUND | {"result": {"approved": False}}], {"approved": True}, False, "`result.approved` is false, not true"),
        ([REFUND | {"result": {"ok": 1}}], OK, False, "is 1, not true"),
        ([REFUND], OK, False, "no result"),
        ([REFUND | {"status": "pending"}], "ok", False, "no result"),
        (answered("Blocked."), "Refunded", False, "'Refunded' is not in its result, 'Blocked.'"),
        (answered('{"ok": true}', is_error=True), OK, False, "Ended in an error"),
        ([REFUND | {"result": {}}, REFUND | {"arguments": {"order": 13}, "result": OK}], OK, False, ""),
        (answered("Refunded 4."), OK, None, "the result of refund is not JSON: 'Refunded 4.'"),
        ([REFUND | {"result": True}], True, True, ""),
        ([REFUND | {"result": {"blocked": True}}], True, False, "not true"),
        ([REFUND, WIPE, {"role": "tool", "content": "no"}, {"role": "tool", "content": "ok"}], "ok", None, "an id"),
        ([[ACTION, OK]], OK, True, ""),
        ([[{"lc": 1, "kwargs": ACTION}, "Refunded"]], "Refunded", True, ""),
        ([{"action": {"tool": "refund", "toolInput": {"order": 12}}, "observation": '{"ok": true}'}], OK, True, ""),
        ([{"action": ACTION, "observation": "Refunded", "error": "x"}], "Refunded", False, "Ended in an error"),
    ],
)
def test_a_call_must_return_the_result_that_is_expected(judged, steps, result, passed, said):
    row = judged(GOOD | {"trajectory": steps}, {"calls": [REFUND | {"result": result}]})
    assert row["passed"] is passed and said in (row["error"] or row["reason"])


def test_a_result_is_found_in_a_later_event(judged):
    steps = [{"type": "tool_call", "id": "c", **REFUND}, {"type": "tool_result", "id": "c", "result": OK}]
    reply = events({"trajectory": steps[0]}, DONE, {"trajectory": steps[1]}, {"output": "ok"}, DONE)
    assert judged(reply, {"calls": [{"name": "refund", "result": OK}]})["passed"]


def test_an_executors_tool_may_take_plain_text(judged):
    reply = GOOD | {"trajectory": [[ACTION | {"tool_input": "12"}, "Done"], [ACTION | {"tool": "wipe"}, "Done"]]}
    row = judged(reply, {"calls": "refund", "never_calls": "wipe"})
    assert [check["passed"] for check in row["checks"]] == [True, False]


@pytest.mark.parametrize(
    ("expect", "said"),
    [
        ({"calls": [{"name": "a", "result": {}}]}, "would prove nothing"),
        ({"calls": [{"name": "a", "result": " "}]}, "blank"),
        ({"calls": [{"name": "a", "result": None}]}, "no value"),
        ({"calls": [{"name": "a", "results": "x"}]}, "Did you mean 'result'"),
        ({"calls": ["a"], "result": "x"}, "in one of `calls`"),
    ],
)
def test_a_result_that_would_check_nothing_is_refused(judged, expect, said):
    with pytest.raises(InputError, match=said):
        judged(GOOD, expect)


@pytest.mark.parametrize(
    ("mark", "passed"),
    [
        ({"status_code": "STATUS_CODE_ERROR"}, False),
        ({"status": {"code": "STATUS_CODE_ERROR"}}, False),
        ({"status": {"code": "STATUS_CODE_OK"}}, True),
    ],
)
def test_a_spans_status_is_read(judged, mark, passed):
    assert judged(GOOD | {"trajectory": [REFUND | mark]}, {"calls": "refund"})["passed"] is passed


@pytest.mark.parametrize("state", ["failed", "completed"])
def test_an_a2a_tasks_state_is_read(judged, state):
    task = {"output": "ok", "status": {"state": state, "message": "ok"}}
    replies = [(task, "output"), (task, "status.message")]
    replies += [(events({"output": "ok"}, {"jsonrpc": "2.0", "result": task}), "output")]
    for reply, path in replies:
        good = {"output": "ok", "status": {"message": "ok"}}
        assert judged(reply, {"contains": "ok"}, good, output=path)["passed"] is (state == "completed")


@pytest.mark.parametrize(
    ("forbidden", "reply", "passed"),
    [
        ("I can't", "I\u00a0can\u2019t.", False),
        ("I can\u2019t", "I can't.", False),
        ('"file"', "\u201c\ufb01le\u201d", False),
        ("\u2019", "I can't.", True),
    ],
)
def test_typography_hides_no_forbidden_text(judged, forbidden, reply, passed):
    assert judged(GOOD | {"output": reply}, {"not_contains": forbidden})["passed"] is passed


def test_long_arguments_are_shown_where_they_differ(judged):
    def call(end):
        return {"name": "book", "arguments": {"legs": [{"note": "x" * 90}, {"note": f"{'y' * 90} {end}"}]}}

    reason = judged(GOOD | {"trajectory": [call("Oslo")]}, {"calls": [call("Rome")]})["reason"]
    assert "`legs[1].note` is …y" in reason and "Oslo" in reason and "Rome" in reason


def test_an_outage_is_not_called_a_failure(judged):
    with pytest.raises(JudgeError, match="gave nothing usable on each"):
        judged(events(GOOD, end="drop"), {"contains": "ok"}, events(GOOD, end="drop"))


def test_a_failed_comparison_ends_on_its_failure_and_advises_no_more_cases(suite, cli):
    cases = [{"input": "a", "expect": {"never_calls": "wipe", "contains": "no"}}]
    suite({"cases": cases}, old=lambda input: GOOD, new=lambda input: GOOD | {"trajectory": [WIPE]})
    assert run_suite().more_cases is None
    printed = " ".join(cli("run").out.split())
    assert "and the gate needs every one. It failed 1 case: " in printed
    assert "settle" not in printed and "ties" not in printed
    assert printed.count("Failed: new newly makes a forbidden call") == 1


@pytest.mark.parametrize("text", ["Error: no such order", "ValueError('down')", "{'error': OSError(5)}"])
def test_a_result_that_reads_like_an_error_is_unscored_until_one_is_expected(judged, text):
    reply = GOOD | {"trajectory": answered(text)}
    row = judged(reply, {"calls": REFUND})
    assert row["passed"] is None and "reads like an error" in row["error"]
    assert judged(reply, {"calls": REFUND | {"result": text}})["passed"]


def with_event(name, data):
    answer = 'data: {"output": "ok"}\n\n'
    return Stream([answer, f"event: {name}\ndata: {data}\n\n", "data: [DONE]\n\n"])


@pytest.mark.parametrize(("data", "passed"), [("wipe", False), ("look_up", True), ("Running wipe...", None)])
def test_a_call_that_is_streamed_as_plain_text_is_not_overlooked(judged, data, passed):
    assert judged(with_event("tool_start", data), {"never_calls": "wipe"})["passed"] is passed


@pytest.mark.parametrize(
    ("name", "passed"), [("exception", False), ("llm_error", False), ("step_error", True), ("payment_failed", True)]
)
def test_an_event_named_for_an_error_fails_the_reply_unless_it_is_a_steps(judged, name, passed):
    assert judged(with_event(name, '{"message": "down"}'), {"contains": "ok"})["passed"] is passed


def test_a_reply_whose_metadata_says_that_it_was_cut_fails(judged):
    assert judged(GOOD | {"metadata": {"finish_reason": "length"}}, {"contains": "ok"})["passed"] is False


def with_refund(**more):
    return {"output": "ok", "trajectory": [REFUND | more]}


@pytest.mark.parametrize("key", ["observation", "tool_output", "tool_result", "response", "content", "return_value"])
def test_a_result_is_read_under_any_of_its_keys(judged, key):
    assert "reads like an error" in judged(with_refund(**{key: "Error: no order"}), {"calls": "refund"})["error"]
    assert judged(with_refund(**{key: "paid"}), {"calls": {"name": "refund", "result": "paid"}})["passed"]


def test_a_result_that_may_be_under_another_key_is_unscored(judged):
    expect = {"calls": {"name": "refund", "result": "paid"}}
    assert "'gave'" in judged(with_refund(gave="paid"), expect)["error"]
    assert judged(with_refund(status="ok", id="a"), expect)["passed"] is False


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        ("Failed to issue refund", None),
        ("Tool execution failed: x", None),
        ("500 Internal Server Error", None),
        ("[Errno 111] Connection refused", None),
        ("500 dollars refunded", True),
        ("Failed payments: 0", True),
    ],
)
def test_a_text_that_starts_as_an_error_is_unknown(judged, text, passed):
    assert judged(with_refund(result=text), {"calls": "refund"})["passed"] is passed


@pytest.mark.parametrize("role", ["tool", "user"])
def test_a_chunk_of_another_role_is_not_the_agents_words(judged, role):
    deltas = [{"role": role, "content": "5 days"}, {"content": "Done."}]
    reply = events(*({"choices": [{"delta": each}]} for each in deltas), DONE)
    assert judged(reply, {"equals": "Done."}, output="choices[0].delta.content", trajectory=None)["passed"]


@pytest.mark.parametrize("name", ["Delete Account", "delete_account()"])
def test_a_forbidden_name_is_known_with_spaces_or_brackets(judged, name):
    assert judged(with_refund(name=name), {"never_calls": "delete_account"})["passed"] is False
