import asyncio
import time

import pytest

import evenhand
from evenhand import Rubric, ascore, score
from harness.server import Say, agreeable, error

RUBRIC = Rubric("Is it polite?")


async def score_many(count):
    return await asyncio.gather(*(ascore(RUBRIC, f"Text {n}", judge="gpt-4o") for n in range(count)))


@pytest.mark.parametrize("status", [408, 429, 500, 503, 529])
def test_a_passing_fault_is_retried(server, any_judge, status):
    server.script(error(status), {"score": 9})
    assert score(RUBRIC, "Hello", judge=any_judge).score == 0.9


def test_retry_after_is_honoured_a_bounded_number_of_times(server, any_judge):
    score(RUBRIC, "Load the SDK first", judge=any_judge)
    server.script(error(429, "Slow down", retry_after=0.1))
    started = time.monotonic()
    result = score(RUBRIC, "Hello", judge=any_judge)
    assert time.monotonic() - started >= 0.3
    assert "Slow down" in result.error
    assert len(server.calls) == 1 + 4


def test_a_reply_that_hangs_times_out_and_stays_charged(server, any_judge):
    server.script(Say({"score": 9}, delay=2))
    with evenhand.run(timeout=0.1, max_retries=1) as run:
        result = score(RUBRIC, "Hello", judge=any_judge)
    assert "no reply in 0.1 s" in result.error
    assert run.usage.calls == 2
    assert result.cost > server.bill


@pytest.mark.parametrize(
    "fault",
    [
        error(401, "Bad key"),
        error(402, "Pay first"),
        error(404, "No such model"),
        error(429, "No credit", type="insufficient_quota"),
        error(429, "No credit", type="billing_not_active"),
        error(429, "No credit", details={"error_code": "enforced_spend_limit_reached"}),
        error(429, "No credit", code="credit_balance_exhausted"),
        error(429, "No credit", code="project_spend_limit_exceeded"),
        error(400, "Bad key", details=[{"reason": "API_KEY_INVALID"}]),
    ],
    ids=lambda fault: str(fault.status),
)
def test_an_unusable_account_stops_calls_at_once_with_the_cause(server, any_judge, fault):
    server.script(fault)
    errors = [score(RUBRIC, text, judge=any_judge).error for text in "abc"]
    assert all(fault.body["error"]["message"] in each for each in errors)
    assert len(server.calls) == 1


async def test_concurrency_is_limited(server):
    server.latency = 0.05
    with evenhand.run(max_concurrency=3):
        assert all(await score_many(12))
    assert server.most_in_flight == 3


@pytest.mark.parametrize("limit", [{"requests_per_minute": 1200}, {"tokens_per_minute": 1200 * 2200}])
async def test_rate_limits_space_the_calls(server, limit):
    await score_many(1)
    started = time.monotonic()
    with evenhand.run(**limit):
        assert all(await score_many(31))
    assert time.monotonic() - started >= 0.45


async def test_a_rate_limited_server_loses_no_row(server):
    server.latency = 0.02
    server.handler = lambda call: error(429, retry_after=0.05) if server.in_flight > 4 else agreeable(call)
    with evenhand.run(max_concurrency=64):
        assert all(await score_many(150))


async def test_a_blocking_call_works_inside_a_running_loop_twice(server):
    assert score(RUBRIC, "One", judge="gpt-4o")
    assert score(RUBRIC, "Two", judge="gpt-4o")
