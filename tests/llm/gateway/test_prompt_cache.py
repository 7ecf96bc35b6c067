"""The providers' prompt caches: shared text is written once and then read, and other text is never written."""

import asyncio
import json

import pytest

import evenhand
from evenhand import Rubric, score, score_file
from harness.server import Say, agreeable, error
from tests.support.isolation import loopback_only  # noqa: F401

LONG = "Check each claim against the refund policy. " * 300


class PromptCache:
    """As the vendors describe theirs. A write can be read only once its reply has begun."""

    def __init__(self):
        self.kept, self.writes, self.reads = set(), [], []

    async def __call__(self, call):
        contents = [call.body.get("system", ""), *(message["content"] for message in call.body["messages"])]
        text, marked = "", []
        for content in contents:
            for part in [{"text": content}] if isinstance(content, str) else content:
                text += part["text"]
                marked += [text] * ("cache_control" in part or "prompt_cache_breakpoint" in part)
        if call.vendor == "openai" and call.body.get("prompt_cache_options") != {"mode": "explicit"}:
            marked.append(text)
        marked = [prefix for prefix in marked if len(prefix) >= 4096]
        read = max((len(prefix) for prefix in marked if prefix in self.kept), default=0) // 4
        written = max(map(len, marked), default=0) // 4 - read
        await asyncio.sleep(0.02)
        self.kept.update(marked)
        self.writes += [written] * bool(written)
        self.reads += [read] * bool(read)
        return Say(agreeable(call), cached_tokens=read, written_tokens=written)


@pytest.fixture
def cache(server):
    server.handler = PromptCache()
    return server.handler


@pytest.fixture(params=["gpt-6-sol", "claude-sonnet-5-6"])
def judge(request):
    return request.param


@pytest.mark.parametrize("shared", ["rubric", "context"])
def test_long_shared_text_is_written_once_and_then_read(server, cache, judge, shared):
    rubric, context = (Rubric(LONG), None) if shared == "rubric" else (Rubric("Is it right?"), LONG)
    with evenhand.run() as run:
        score_file([{"output": f"Text {number}", "context": context} for number in range(40)], rubric, judge)
    assert len(cache.writes) == 1 and len(cache.reads) >= 25
    assert run.usage.spent < 0.5 * server.bill  # The server's own bill gives no discount.
    assert len({(call.system, call.section("context")) for call in server.calls}) == 1


def test_text_that_is_used_once_or_only_by_a_pairs_two_orders_is_never_written(cache, judge):
    score_file([{"output": f"{number} {LONG}"} for number in range(6)], Rubric("Is it right?"), judge)
    score(Rubric(LONG), "A rubric for one call", judge=judge)
    evenhand.pairwise(LONG, "Yes, in full.", "No", judge=judge)
    assert cache.writes == []


def test_a_write_is_booked_at_a_quarter_more_at_the_users_own_price_too(server, judge):
    server.script(Say({"score": 8}, input_tokens=1000, written_tokens=1000, output_tokens=1))
    for prices in ({}, {judge: {"input": 2, "output": 10}}):
        with evenhand.run(prices=prices, cache_enabled=False):
            assert score(Rubric("Good?"), "Hi", judge=judge).cost == pytest.approx((2500 + 10) / 1e6)


def test_a_deployment_that_charges_for_writes_is_found_out_and_an_older_model_is_left_alone(server, cache):
    for number in range(3):
        score(Rubric("Is it right?"), f"{number} {LONG}", judge="openai:our-grader")
    assert len(cache.writes) == 1
    server.handler, server.calls = agreeable, []
    for text in "abc":
        score(Rubric(LONG), text, judge="gpt-5.4-mini")
    assert "prompt_cache" not in json.dumps([call.body for call in server.calls])


def test_a_server_that_refuses_the_marks_gets_plain_text(server, judge):
    def handler(call):
        named = [word for word in ("cache_control", "prompt_cache_options") if word in json.dumps(call.body)]
        return error(400, f"Unknown field {named[0]}") if named else agreeable(call)

    server.handler = handler
    assert all(score(Rubric(LONG), text, judge=judge) for text in "abcd")
    assert len(server.calls) == 5
