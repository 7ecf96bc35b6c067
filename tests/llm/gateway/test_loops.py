"""The background loops: nothing hangs, nothing waits for another job, and no loop of the user's is frozen."""

import _thread
import asyncio
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

import evenhand
from evenhand.llm.gateway import blocking, gather, loop, together
from evenhand.store.connections import run_script
from evenhand.store.database import Database
from evenhand.store.records import FILE_NAME
from tests.support.workers import judge

RUBRIC = evenhand.Rubric("Is it polite?")
PATIENCE = 30  # Seconds. Only a test that is failing waits so long.


class Odd(BaseException):
    pass


@pytest.fixture
def fresh_loops(monkeypatch):
    monkeypatch.setattr(loop, "_by_process", {})


def held_replies(server):
    """Make the server hold every reply until the event that this returns is set."""
    release, answer = threading.Event(), server.handler

    async def hold(call):
        await asyncio.to_thread(release.wait, PATIENCE)
        return answer(call)

    server.handler = hold
    return release


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("where", ["job", "part", "row", "shared loop"])
@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, Odd])
def test_an_exit_in_any_task_reaches_the_caller_and_leaves_the_loops_running(where, kind):
    async def leave(*_):
        raise kind

    job = {
        "job": leave,
        "part": lambda: together([leave(), asyncio.sleep(PATIENCE)]),
        "row": lambda: gather(range(3), leave),
        "shared loop": lambda: loop.on_shared_loop(leave()),
    }[where]
    with pytest.raises(kind):
        blocking(job)()
    assert judge("Afterwards") == 0.8


def test_a_loop_goes_on_after_a_callback_exits_or_code_stops_it():
    async def sabotage():
        asyncio.get_running_loop().call_soon(sys.exit)
        await asyncio.sleep(0.01)
        asyncio.get_running_loop().stop()
        await asyncio.sleep(0.01)
        return "alive"

    assert blocking(sabotage)() == "alive"


def test_a_loop_that_dies_is_an_error_for_those_who_wait_and_those_who_come_later(fresh_loops):
    async def break_the_selector():
        def fail(timeout):
            raise OSError("Bad file descriptor")

        asyncio.get_running_loop()._selector.select = fail
        await asyncio.Event().wait()

    with pytest.raises(evenhand.EvenhandError, match=r"has died.*Bad file descriptor"):
        blocking(break_the_selector)()
    assert evenhand.score("exact_match", "A new job loop", expected="A new job loop")
    with pytest.raises(evenhand.EvenhandError, match="has died"):
        blocking(loop.on_shared_loop)(break_the_selector())
    with pytest.raises(evenhand.EvenhandError, match="has died"):
        judge("Too late")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("thread", ["store", "job", "calls"])
def test_a_thread_that_another_librarys_wrapper_kills_is_an_error(fresh_loops, monkeypatch, thread):
    original = threading.Thread.run

    def faulty(self):
        if self.name.startswith(f"evenhand-{thread}"):
            raise TypeError("A fault in a wrapper")
        original(self)

    monkeypatch.setattr(threading.Thread, "run", faulty)
    with pytest.raises(evenhand.EvenhandError, match="died as it started"):
        judge("Hello")


def test_a_job_that_is_reading_its_rows_holds_up_no_other_thread():
    reading, judged = threading.Event(), threading.Event()

    def rows():
        reading.set()
        yield {"output": "A row", "expected": "A row" if judged.wait(PATIENCE) else "It waited"}

    with ThreadPoolExecutor(1) as elsewhere:
        job = elsewhere.submit(evenhand.score_file, rows(), "exact_match")
        assert reading.wait(PATIENCE) and judge("Meanwhile") == 0.8
        judged.set()
        assert job.result().metrics["exact_match"].passed == 1


def test_jobs_in_turn_share_a_loop_and_so_do_the_calls_from_a_jobs_own_threads():
    async def own_loop():
        return asyncio.get_running_loop()

    async def own_and_nested():
        return await own_loop(), await asyncio.to_thread(blocking(own_loop))

    assert len({*blocking(own_and_nested)(), blocking(own_loop)(), blocking(own_loop)()}) == 1


def test_more_threads_than_job_loops_all_get_their_turn(fresh_loops, monkeypatch):
    monkeypatch.setattr(loop, "MOST_JOB_LOOPS", 2)
    all_started = threading.Barrier(4)

    async def meet():
        await asyncio.to_thread(all_started.wait, PATIENCE)
        return asyncio.get_running_loop()

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda _: blocking(meet)(), range(4)))) == 2


def press_ctrl_c_as_on_windows(when):
    """`interrupt_main` sends no signal. So, like Ctrl-C on Windows, it does not end a wait that has no time-out."""

    def press():
        while not when():
            time.sleep(0.01)
        time.sleep(0.05)
        _thread.interrupt_main()

    threading.Thread(target=press, daemon=True).start()


def test_ctrl_c_on_windows_stops_a_job(server):
    server.latency = 0.1
    press_ctrl_c_as_on_windows(when=lambda: server.calls)
    with pytest.raises(KeyboardInterrupt), evenhand.run(max_concurrency=1) as run:
        evenhand.score_file([{"output": f"Row {number}"} for number in range(100)], RUBRIC, "gpt-4o")
    assert run.usage.calls == len(server.calls) < 50
    assert evenhand.load_run(run.id).info.status == "interrupted"


@pytest.mark.parametrize("waiting_for", ["a write", "the close"])
def test_ctrl_c_on_windows_ends_a_wait_for_the_store(project, waiting_for):
    database = Database(project / "x.sqlite3", [partial(run_script, "CREATE TABLE numbers (n);")])
    release = threading.Event()
    write = database.write(lambda _: release.wait(PATIENCE))
    with pytest.raises(KeyboardInterrupt):
        press_ctrl_c_as_on_windows(when=lambda: True)
        write.result() if waiting_for == "a write" else database.close()
    assert not write.done()
    release.set()
    database.close()


async def abandon_a_call(server):
    """Start a call, and stop waiting for it once it has been sent, as a handler that times out does."""
    call = asyncio.create_task(evenhand.ascore(RUBRIC, "Abandoned", judge="gpt-4o"))
    await until(lambda: server.calls)
    call.cancel()


def assert_stored_and_booked(run, server):
    stored = evenhand.load_run(run.id)
    assert run.usage.spent == stored.usage.spent == pytest.approx(server.bill) and server.bill > 0
    with evenhand.run(offline=True):
        assert judge("Abandoned") == 0.8


async def test_async_with_waits_for_a_paid_reply_while_the_loop_goes_on(server):
    release, runs = held_replies(server), []

    async def handler():
        async with evenhand.run(budget=1) as run:
            runs.append(run)
            await abandon_a_call(server)

    handling = asyncio.create_task(handler())
    await until(lambda: runs and runs[0].stopped)
    await asyncio.sleep(0.05)
    assert not handling.done()
    release.set()
    await handling
    assert evenhand.load_run(runs[0].id).info.status == "done"
    assert_stored_and_booked(runs[0], server)


@pytest.mark.parametrize("way", ["plain with", "cancelled async with"])
async def test_a_handler_that_cannot_wait_leaves_its_run_to_close_in_the_background(server, monkeypatch, way):
    monkeypatch.setattr("evenhand.llm.gateway.runs.GRACE_SECONDS", 0.1)  # Nobody is kept waiting, so it is no limit.
    release, runs = held_replies(server), []

    async def plain():
        with evenhand.run(budget=1) as run:
            runs.append(run)
            await abandon_a_call(server)

    async def cancelled():
        async with evenhand.run(budget=1) as run:
            runs.append(run)
            await abandon_a_call(server)
            asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)

    await asyncio.wait([asyncio.create_task(plain() if way == "plain with" else cancelled())])
    await asyncio.sleep(0.3)
    assert not runs[0].ended
    release.set()
    await until(lambda: runs[0].ended)
    await until(lambda: not any(thread.name == "evenhand-closing" for thread in threading.enumerate()))
    assert evenhand.load_run(runs[0].id).info.status == "done"
    assert_stored_and_booked(runs[0], server)


async def test_async_with_opens_a_run_without_freezing_the_loop_on_a_lock(project):
    async def handler():
        async with evenhand.run(budget=0):
            return (await evenhand.ascore(RUBRIC, "Hello", judge="gpt-4o")).error

    await handler()
    with closing(sqlite3.connect(project / ".evenhand" / FILE_NAME, isolation_level=None)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        handling = asyncio.create_task(handler())
        await asyncio.sleep(0.1)
        assert not handling.done()
        rival.execute("ROLLBACK")
    assert "budget" in await handling


async def test_an_error_in_an_async_block_is_raised_and_recorded():
    with pytest.raises(ZeroDivisionError):
        async with evenhand.run() as run:
            await evenhand.ascore(RUBRIC, "Hello", judge="gpt-4o")
            raise ZeroDivisionError
    assert evenhand.load_run(run.id).info.status == "failed"
