"""A function's own calls to a model: each trial has its own replies, and the cache hides none of their time."""

import itertools
import runpy
from dataclasses import replace

import pytest

import evenhand
from evenhand import score_file
from evenhand.store.cache import Cache
from harness.server import Say

BOT = """
import asyncio
from concurrent.futures import ThreadPoolExecutor

import evenhand

model = evenhand.OpenAIChatModel("gpt-4o", max_output_tokens=50)

def once(text):
    return model.generate(text)

def twice(text):
    return model.generate(model.generate(text))

async def side_by_side(text):
    replies = await asyncio.gather(*(model.agenerate(f"{text} {n}") for n in range(4)))
    return await model.agenerate(replies[0])

def in_a_thread(text):
    with ThreadPoolExecutor() as pool:
        return pool.submit(model.generate, text).result()

def guarded(text):
    return str(evenhand.score("answer_relevance", "Hello", input=text, judge=model).score)

def decided(text):
    return str(evenhand.score("answer_relevance", "Hello", input=text, judge="decisions:gpt-6-luna").score)

def guarded_in_a_thread(text):
    with ThreadPoolExecutor() as pool:
        return pool.submit(guarded, text).result()
"""
HI = [{"input": "Hi", "expected": "Hello"}]
HOUR = 3600


@pytest.fixture(params=["object", "named"])
def bot(request, write):
    """Returns one of the bot's functions, as a target of either kind."""
    write({"bot.py": BOT})
    return runpy.run_path("bot.py").get if request.param == "object" else "bot:{}".format


as_object = pytest.mark.parametrize("bot", ["object"], indirect=True)


def latency(target):
    [activity] = score_file(HI, "exact_match", targets=target).targets.values()
    return activity.latency_p95


def store_as_taking(monkeypatch, seconds):
    put = Cache.put
    monkeypatch.setattr(
        Cache, "put", lambda self, key, reply, **rest: put(self, key, replace(reply, seconds=seconds), **rest)
    )


@pytest.mark.parametrize(
    ("bot", "name", "hours"),
    [
        ("object", "twice", 2),
        ("object", "side_by_side", 2),
        ("object", "guarded", 1),
        ("object", "decided", 1),
        ("named", "side_by_side", 2),
    ],
    indirect=["bot"],
)
def test_cached_replies_count_for_the_time_that_they_first_took(bot, server, monkeypatch, name, hours):
    store_as_taking(monkeypatch, HOUR)
    assert latency(runpy.run_path("bot.py")[name]) < HOUR
    calls = len(server.calls)
    assert latency(bot(name)) == pytest.approx(hours * HOUR, rel=0.02)
    assert len(server.calls) == calls


@as_object
def test_a_decision_models_answers_keep_their_time(bot, server):
    assert None not in [latency(bot("decided")) for _ in range(2)]
    assert len(server.calls) == 1


@as_object
def test_the_latency_is_unknown_if_that_of_a_cached_reply_is(bot, server, monkeypatch):
    store_as_taking(monkeypatch, None)
    assert [latency(bot("once")) is None for _ in range(2)] == [False, True]


@pytest.mark.parametrize(
    ("bot", "cache_enabled", "runs"), [("object", True, 2), ("object", False, 1), ("named", True, 1)], indirect=["bot"]
)
def test_a_call_from_its_own_thread_never_shares_a_reply(bot, server, cache_enabled, runs):
    numbers = itertools.count()
    server.handler = lambda call: Say(f"Reply {next(numbers)}", delay=0.1)
    with evenhand.run(cache_enabled=cache_enabled):
        results = [score_file(HI, "exact_match", targets=bot("in_a_thread"), trials=3) for _ in range(runs)]
    assert len({item.case.output for result in results for item in result.cases}) == 3 * runs


def test_a_call_from_its_own_thread_stays_within_the_budget(bot, server):
    server.handler = lambda call: Say("Hello", output_tokens=50)
    with evenhand.run(budget=0.005, max_concurrency=1) as run, pytest.warns(evenhand.EvenhandWarning):
        score_file("questions.jsonl", "exact_match", targets=bot("in_a_thread"))
    assert 0 < len(server.calls) < 20 and run.usage.cost == pytest.approx(server.bill) and server.bill <= 0.005


@as_object
@pytest.mark.parametrize("cache_enabled", [True, False])
@pytest.mark.parametrize(("name", "trials"), [("once", (0, 1, 2)), ("guarded", "abc"), ("decided", (1, 2, 3))])
def test_trials_share_no_reply_however_a_file_names_them(bot, server, name, trials, cache_enabled):
    with evenhand.run(cache_enabled=cache_enabled):
        score_file([HI[0] | {"trial": trial} for trial in trials], "exact_match", targets=bot(name))
    assert len(server.calls) == 3


def test_a_judge_that_its_own_thread_asks_shares_no_reply(bot, server):
    score_file(HI, "exact_match", targets=bot("guarded_in_a_thread"), trials=3)
    assert len(server.calls) == 3


@as_object
def test_the_jobs_own_calls_are_still_cached_while_it_runs(bot, server):
    model = evenhand.OpenAIChatModel("gpt-4o-mini")
    metrics = ["answer_relevance", lambda output: bool(model.generate(output))]
    for _ in range(2):
        server.calls.clear()
        score_file("questions.jsonl", metrics, targets=bot("once"), judge=model)
    assert not server.calls
