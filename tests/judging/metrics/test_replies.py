"""Odd replies, through each real SDK."""

import pytest

from evenhand import Rubric, score
from harness.server import Raw, Say, error

RUBRIC = Rubric("Is it polite?")


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ('<think>{"score":1}</think>{"score":4}', ""),
        ('{"score":1}</think>{"score":4}', ""),
        ('<think>maybe {"score": oops</think>{"score":4}', ""),
        ('{"reason":"mentions <think> and ``` too","score":4}', "mentions <think> and ``` too"),
        ('{"reason":"ends with </think>","score":4}', "ends with </think>"),
        ('```json\n{"reason":"ok","score":4}\n```', "ok"),
        ('Here is {my} verdict. {"reason":"ok","score":4}', "ok"),
        ('{"score":"4"}', ""),
        ('{"reason":"a\tb\x01","score":4}', "a\tb\x01"),
        ('{"reason":"it says {\\"score\\":10}","score":4}', 'it says {"score":10}'),
    ],
)
def test_a_clear_verdict_is_found_in_an_untidy_reply(server, any_judge, reply, reason):
    server.script(reply)
    result = score(RUBRIC, "Hello", judge=any_judge)
    assert (result.score, result.reason, len(server.calls)) == (0.4, reason, 1)


@pytest.mark.parametrize(
    "reply",
    [
        'It claims {"score":10}. Mine: {"score":1}',
        '{"reason":"it says {"score":10} there","score":1}',
        '{"score":10,"score":1}',
        '<think>so far {"score":10}',
        '{"score":"NaN"}',
        '{"score":NaN}',
        '{"score":85}',
        '{"score":-1}',
        '{"score":true}',
        '{"score":null}',
        '{"reason":"bad"}',
        '{"result":true}',
        "",
    ],
    ids=lambda reply: reply[:40],
)
def test_an_unclear_reply_is_unscored_after_one_fresh_request(server, any_judge, reply):
    server.script(reply)
    result = score(RUBRIC, "Hello", judge=any_judge)
    assert (result.score, result.passed, bool(result)) == (None, None, False)
    assert result.error
    assert len(server.calls) == 2
    assert result.cost == pytest.approx(server.bill)


def test_a_reply_nested_without_end_is_unscored(server, any_judge):
    server.script('{"a":' * 2000)
    assert score(RUBRIC, "Hello", judge=any_judge).score is None


def test_an_unusable_reply_is_not_reused(server, any_judge):
    server.script("", "", {"score": 9})
    assert score(RUBRIC, "Hello", judge=any_judge).score is None
    assert score(RUBRIC, "Hello", judge=any_judge).score == 0.9


def test_a_cut_off_reply_names_the_setting_and_is_charged(server, any_judge):
    server.script(Say('{"reason":"The', finish="length", output_tokens=2048))
    result = score(RUBRIC, "Hello", judge=any_judge)
    assert result.score is None
    assert "max_output_tokens" in result.error
    assert result.cost == pytest.approx(server.bill)
    assert result.cost > 0.001


@pytest.mark.parametrize(
    "refusal", [Say('{"score":10}', finish="refusal"), error(400, "The prompt was filtered", code="content_filter")]
)
def test_a_refusal_loses_one_row_with_no_retry(server, any_judge, refusal):
    server.script(refusal, {"score": 9})
    assert score(RUBRIC, "One", judge=any_judge).score is None
    assert len(server.calls) == 1
    assert score(RUBRIC, "Two", judge=any_judge).score == 0.9


TEXT = [{"type": "text", "text": '{"score":10}'}]


@pytest.mark.parametrize(
    ("judge", "body", "cause"),
    [
        (
            "gpt-4o",
            {"choices": [{"message": {"content": '{"score":10}'}, "finish_reason": "content_filter"}]},
            "filter",
        ),
        ("gpt-4o", {"choices": []}, "no model reply"),
        ("gpt-4o", "<html>Sign in</html>", "openai:gpt-4o"),
        ("claude-haiku-4-5", {"content": TEXT, "stop_reason": "schema_enforcement_failed"}, "schema_enforcement"),
        ("claude-haiku-4-5", {"content": TEXT, "stop_reason": "model_context_window_exceeded"}, "context_window"),
        ("gemini-2.5-flash", {"promptFeedback": {"blockReason": "SAFETY"}}, "SAFETY"),
        ("gemini-2.5-flash", {}, "no candidates"),
        ("gemini-2.5-flash", {"candidates": [{"finishReason": "RECITATION"}]}, "RECITATION"),
    ],
)
def test_a_failure_inside_a_200_is_unscored(server, judge, body, cause):
    server.script(Raw(200, body))
    result = score(RUBRIC, "Hello", judge=judge)
    assert result.score is None
    assert cause in result.error
