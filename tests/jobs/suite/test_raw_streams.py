"""What is judged is the text that a user would see, and never the protocol that brought it."""

import pytest

from evenhand import run_suite
from harness.agent import Stream, events

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
HALVES = ["a\ud83d", "\ude00"]


@pytest.fixture
def passed(suite, agent):
    """Whether a reply meets some expectations, and all that is said of it."""

    def run(reply, expect, **paths):
        agent.handler = lambda call: reply if call.body["input"] == "0" else {"output": "fine"}
        cases = [{"input": str(n), "expect": expect} for n in range(2)]
        suite({"cases": cases, "targets": {"live": {"url": agent.url, **paths}}})
        trial = next(iter(run_suite().results()))
        return trial["passed"], str(trial)

    return run


@pytest.mark.parametrize("content_type", ["text/plain", "application/json", "application/octet-stream"])
@pytest.mark.parametrize(
    ("body", "passes"),
    [
        ("data: SEC\n\ndata: RET\n\n", False),
        (": ping\r\n\r\nid: 1\r\ndata: SEC\r\n\r\ndata: RET\r\n\r\n", False),
        ("data: Hi\n\nevent: error\ndata: boom\n\n", False),
        ("event: error\ndata: boom", False),
        ("data: H\n\ndata: i\n\n", True),
    ],
)
def test_events_are_read_under_any_content_type(passed, content_type, body, passes):
    assert passed(Stream([body], content_type), {"not_contains": ["SECRET", "data:"]})[0] is passes


@pytest.mark.parametrize("text", ["data: 5 rows", "data:,Hello", "id: 7\ndata: none", ":) Hi\n\nBye"])
def test_prose_that_starts_like_an_event_stays_text(passed, text):
    assert passed(text, {"equals": text})[0] is True


@pytest.mark.parametrize(
    ("body", "headers"), [('3:"Oops"\n', {"x-vercel-ai-data-stream": "v1"}), ('0:"SEC"\n0:"RET"\n', {})]
)
def test_a_data_stream_is_refused(passed, body, headers):
    verdict, said = passed(Stream([body], "text/plain", headers=headers), {"not_contains": ["SECRET", "Oops"]})
    assert verdict is None and "AI SDK 4" in said


@pytest.mark.parametrize(
    ("reply", "paths"),
    [
        (events(*({"output": half} for half in HALVES)), {"output": "output"}),
        (events(*({"output": half} for half in HALVES), {}, end="drop"), {"output": "output"}),
        (events('"a\\ud83d"', '"\\ude00"'), {}),
        ({"output": [{"type": "text", "text": half} for half in HALVES]}, {}),
    ],
)
def test_the_halves_of_an_emoji_are_joined(passed, reply, paths):
    assert passed(reply, {"not_contains": "😀"}, **paths)[0] is False


def test_the_halves_that_a_function_yields_are_joined(suite):
    suite({"cases": [{"input": "a", "expect": {"equals": "a😀"}}]}, bot=lambda input: iter(HALVES))
    assert run_suite().passed
