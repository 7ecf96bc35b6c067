import asyncio
import time

import pytest

import evenhand
from evenhand import EvenhandWarning, OpenAIJudge, Rubric, ascore, score
from evenhand.store.cache import FILE_NAME

RUBRIC = Rubric("Is it polite?")


def test_a_rerun_is_free_whatever_the_threshold(server, any_judge):
    with evenhand.run() as cold:
        assert score(RUBRIC, "Hello", judge=any_judge)
    with evenhand.run() as warm:
        result = score(RUBRIC, "Hello", judge=any_judge, threshold=0.9)
    assert (result.score, result.passed, result.cost) == (0.8, False, 0)
    assert warm.usage.to_dict() == {"calls": 0, "cached": 1, "spent": 0}
    assert warm.usage.saved == cold.usage.spent == pytest.approx(server.bill)


def test_another_model_endpoint_prompt_or_schema_is_a_new_request(server):
    OpenAIJudge("gpt-4o").score(RUBRIC, "Hello")
    OpenAIJudge("gpt-4o-mini").score(RUBRIC, "Hello")
    OpenAIJudge("gpt-4o", base_url=f"{server.url}/other").score(RUBRIC, "Hello")
    OpenAIJudge("gpt-4o").score(Rubric("Is it rude?"), "Hello")
    other_schema = Rubric("Is it polite?")
    other_schema.schema = {**RUBRIC.schema, "description": "Another"}
    OpenAIJudge("gpt-4o").score(other_schema, "Hello")
    assert len(server.calls) == 5


def test_five_repeats_are_five_requests_cold_and_none_warm(server, any_judge):
    server.script(*({"score": points} for points in (6, 7, 8, 9, 10)))
    for _ in range(2):
        with evenhand.run() as run:
            result = score(RUBRIC, "Hello", judge=any_judge, repeats=5)
            assert run.cache.by_model()[0]["replies"] == 5
        assert (result.score, result.spread, len(server.calls)) == (pytest.approx(0.8), pytest.approx(0.4), 5)


async def test_identical_calls_in_flight_are_sent_and_charged_once(server):
    server.latency = 0.1
    with evenhand.run(cache_enabled=False):
        results = await asyncio.gather(*(ascore(RUBRIC, "Hello", judge="gpt-4o") for _ in range(10)))
    assert all(results)
    assert len(server.calls) == 1
    assert sum(result.cost for result in results) == pytest.approx(server.bill)


async def test_a_cancelled_call_keeps_what_was_paid_for_and_sends_no_more(server):
    server.latency = 0.3
    with evenhand.run(max_concurrency=2):
        job = asyncio.gather(*(ascore(RUBRIC, f"Text {n}", judge="gpt-4o") for n in range(6)))
        while len(server.calls) < 2:
            await asyncio.sleep(0.01)
        job.cancel()
        await asyncio.gather(job, return_exceptions=True)
    with evenhand.run(offline=True):
        assert sum(bool(score(RUBRIC, f"Text {n}", judge="gpt-4o")) for n in range(6)) == len(server.calls) == 2


def test_entries_expire_after_the_ttl(server):
    for ttl, calls in (("1h", 1), ("1h", 1), (0.01, 2)):
        time.sleep(0.02)
        with evenhand.run(cache_ttl=ttl):
            score(RUBRIC, "Hello", judge="gpt-4o")
        assert len(server.calls) == calls


def test_offline_needs_no_key_and_a_miss_is_unscored(server, monkeypatch):
    score(RUBRIC, "Hello", judge="gpt-4o")
    monkeypatch.delenv("OPENAI_API_KEY")
    with evenhand.run(offline=True), evenhand.run(budget=1):
        assert score(RUBRIC, "Hello", judge="gpt-4o")
        assert "Offline" in score(RUBRIC, "New", judge="gpt-4o").error
    assert len(server.calls) == 1


@pytest.mark.parametrize("start", [0, 4096], ids=["header", "pages"])
def test_a_damaged_cache_is_a_miss_with_a_note(server, project, start):
    def judge():
        with evenhand.run(cache_dir="replies"):
            return score(RUBRIC, "Hello", judge="gpt-4o")

    judge()
    path = project / "replies" / FILE_NAME
    path.write_bytes(path.read_bytes()[:start].ljust(path.stat().st_size, b"x"))
    with pytest.warns(EvenhandWarning, match="damaged"):
        assert judge()
    assert judge()
    assert len(server.calls) == 2
