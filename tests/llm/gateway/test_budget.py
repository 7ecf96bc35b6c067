import asyncio
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

import evenhand
from evenhand import Rubric, SettingsError, ascore, score
from harness.server import Say

RUBRIC = Rubric("Is it polite?")


async def score_many(count, judge="gpt-4o"):
    return await asyncio.gather(*(ascore(RUBRIC, f"Text {n}", judge=judge) for n in range(count)))


async def test_a_dollar_at_concurrency_64_is_nearly_used_and_never_passed(server):
    server.latency = 0.02
    server.script(Say({"score": 8}, output_tokens=300))
    with evenhand.run(budget=1, max_concurrency=64) as run:
        results = await score_many(400)
    assert 0.9 <= server.bill <= 1
    assert run.usage.spent == pytest.approx(server.bill)
    assert server.most_in_flight > 10
    assert {result.passed for result in results} == {True, None}
    assert all("budget" in result.error for result in results if not result)


async def test_the_budget_holds_when_every_reply_is_as_dear_as_it_can_be(server, any_judge):
    server.handler = lambda call: Say({"score": 8}, input_tokens=len(str(call.body)), output_tokens=call.cap)
    with evenhand.run(budget=0.03, max_concurrency=30):
        await score_many(30, any_judge)
    assert 0.015 < server.bill <= 0.03


async def test_a_dropped_call_stays_charged_and_the_sdk_does_not_resend_it(server, any_judge):
    server.handler = lambda call: Say("", output_tokens=call.cap, drop=True)
    with evenhand.run(budget=0.03) as run:
        results = await score_many(10, any_judge)
    assert not any(results)
    assert server.bill <= run.usage.spent <= 0.03
    assert len(server.calls) == run.usage.calls


def test_a_budget_of_zero_sends_nothing_and_passes_nothing(server):
    with evenhand.run(budget=0):
        assert score(RUBRIC, "Hello", judge="gpt-4o").passed is None
    assert not server.calls


def test_threads_inside_a_run_keep_its_budget(server):
    with evenhand.run(budget=0), ThreadPoolExecutor(2) as pool:
        assert not any(pool.map(lambda text: score(RUBRIC, text, judge="gpt-4o"), "ab"))
    assert not server.calls


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_share_their_parents_budget(server):
    server.script(Say({"score": 8}, output_tokens=1000))

    def child(name):
        for n in range(10):
            score(RUBRIC, f"{name} {n}", judge="gpt-4o")

    with evenhand.run(budget=0.1):
        assert score(RUBRIC, "The parent", judge="gpt-4o")
        children = [
            multiprocessing.get_context("fork").Process(target=child, args=[name], daemon=True) for name in "ab"
        ]
        for process in children:
            process.start()
        for process in children:
            process.join(30)
    with evenhand.run(timeout=5, max_retries=0):
        assert score(RUBRIC, "The parent again, on the connection that it had", judge="gpt-4o-mini")
    assert [process.exitcode for process in children] == [0, 0]
    assert 0.07 < server.bill <= 0.1


def test_an_unpriced_model_under_a_budget_shows_the_setting_to_add(server):
    with evenhand.run(budget=1), pytest.raises(SettingsError, match=r'\[tool.evenhand.prices."qwen3-32b"\]'):
        score(RUBRIC, "Hello", judge="openai:qwen3-32b")
    assert not server.calls
    server.script(Say({"score": 8}, input_tokens=100, output_tokens=10))
    with evenhand.run(budget=1, prices={"qwen3-32b": {"input": 1, "output": 3}}):
        assert score(RUBRIC, "Hello", judge="openai:qwen3-32b").cost == pytest.approx(130e-6)
