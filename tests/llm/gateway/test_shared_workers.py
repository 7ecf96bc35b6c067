"""Work belongs to the run that gave it, whichever run its worker was started in."""

import asyncio
import itertools
import multiprocessing
import queue
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from multiprocessing.pool import ThreadPool

import pytest

import evenhand
from tests.support.scripts import run_script
from tests.support.workers import PATIENCE, answer_from_queue, in_a_thread, judge, settle

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
STAND_IN, REAL, REFUSED = 1, 0.8, None
KINDS = ["Queue", "LifoQueue", "PriorityQueue"]
numbers = itertools.count()


def score():
    return judge(f"Text {next(numbers)}")


async def ascore():
    return (await evenhand.ascore(evenhand.Rubric("Polite?"), f"Text {next(numbers)}", judge="gpt-4o")).score


def request(work, **limits):
    """Do some work in a run beside any other, as a server does, and return its result and the run's calls."""

    def handle():
        with evenhand.run(**limits) as run:
            result = work()
        return result, run.usage.calls

    return in_a_thread(handle).result(PATIENCE)


@contextmanager
def open_request(work, **limits):
    """Keep a request open, after it has done some work, until the block ends."""
    worked, release = Future(), threading.Event()
    ended = in_a_thread(lambda: request(lambda: (settle(worked, work), release.wait(PATIENCE)), **limits))
    try:
        yield worked.result(PATIENCE)
    finally:
        release.set()
    assert ended.result()[1] == 0


class Worker:
    def __init__(self, kind="Queue"):
        self.tasks = getattr(queue, kind)()

    def start(self):
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        while True:
            _, future, work = self.tasks.get()
            settle(future, work)

    def give(self, work=score, priority=0):
        self.tasks.put(((priority, next(numbers)), future := Future(), work))
        return future

    def ask(self, work=score):
        return self.give(work).result(PATIENCE)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("started_in", ["an open dry run", "an open run", "an ended run", "no run"])
def test_an_item_belongs_to_the_run_that_queued_it(server, kind, started_in):
    worker, first_request = Worker(kind), nullcontext()
    if started_in == "no run":
        worker.start()
    elif started_in == "an ended run":
        request(worker.start, budget=1)
    else:
        first_request = open_request(worker.start, budget=1, dry_run="dry" in started_in)
    with first_request:
        assert request(worker.ask, budget=1) == (REAL, 1)
        assert request(worker.ask, budget=0) == (REFUSED, 0)
        assert request(worker.ask, dry_run=True) == (STAND_IN, 0)
        assert request(worker.ask) == (REAL, 1)
    assert worker.ask() == REAL and len(server.calls) == 3


@pytest.mark.parametrize("kind", KINDS)
def test_items_keep_their_runs_in_whatever_order_they_are_taken(kind):
    worker = Worker(kind)
    with (
        open_request(lambda: worker.give(priority=2), dry_run=True) as dry,
        open_request(lambda: worker.give(priority=0), budget=0) as poor,
    ):
        outside = worker.give(priority=1)
        worker.start()
        assert [each.result(PATIENCE) for each in (dry, poor, outside)] == [STAND_IN, REFUSED, REAL]


@pytest.mark.parametrize("kind", KINDS)
async def test_an_async_queues_item_belongs_to_the_run_that_queued_it(kind):
    tasks, started = getattr(asyncio, kind)(), asyncio.Event()

    async def serve():
        while True:
            _, future = await tasks.get()
            future.set_result(await ascore())

    async def estimate():
        async with evenhand.run(dry_run=True):
            worker = asyncio.create_task(serve())
            started.set()
            await worker

    async def handle(**limits):
        async with evenhand.run(**limits) as run:
            tasks.put_nowait((next(numbers), future := asyncio.Future()))
            result = await asyncio.wait_for(future, PATIENCE)
        return result, run.usage.calls

    estimating = asyncio.create_task(estimate())
    await started.wait()
    assert await asyncio.gather(handle(budget=1), handle(budget=0)) == [(REAL, 1), (REFUSED, 0)]
    estimating.cancel()
    await asyncio.wait([estimating])


def test_an_item_from_no_run_gets_no_stand_in_and_escapes_no_budget(server):
    dry, poor = Worker(), Worker()
    with open_request(dry.start, dry_run=True), pytest.raises(evenhand.JudgeError, match="not known whether"):
        dry.ask()
    with open_request(poor.start, budget=0):
        assert poor.ask() is REFUSED
    assert not server.calls


def test_a_dry_run_may_drain_a_queue_that_was_filled_before_it():
    worker = Worker()
    by_earlier_run, _ = request(worker.give, budget=0)
    by_no_run = worker.give()
    with open_request(worker.start, dry_run=True):
        assert [each.result(PATIENCE) for each in (by_earlier_run, by_no_run)] == [STAND_IN] * 2


@pytest.mark.parametrize("limits", [{"dry_run": True}, {"budget": 1}], ids=str)
def test_an_older_workers_item_is_refused_once_its_run_has_ended(server, limits):
    worker, ended = Worker(), threading.Event()
    worker.start()
    late, _ = request(lambda: worker.give(lambda: ended.wait(PATIENCE) and score()), **limits)
    ended.set()
    with pytest.raises(evenhand.JudgeError, match="has ended"):
        late.result(PATIENCE)
    assert not server.calls


def test_an_item_that_a_worker_queues_again_keeps_its_run():
    worker = Worker()
    with open_request(worker.start, dry_run=True):
        assert request(lambda: worker.ask(worker.give).result(PATIENCE), budget=1) == (REAL, 1)


@pytest.mark.parametrize("borrower", ["request", "its thread", "a shared worker"])
@pytest.mark.parametrize("filled", ["at the start", "with empty places, in a request"])
def test_borrowing_a_client_from_a_queue_changes_no_run(borrower, filled):
    """urllib3 keeps its connections in the second way."""
    clients, worker = queue.LifoQueue(), Worker()
    request(worker.start, budget=1)

    def with_a_client():
        client = clients.get() or object()
        try:
            return score()
        finally:
            clients.put(client)

    def work():
        if borrower == "its thread":
            return in_a_thread(with_a_client).result()
        return with_a_client() if borrower == "request" else worker.ask(with_a_client)

    if filled == "at the start":
        clients.put(object())
    with open_request(lambda: (clients.empty() and clients.put(None)) or work(), dry_run=True) as first:
        assert first == STAND_IN
        assert [request(work, budget=budget) for budget in (1, 0)] == [(REAL, 1), (REFUSED, 0)]
        assert with_a_client() == REAL
        assert request(work, dry_run=True) == (STAND_IN, 0)


def test_collecting_results_from_a_queue_changes_no_run():
    results = queue.Queue()
    with open_request(lambda: [results.put(each) for each in "ab"], dry_run=True):
        assert results.get() and score() == REAL
        assert request(lambda: results.get() and score(), budget=1) == (REAL, 1)


async def test_a_programs_main_task_collects_results_too():
    results = asyncio.Queue()

    async def produce():
        async with evenhand.run(dry_run=True):
            results.put_nowait(await ascore())

    producer = asyncio.create_task(produce())
    assert await results.get() == STAND_IN
    await producer
    assert await ascore() == REAL


def test_nothing_is_kept_of_the_items_that_a_program_drops():
    request(int)
    tasks = queue.Queue()
    for number in range(1000, 1100):
        tasks.put(number)
        if tasks.qsize() > 3:
            tasks.queue.popleft()
    assert len(tasks._evenhand_notes) < 10


@pytest.mark.parametrize("way", ["future", "callback", "callback by position", "error_callback"])
def test_a_callback_is_in_the_run_that_gave_it(server, way):
    def work():
        go, result = threading.Event(), Future()

        def callback(_):
            settle(result, score)

        if way == "future":
            executor.submit(go.wait).add_done_callback(callback)
        elif way == "callback":
            pool.apply_async(go.wait, callback=callback)
        elif way == "callback by position":
            pool.map_async(go.wait, [PATIENCE], None, callback)
        else:
            pool.apply_async(int, ["No number"], error_callback=callback)
        go.set()
        return result.result(PATIENCE)

    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        executor.submit(int).result()
        assert [request(work, budget=budget) for budget in (0, 1)] == [(REFUSED, 0), (REAL, 1)]
        assert request(work, dry_run=True) == (STAND_IN, 0)
    assert len(server.calls) == 1


JOBLIB = """
    import uuid
    from concurrent.futures import ThreadPoolExecutor

    import evenhand
    from tests.support.workers import judge
    from tests.support.wrappers import changed_methods

    def scores():
        import joblib  # In a server, that is after the wrappers.
        # It gives the later tasks from a callback, as the earlier ones end.
        parallel = joblib.Parallel(2, pre_dispatch=2, batch_size=1)
        return set(parallel(joblib.delayed(judge)(uuid.uuid4().hex) for _ in range(4)))

    def request(**limits):
        with evenhand.run(**limits) as run:
            found = scores()
        return found, run.usage.calls

    def check():
        assert request(dry_run=True) == ({1}, 0)
        assert request(budget=1) == ({0.8}, 4)
        assert request(budget=0) == ({None}, 0)
        assert scores() == {0.8}
        assert request(dry_run=True) == ({1}, 0)
"""


@pytest.mark.parametrize(
    "ending",
    ["check(); assert not changed_methods()", "ThreadPoolExecutor(1).submit(check).result()"],
    ids=["script", "server"],
)
def test_joblibs_reused_workers_are_in_whichever_run_gives_them_work(server, ending):
    run_script(JOBLIB, ending)
    assert len(server.calls) == 8


def test_a_process_gets_no_stand_in_after_its_dry_run(server, project, monkeypatch):
    (temporary := project / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    spawn = multiprocessing.get_context("spawn")
    questions, answers = spawn.Queue(), spawn.Queue()

    def ask(in_own_run):
        questions.put(in_own_run)
        return answers.get(timeout=PATIENCE)

    with evenhand.run(dry_run=True):
        (process := spawn.Process(target=answer_from_queue, args=[questions, answers], daemon=True)).start()
        assert [ask(False), ask(True)] == [STAND_IN] * 2
    assert all("dry run that has ended" in ask(in_own_run) for in_own_run in (False, True))
    process.kill()
    process.join()
    assert not server.calls and not list(temporary.glob("evenhand-dry-run-*"))


def test_a_run_inside_a_dry_run_gives_no_stand_in_after_it(server):
    opened, ended = threading.Event(), threading.Event()

    def inner():
        with evenhand.run(budget=1):
            opened.set()
            ended.wait(PATIENCE)
            return score()

    with evenhand.run(dry_run=True):
        late = in_a_thread(inner)
        opened.wait(PATIENCE)
    ended.set()
    with pytest.raises(evenhand.JudgeError, match="dry run that has ended"):
        late.result(PATIENCE)
    assert not server.calls
