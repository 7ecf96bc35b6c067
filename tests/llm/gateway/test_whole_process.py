"""A script's or a notebook's run covers its threads, children and programs with no change to the standard library."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import evenhand
from evenhand.llm.gateway import children
from harness.server import Say
from tests.support.workers import START_METHODS, judge, perform
from tests.support.wrappers import changed_methods

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork:DeprecationWarning", "error::pytest.PytestUnhandledThreadExceptionWarning"
)
BUDGET = 0.03  # Enough for one call.
PROGRAM = "import evenhand\nfor text in 'abc': evenhand.score(evenhand.Rubric('Polite?'), text, judge='gpt-4o')"


@pytest.fixture(autouse=True)
def dear_replies(server):
    with evenhand.run():
        judge("So that no process forks while a thread imports the SDK")
    server.reset()
    server.script(Say({"score": 8}, output_tokens=1000))


def assert_capped(run, server):
    assert len(server.calls) == run.usage.calls == 1
    assert run.usage.spent == pytest.approx(server.bill)


@pytest.mark.parametrize("way", ["threads", "thread pool", "tasks", *(("processes", each) for each in START_METHODS)])
def test_what_a_script_starts_is_capped(server, way):
    environment = dict(os.environ)
    with evenhand.run(budget=BUDGET) as run:
        perform((way, ["a"]))
    assert_capped(run, server)
    assert not changed_methods() and os.environ == environment


@pytest.mark.parametrize("method", START_METHODS)
def test_a_process_that_was_made_before_the_run_and_started_in_it_is_capped(server, method):
    process = multiprocessing.get_context(method).Process(target=perform, args=["a"])
    with evenhand.run(budget=BUDGET) as run:
        process.start()
        process.join()
    assert_capped(run, server)
    assert not changed_methods()


POOLS = {
    "thread executor": lambda: ThreadPoolExecutor(1),
    "thread pool": lambda: ThreadPool(1),
    "executor": lambda: ProcessPoolExecutor(1, multiprocessing.get_context(START_METHODS[0])),
    **{f"{method} pool": lambda method=method: multiprocessing.get_context(method).Pool(1) for method in START_METHODS},
}


@pytest.mark.parametrize("kind", POOLS)
def test_a_pool_that_is_older_than_the_run_is_capped_only_during_it(server, kind):
    with POOLS[kind]() as pool:
        assert list(pool.map(abs, [-1])) == [1]
        with evenhand.run(budget=BUDGET) as run:
            assert list(pool.map(judge, "abc")) == [0.8, None, None]
        assert_capped(run, server)
        assert list(pool.map(judge, "d")) == [0.8]
    assert not changed_methods()


def test_a_process_that_an_older_pools_worker_starts_is_capped(server):
    with ProcessPoolExecutor(1, multiprocessing.get_context(START_METHODS[0])) as pool:
        pool.submit(abs, -1).result()
        with evenhand.run(budget=BUDGET) as run:
            pool.submit(perform, (("processes", START_METHODS[0]), ["a"])).result()
    assert_capped(run, server)
    assert not changed_methods()


def test_the_notice_for_pools_is_private_and_goes_with_them():
    notice = children._notice_path(os.getpid())
    with POOLS["executor"]() as pool, evenhand.run():
        pool.submit(abs, -1).result()
        assert not notice.exists()
        with evenhand.run():
            assert os.name == "nt" or notice.stat().st_mode & 0o077 == 0
        pool.shutdown()
    assert not notice.exists()


def test_a_pool_is_capped_even_if_the_notice_cannot_be_written(server, monkeypatch, project):
    with POOLS["executor"]() as pool:
        pool.submit(abs, -1).result()
        monkeypatch.setattr("tempfile.tempdir", str(project / "absent"))
        with evenhand.run(budget=BUDGET) as run:
            pool.submit(perform, "a").result()
    assert_capped(run, server)


def test_a_librarys_own_daemon_thread_brings_no_wrapper():
    stop = threading.Event()
    with evenhand.run(budget=1):
        threading.Thread(target=stop.wait, daemon=True).start()
    stop.set()
    assert not changed_methods()


@pytest.mark.parametrize("place", ["only task", "notebook cell", "handler"])
async def test_a_program_and_a_pool_that_a_task_starts_are_capped(server, place):
    def block():
        with evenhand.run(budget=BUDGET) as run:
            subprocess.run([sys.executable, "-c", PROGRAM], check=True)
            perform(("thread pool", ["d"]))
        return run

    async def in_a_task():
        if place == "handler":
            return block()
        return eval("block()", {"__name__": "IPython.core.interactiveshell", "block": block})

    run = block() if place == "only task" else await asyncio.create_task(in_a_task())
    assert_capped(run, server)
    assert bool(changed_methods()) == (place == "handler")


async def test_a_handlers_program_is_not_in_the_run_of_the_handler_beside_it(server):
    entered, done = asyncio.Event(), asyncio.Event()

    async def poor():
        async with evenhand.run(budget=0):
            entered.set()
            await done.wait()

    beside = asyncio.create_task(poor())
    await entered.wait()
    await (await asyncio.create_subprocess_exec(sys.executable, "-c", PROGRAM)).wait()
    done.set()
    await beside
    assert len(server.calls) == 3
