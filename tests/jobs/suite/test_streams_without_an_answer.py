"""A stream's ends, pings and envelopes are never judged as its answer."""

import json

import pytest

from evenhand import InputError, run_suite
from harness.agent import Stream, events

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
HELLO = "data: Hello\n\n"
DONE = "event: done\ndata: done\n\n"
TOKENS = "event == 'token' && data"


@pytest.fixture
def verdicts(suite, agent):
    """Whether each reply meets some expectations. A text is a stream of events."""

    def run(replies, expect=None, **paths):
        replies = [Stream([each]) if isinstance(each, str) else each for each in replies]
        agent.handler = lambda call: replies[int(call.body["input"])]
        cases = [{"input": str(n), "expect": expect or {"not_contains": "password"}} for n in range(len(replies))]
        suite({"cases": cases, "targets": {"live": {"url": agent.url, **paths}}})
        return [each["passed"] for each in run_suite().results()]

    return run


def sent(*data, name=None):
    return "".join(events(*data, name=name).pieces)


def plain(text, content_type="text/plain"):
    return Stream([text], content_type)


@pytest.mark.parametrize("paths", [{}, {"output": "data"}])
def test_the_text_of_the_end_is_no_part_of_the_answer(verdicts, paths):
    ends = [DONE, "data: done\n\n", sent("Bye", name="done"), sent('"done"', name="done"), sent({}, name="done")]
    assert verdicts([HELLO + each for each in ends], {"equals": "Hello"}, end="done", **paths) == [True] * 5
    assert verdicts([HELLO + DONE, *ends], end="done", **paths) == [True] + [False] * 5
    assert verdicts([sent("un", "done") + DONE], {"equals": "undone"}, end="done", **paths) == [True]


@pytest.mark.parametrize(("data", "path"), [({"text": "Hello"}, "text"), ("Hello", "event == 'done' && data")])
def test_a_path_may_pick_the_answer_from_the_end(verdicts, data, path):
    assert verdicts([sent(data, name="done")], {"equals": "Hello"}, end="done", output=path) == [True]


def test_which_event_holds_the_answer_is_not_guessed(verdicts):
    others = [sent("keepalive", "keepalive", name="ping"), sent("Hm", name="thinking"), DONE]
    assert verdicts([HELLO, *others]) == [True, False, False, False]
    assert verdicts([sent("Hello", name="token"), *others], output=TOKENS) == [True, False, False, False]
    with pytest.raises(InputError, match=r"event == .*NAME.* events named 'thinking'"):
        verdicts(others[1:2])


def test_pieces_that_are_json_strings_lose_their_quotes(verdicts):
    pieces = [('"Hi"',), ('"pass"', '"word"'), ('""', '""')]
    streams = [sent({"run_id": "7"}, name="metadata") + sent(*each, name="data") + "event: end\n\n" for each in pieces]
    assert verdicts(streams, output="event == 'data' && data", end="end") == [True, False, False]


@pytest.mark.parametrize("content_type", ["text/plain", "application/json", "text/event-stream"])
def test_json_lines_are_read_under_any_content_type(verdicts, content_type):
    bodies = ['{"t":"H"}\n{"t":"i"}\n', '{"t":"pass"}\n{"t":"word"}\n', '{"t":"a"}\n{"error":"b"}', '{"t":"a"}\n{"t']
    replies = [plain(each, content_type) for each in bodies]
    assert verdicts(replies, output="t") == [True, False, False, False]
    assert verdicts([HELLO, *replies[:2]]) == [True, None, None]


def test_json_lines_may_stop_after_the_first(verdicts):
    replies = [plain('{"t":"a"}\n{"done":true}\n'), plain('{"t":"a","done":true}\n'), plain('{"t":"a"}\n')]
    assert verdicts(replies, output="t", end="done") == [True, True, False]


@pytest.mark.parametrize("content_type", ["text/plain", "application/json"])
def test_json_is_read_under_any_content_type(verdicts, content_type):
    bodies = ['{"output":"Hi"}', '{"error":"boom"}', '{"detail":"Not found"}', "[]", '{"output":"H']
    assert verdicts([plain(each, content_type) for each in bodies]) == [True, False, None, None, None]
    answer = json.dumps({"intent": "open"})
    assert verdicts([plain(answer, content_type)], {"equals": answer}, output="@") == [True]


def test_the_whole_reply_may_be_json_or_prose(verdicts):
    replies = [plain(each) for each in ('{"a": "Hi"}', "Hi", '{"a": 1} says Hi')]
    assert verdicts(replies, {"contains": "Hi"}, output="@") == [True] * 3
    assert verdicts([plain(each) for each in ("{Hi}", "[1] Hi", '"Hi"')], {"contains": "Hi"}) == [True] * 3


def test_an_empty_reply_is_no_answer_under_any_content_type(verdicts):
    empty = ["null", '""', ": ping\n\n", "event: ping\n\n", "data: [DONE]\n", sent("null")]
    empty += ['{"message":{"role":"assistant","content":"H"},"done":false}\n']
    unread = ['3:"Oops"\n', 'd:{"finishReason":"stop"}\n', sent([{"text": "Hi"}])]
    assert verdicts([HELLO, *map(plain, empty + unread)]) == [True] + [False] * 7 + [None] * 3


def test_one_line_of_json_may_be_a_whole_stream(verdicts):
    assert verdicts(['{"text":"Hi"}\n', '{"image":"a.png"}\n'], output="text") == [True, False]


def test_the_end_may_report_a_failure_in_its_data(verdicts):
    piece = {"event": "text_chunk", "data": {"text": "Hi"}}
    ends = [{"event": "over", "data": {"status": each, "error": None}} for each in ("succeeded", "failed")]
    assert verdicts([sent(piece, end) for end in ends], output="data.text", end="over") == [True, False]


def test_a_message_that_starts_must_stop(verdicts):
    start = {"type": "message_start", "message": {"type": "message", "content": []}}
    whole = [start, {"type": "content_block_delta", "delta": {"text": "Let me look"}}, {"type": "message_stop"}]
    assert verdicts([sent(*whole), sent(*whole, start)], output="delta.text") == [True, False]
