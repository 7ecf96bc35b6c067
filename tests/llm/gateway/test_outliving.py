"""Work that outlives a budgeted block stays under its limits, and later work is free of them."""

import asyncio
import contextvars
import multiprocessing
import queue
import threading
import time
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import pytest

import evenhand
from tests.support.workers import PATIENCE, START_METHODS, in_a_thread, judge, judge_once_there_is, settle

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture
def lazy_worker():
    """A function that has a queue's worker do something. The worker starts when it is first needed."""

    def made(kind=queue.Queue):
        tasks, started = kind(), []
        queues.append(tasks)

        def serve():
            while task := tasks.get():
                settle(*task)

        def ask(work):
            tasks.put((future := Future(), work))
            if not started:
                started.append(in_a_thread(serve, daemon=True))
            return future.result(PATIENCE)

        return ask

    queues = []
    yield made
    for tasks in queues:
        tasks.put(None)


def request(ask, text, budget, meanwhile=lambda: None):
    with evenhand.run(budget=budget) as run:
        meanwhile()
        score = ask(lambda: judge(text))
        meanwhile()
    return score, run.usage.calls


def test_a_queues_worker_serves_overlapping_requests_each_under_its_own_budget(lazy_worker):
    ask, both_open = lazy_worker(), threading.Barrier(2, timeout=PATIENCE)
    assert in_a_thread(lambda: request(ask, "First", 1)).result() == (0.8, 1)
    poor = in_a_thread(lambda: request(ask, "Poor", 0, both_open.wait))
    rich = in_a_thread(lambda: request(ask, "Rich", 1, both_open.wait))
    assert (poor.result(), rich.result()) == ((None, 0), (0.8, 1))
    assert ask(lambda: judge("In no run")) == 0.8


@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue])
def test_a_queues_worker_serves_the_main_threads_later_requests(lazy_worker, kind):
    ask = lazy_worker(kind)
    assert [request(ask, text, budget) for text, budget in (("a", 1), ("b", 0), ("c", 1))] == [
        (0.8, 1),
        (None, 0),
        (0.8, 1),
    ]


def test_a_worker_whose_queue_tells_nothing_is_refused_until_it_is_sent_the_context(lazy_worker):
    ask = lazy_worker(queue.SimpleQueue)

    def with_context(work):
        context = contextvars.copy_context()
        return ask(lambda: context.run(work))

    assert in_a_thread(lambda: request(ask, "First", 1)).result() == (0.8, 1)
    with pytest.raises(evenhand.JudgeError, match="copy_context"):
        in_a_thread(lambda: request(ask, "Second", 1)).result()
    assert in_a_thread(lambda: request(with_context, "Third", 1)).result() == (0.8, 1)


async def test_an_async_queues_worker_serves_later_requests():
    tasks, workers = asyncio.Queue(), []

    async def serve():
        while True:
            text, future = await tasks.get()
            future.set_result((await evenhand.ascore(evenhand.Rubric("Polite?"), text, judge="gpt-4o")).score)

    async def handle(text, budget):
        async with evenhand.run(budget=budget) as run:
            if not workers:
                workers.append(asyncio.create_task(serve()))
            tasks.put_nowait((text, future := asyncio.Future()))
            score = await asyncio.wait_for(future, PATIENCE)
        return score, run.usage.calls

    assert await handle("First", 1) == (0.8, 1)
    assert await asyncio.gather(handle("Poor", 0), handle("Rich", 1)) == [(None, 0), (0.8, 1)]
    workers[0].cancel()


@pytest.mark.parametrize("filled", ["before", "inside"])
def test_a_queues_items_that_are_left_when_the_block_ends_are_refused(server, filled):
    tasks, ended = queue.Queue(), threading.Event()

    def handle():
        with evenhand.run():  # So that the queue is being followed already.
            pass
        if filled == "before":
            tasks.put("Left over")
        with evenhand.run(budget=1):
            if filled == "inside":
                tasks.put("Left over")
            return in_a_thread(lambda: ended.wait(PATIENCE) and judge(tasks.get()))

    late = in_a_thread(handle).result()
    ended.set()
    with pytest.raises(evenhand.JudgeError, match="has ended"):
        late.result()
    assert not server.calls


@pytest.mark.parametrize("daemon", [False, True])
@pytest.mark.parametrize("afterwards", [nullcontext, evenhand.run], ids=["no run", "a run with no budget"])
def test_a_pool_that_a_left_thread_starts_is_refused_too(server, daemon, afterwards):
    ended = threading.Event()

    def late():
        ended.wait(PATIENCE)
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(judge, "Late").result()

    with evenhand.run(budget=1):
        outcome = in_a_thread(late, daemon=daemon)
    with afterwards(), pytest.raises(evenhand.JudgeError, match="has ended"):
        ended.set()
        outcome.result()
    assert not server.calls


def test_a_thread_that_runs_later_contexts_is_not_held_to_the_run_that_started_it(lazy_worker):
    """anyio's worker threads, and so FastAPI's, do their work in a copy of the caller's context."""
    ask = lazy_worker(queue.SimpleQueue)
    with evenhand.run(budget=0):
        ask(time.time)
    context = contextvars.copy_context()
    assert ask(lambda: context.run(judge, "In no run")) == 0.8


def test_a_thread_pools_tasks_that_are_left_are_refused_and_later_ones_are_not(server):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(abs, -1).result()
        with evenhand.run(budget=1):
            left = [pool.submit(judge_once_there_is, "go", text) for text in "ab"]
        later = pool.submit(judge, "Later")
        Path("go").touch()
        assert [type(each.exception()) for each in left] == [evenhand.JudgeError] * 2
        assert later.result() == 0.8 and len(server.calls) == 1


@pytest.mark.parametrize("method", START_METHODS)
def test_a_process_pools_tasks_that_are_left_stay_capped_and_later_ones_do_not(server, project, method):
    with evenhand.run():
        judge("So that no process forks while a thread imports the SDK")
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        with evenhand.run(budget=0):
            left = [pool.submit(judge_once_there_is, project / "go", text) for text in "ab"]
        with evenhand.run():
            later = pool.submit(judge, "Later")
            (project / "go").touch()
            assert [each.result() for each in (*left, later)] == [None, None, 0.8]
        assert pool.submit(judge, "In no run").result() == 0.8


def test_a_process_that_outlives_its_run_stays_capped(server, project):
    process = multiprocessing.get_context("spawn").Process(target=judge_once_there_is, args=[project / "go", "Late"])
    with evenhand.run(budget=0):
        process.start()
    with evenhand.run():
        (project / "go").touch()
        process.join()
    assert process.exitcode == 0 and not server.calls
