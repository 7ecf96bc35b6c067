"""One budget over everything that is started inside it."""

import asyncio
import itertools
import multiprocessing
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
import typer

import evenhand
from evenhand.cli.command_run import command_run
from evenhand.cli.judge_options import JudgeOptions
from harness.public_data import ROOT
from harness.server import Say
from tests.support.isolation import loopback_only  # noqa: F401
from tests.support.workers import CHILDREN, IN_PROCESS, START_METHODS, judge, perform

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork:DeprecationWarning", "error::pytest.PytestUnhandledThreadExceptionWarning"
)


@pytest.fixture(autouse=True)
def dear_replies(server):
    server.script(Say({"score": 8}, output_tokens=1000))


def plan_of(rng, names, depth, child=None):
    """Random ways, one inside another. One branch goes through `child`, since each process takes seconds to start."""
    if depth == 0:
        return f"Text {next(names)}"
    if child and (depth == 1 or rng.random() < 0.5):
        return child, [plan_of(rng, names, depth - 1)]
    return rng.choice(IN_PROCESS), [plan_of(rng, names, depth - 1, each) for each in (child, None)]


@pytest.mark.parametrize("seed", range(14))
def test_whatever_is_nested_the_bill_is_within_the_budget_and_is_the_outer_usage(server, seed):
    rng = random.Random(seed)
    plan = plan_of(rng, itertools.count(), 3, CHILDREN[seed] if seed < len(CHILDREN) else None)
    budget = rng.choice([0.03, 0.05, 0.1, 10])
    with evenhand.run():
        judge("So that no process forks while a thread imports the SDK")
    server.bill, server.calls = 0.0, []

    def in_a_run():
        with evenhand.run(budget=budget) as outer:
            perform(plan)
            return outer.usage, outer.id

    with ThreadPoolExecutor(1) as elsewhere:
        usage, id = elsewhere.submit(in_a_run).result() if seed % 2 else in_a_run()
    assert 0 < server.bill <= budget
    if budget == 10 and "capped" not in str(plan):
        assert len(server.calls) == 3 * str(plan).count("Text")
    assert (usage.calls, usage.spent) == (len(server.calls), pytest.approx(server.bill))
    assert evenhand.load_run(id).usage.spent == pytest.approx(server.bill)


def test_an_inner_run_keeps_its_own_cap_and_record(server):
    with evenhand.run(budget=1) as outer:
        with evenhand.run(budget=0.03) as inner:
            assert [judge(text) for text in "ab"] == [0.8, None]
        assert evenhand.load_run().id == inner.id
        assert judge("b") == 0.8
    assert (inner.usage.calls, outer.usage.calls) == (1, 2)


def test_the_outer_cap_is_named_and_its_prices_hold_inside(server):
    prices = {"house": {"input": 1, "output": 1000}}
    with evenhand.run(budget=0.05, prices=prices), evenhand.run(budget=100):
        assert "budget of $0.0500" in evenhand.score("hallucination", "Hi", judge="openai:house").error
    assert not server.calls


def test_the_implicit_run_caps_no_other(server, monkeypatch):
    monkeypatch.setenv("EVENHAND_BUDGET", "0")
    assert judge("Outside") is None
    with evenhand.run(budget=1):
        assert judge("Inside") == 0.8


async def test_the_runs_of_a_servers_requests_stay_apart_on_a_shared_pool(server):
    def handle(text, budget, pool, both_open):
        with evenhand.run(budget=budget) as run:
            both_open.wait(10)
            score = pool.submit(judge, text).result()
            both_open.wait(10)
        return score, run.usage.calls

    with ThreadPoolExecutor(2) as requests, ThreadPoolExecutor(1) as pool:
        both_open, loop = threading.Barrier(2), asyncio.get_running_loop()
        pair = [requests.submit(handle, text, budget, pool, both_open) for text, budget in (("a", 0), ("b", 1))]
        with evenhand.run(budget=0):  # A third request, as a task on the main thread.
            assert await asyncio.gather(*(asyncio.wrap_future(each, loop=loop) for each in pair)) == [
                (None, 0),
                (0.8, 1),
            ]


@pytest.mark.parametrize("method", START_METHODS)
def test_a_pool_that_outlives_runs_is_in_whichever_run_gives_it_work(server, method):
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        with evenhand.run(budget=0):
            assert pool.submit(judge, "First").result() is None
        with evenhand.run(budget=0.05) as second:
            assert list(pool.map(judge, "abcd")) == [0.8, 0.8, 0.8, None]
        assert second.usage.spent == pytest.approx(server.bill)
        assert pool.submit(judge, "Outside").result() == 0.8


def test_a_thread_that_outlives_its_budgeted_run_is_refused(server):
    ended, errors = threading.Event(), []

    def late():
        ended.wait(10)
        with pytest.raises(evenhand.JudgeError, match="has ended") as caught:
            judge("Late")
        errors.append(caught.value)

    with evenhand.run(budget=1):
        (thread := threading.Thread(target=late)).start()
    ended.set()
    thread.join()
    assert errors and not server.calls


def test_a_program_that_is_started_inside_a_run_is_capped_by_it(server, spawn, project, monkeypatch):
    (project / "rows.csv").write_text("output\n" + "\n".join("abcdefgh"))
    with evenhand.run(budget=0.05) as outer:
        process = spawn("score", "rows.csv", "--rubric", "Good?", "--judge", "gpt-4o", "--budget", 10)
        assert "budget of $0.0500" in process.communicate()[1]
    assert outer.usage.spent == pytest.approx(server.bill) and 0 < server.bill <= 0.05


def test_a_test_suite_caps_the_runs_and_pools_inside_its_tests(server, project, monkeypatch):
    (project / "test_app.py").write_text(
        "from tests.support.workers import perform\n"
        "def test_it():\n"
        "    perform(('run', ['a', (('pool', 'spawn'), ['b'])]))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-p", "evenhand.pytest_plugin", "--evenhand-budget", "0.07"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert 0.04 < server.bill <= 0.07
    assert f"Spent ${server.bill:.4f} of $0.0700" in ran.stdout


def test_a_command_caps_a_run_that_a_users_code_opens(server):
    with pytest.raises(typer.Exit), command_run(JudgeOptions(budget=0.05), "score", []) as command:
        perform(("run", ["a", "b"]))
    assert 0 < server.bill <= 0.05 and command.run.usage.spent == pytest.approx(server.bill)
