import pytest

import evenhand
from benchmarks.optimizers.planted import NOISY, FakeModel, examples, follower, one_step, two_steps
from evenhand import COPROOptimizer, JudgeError, SettingsError, optimize
from evenhand.core.settings import load_settings
from evenhand.jobs.stored_runs import StoredRun
from evenhand.llm.gateway import Run
from evenhand.llm.gateway.current import enter_run
from evenhand.llm.gateway.estimate import Estimate
from harness.server import agreeable, error

DATA = [{"input": f"question {number}", "output": "right"} for number in range(20)]


def answering(optimizer=None, metric="exact_match", model="gpt-4o"):
    @optimize(optimizer or COPROOptimizer(2, 4, max_demos=0), metric, model=model, max_tokens=20)
    def answer(question: str) -> str: ...

    return answer


@pytest.fixture
def teachable(server):
    """Every proposal is new, and works."""

    def handler(call):
        if "<instruction>" in call.user:
            return f"Say the word, take {len(server.calls)}."
        return agreeable(call) if call.schema else "right" if "Say the word" in call.system else "wrong"

    server.handler = handler
    return server


def test_a_spent_budget_returns_the_best_so_far_with_its_check_and_a_rerun_resumes(teachable):
    with evenhand.run(budget=0.012, max_output_tokens=50):
        first = answering().optimize(DATA)
    assert "budget" in first.stopped and first.improved
    assert first.cost == pytest.approx(teachable.bill) and teachable.bill <= 0.012

    with evenhand.run(max_output_tokens=50):
        whole = answering().optimize(DATA)
        again = answering().optimize(DATA)
    assert whole.stopped is None and whole.cached == first.calls and whole.calls > 0
    assert (again.calls, again.cost, again.history) == (0, 0, whole.history)


def test_a_candidate_that_was_winning_when_the_money_ran_out_is_returned(teachable):
    working, no_credit = teachable.handler, error(429, "No credit", code="insufficient_quota")
    teachable.handler = lambda call: working(call) if len(teachable.calls) < 24 else no_credit
    with evenhand.run(max_concurrency=1):
        best = answering(COPROOptimizer(1, 1, max_demos=0)).optimize(DATA)
    assert len(best.history) == 1 and "Say the word" in best.program.prompts["answer"].instruction
    assert not best.improved and "unproven" in best.conclusion


def test_a_budget_too_small_for_anything_returns_the_starting_prompt(teachable):
    with evenhand.run(budget=0.0001):
        best = answering().optimize(DATA)
    assert not teachable.calls and not best.improved and best.score is None
    assert "budget" in best.stopped and best.program.prompts["answer"].instruction == "Answer."


def test_a_bad_key_is_an_error_and_credit_that_runs_out_later_is_a_stop(teachable):
    working, no_credit = teachable.handler, error(429, "No credit", code="insufficient_quota")
    teachable.handler = lambda call: working(call) if len(teachable.calls) < 35 else no_credit
    best = answering().optimize(DATA)
    assert "No credit" in best.stopped and not best.improved and "Say the word" in str(best)

    teachable.script(error(401, "Bad key"))
    with evenhand.run(cache_enabled=False), pytest.raises(JudgeError, match="Bad key"):
        answering().optimize(DATA)


def test_an_unpriced_proposer_under_a_budget_is_refused_before_any_call(server):
    with evenhand.run(budget=1), pytest.raises(SettingsError, match="no known price"):
        answering(COPROOptimizer(proposer="openai:unheard-of")).optimize(DATA)
    assert not server.calls


def test_the_estimate_comes_first_sends_nothing_and_is_near_the_bill(teachable, capsys):
    program = answering(COPROOptimizer(2, 1, max_demos=0), "answer_correctness")
    ahead = program.estimate(DATA)
    assert not teachable.calls
    with evenhand.run(cache_enabled=False):
        best = program.optimize(DATA)
    assert capsys.readouterr() == ("", f"Optimising answer. {ahead}\n")
    assert best.calls <= ahead.calls == 2 * (14 * 3 + 6 * 2) + 2
    assert best.cost < ahead.cost < 10 * best.cost


@pytest.mark.parametrize("name", NOISY)
@pytest.mark.parametrize("build", [one_step, two_steps])
def test_no_search_makes_more_calls_than_its_estimate(name, build):
    program = build(NOISY[name](0), FakeModel(follower))
    with evenhand.run(cache_enabled=False):
        calls = program.optimize(examples(0, 30)).calls
    assert calls <= program.estimate(examples(0, 30)).calls < 3 * calls


def test_in_a_dry_run_the_whole_search_is_counted_and_no_tool_is_run(server):
    @evenhand.step
    def plan(task: str) -> str: ...

    @optimize(COPROOptimizer(), "exact_match", steps=[plan])
    def agent(task: str) -> str:
        raise AssertionError("A tool was run.")

    estimate = Estimate()
    with enter_run(Run(load_settings(), estimate=estimate)):
        assert not agent.optimize(DATA).improved
    assert estimate.total.calls == agent.estimate(DATA).calls > 500 and not server.calls


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    program = one_step(COPROOptimizer(2, 1), FakeModel(follower))
    best = program.optimize(examples(0, 8))
    out, err = capsys.readouterr()
    assert not out and "━" in err and "spent $0.00" in err and best.calls
    program.optimize(examples(0, 8), quiet=True)
    assert capsys.readouterr() == ("", "")


def test_the_run_records_the_optimization(teachable):
    with evenhand.run() as run:
        best = answering(COPROOptimizer(1, 1)).optimize(DATA)
    [stored] = StoredRun.load(run.settings).evaluations
    assert stored == best and stored.program is None
    entry = stored.to_dict()
    assert [each["score"] for each in entry["history"]][:2] == [0, 1] and entry["gain_interval"][0] > 0
    assert entry["steps"][0]["before"] == {"instruction": "Answer.", "demos": []}
