from collections import Counter
from statistics import fmean
from types import SimpleNamespace

import pytest

import evenhand
from benchmarks.optimizers.gepa_comparison import tuned
from benchmarks.optimizers.house_rules import TASKS
from benchmarks.optimizers.planted import FakeModel, examples, follower, one_step, sections, settings_in, two_steps
from evenhand import GEPAOptimizer, InputError, optimize, step
from evenhand.jobs.optimize import gepa
from evenhand.jobs.optimize.gepa import choose_finalist, count_leads
from evenhand.jobs.optimize.proposals import PURPOSE
from evenhand.jobs.optimize.search import BaseSearch
from harness.server import error


@pytest.fixture(autouse=True)
def _uncached():
    with evenhand.run(cache_enabled=False):
        yield


def test_rules_that_show_only_in_the_judges_reasons_are_found():
    task = TASKS["6 rules, 20 tickets"]
    assert all(task.solved_by(seed, tuned(task, seed, 200).steps[0].after.instruction) for seed in range(5))


def test_parents_are_those_that_lead_somewhere_weighted_by_how_often():
    all_rounder, specialist, follower = (0.6, 0.6, 0.6, 1), (1, 0, 0, 1), (0.5, 0.6, 0.5, 1)
    assert count_leads([dict(enumerate(each)) for each in (all_rounder, specialist, follower)]) == {0: 3, 1: 2}


@pytest.mark.parametrize(
    ("later", "wins"),
    [("1111111111", True), ("1111111110", True), ("0011111111", False), ("0111111111", False)],
)
def test_a_later_candidate_wins_only_by_more_than_the_noise_that_its_falls_show(later, wins):
    scores = {
        name: dict(enumerate(map(int, row))) for name, row in (("start", "0" * 10), ("a", "1" * 8 + "00"), ("b", later))
    }
    search = SimpleNamespace(
        start="start",
        estimated_scores=scores.get,
        untried_examples=lambda _: set(),
        estimated_gain=lambda each: fmean(scores[each].values()),
    )
    assert choose_finalist(search, list(scores), {}) == ("b" if wins else "a")


def test_a_rewrite_that_gains_nothing_on_its_batch_is_never_run_again_or_bred_from():
    names = iter(range(1000))
    model = FakeModel(lambda request: f"v{next(names)}" if request.purpose == PURPOSE else "0")
    best = one_step(GEPAOptimizer(100), model).optimize(examples(0, 20))
    runs = Counter(each.system for each in model.requests if each.purpose != PURPOSE)
    assert runs.pop("Describe.") == 20 and set(runs.values()) == {3} and not best.improved
    assert {sections(each, "instruction")[0] for each in model.requests if each.purpose == PURPOSE} == {"Describe."}


def test_once_rewrites_are_seen_to_break_what_worked_none_is_taken_on_trust(monkeypatch):
    """Each rewrite flips the one answer that the model gives, so it mends its batch and breaks as much."""
    names, pools, count_leads = iter(range(1, 1000)), [], gepa.count_leads
    model = FakeModel(
        lambda request: f"v{next(names)}" if request.purpose == PURPOSE else str(int(request.system[1:]) % 2)
    )
    monkeypatch.setattr(gepa, "count_leads", lambda scores: pools.append(len(scores)) or count_leads(scores))

    @optimize(GEPAOptimizer(800), "exact_match", model=model)
    def flag(text: str) -> str:
        """v0"""
        return text

    flag.optimize([{"input": f"text {n}", "output": str(int(n % 4 == 0))} for n in range(60)], quiet=True)
    assert next(names) > 20 and max(pools) <= 6


def test_it_rewrites_one_step_at_a_time_and_ends_when_nothing_is_left_to_mend():
    data = examples(1, 24)
    best = two_steps(GEPAOptimizer(5000), FakeModel(follower)).optimize(data)
    assert settings_in(best.program.prompts["act"].instruction) == {e["input"].split()[0]: e["output"] for e in data}
    assert best.program.prompts["plan"].instruction == "Plan." and best.calls < 2500 and best.stopped is None


@pytest.mark.parametrize("most", [60, 90, 150])
def test_max_calls_holds_with_retries_a_judge_and_a_body_that_loops(server, most):
    @step
    def think(task: str, turn: int) -> str: ...

    @optimize(GEPAOptimizer(most), "answer_relevance", steps=[think])
    def agent(task: str) -> str:
        return [think(task, turn) for turn in range(1 + len(server.calls) // 30)][-1]

    working = server.handler
    server.handler = lambda call: working(call) if len(server.calls) % 9 else error(500, "Oops", retry_after=0)
    best = agent.optimize([f"task {number}" for number in range(10)])
    assert most / 2 < len(server.calls) <= most and not best.improved


def test_a_max_calls_too_small_for_the_check_is_refused_before_any_call(server):
    @optimize(GEPAOptimizer(100), "answer_relevance")
    def answer(question: str) -> str: ...

    with pytest.raises(InputError, match="max_calls is 100, but the held-out check takes 120 calls"):
        answer.optimize([f"question {number}" for number in range(100)])
    assert not server.calls


@pytest.mark.parametrize(("lost", "untried"), [(0, 0), (1, 0), (10, 10)])
def test_a_long_search_may_lose_a_few_proposals(lost, untried):
    search = SimpleNamespace(
        _trials={candidate: {} for candidate in range(30)},
        failed_proposals=["No JSON."] * lost,
        _run=SimpleNamespace(settings=SimpleNamespace(min_coverage=0.9)),
    )
    assert len(BaseSearch.untried(search)) == untried
