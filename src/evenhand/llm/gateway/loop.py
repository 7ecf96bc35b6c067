"""The event loops that evenhand runs in the background.

Every call to a model is made on the one shared loop, so that connections, limits and calls in flight are common to all
threads and all users' loops. A job that was called in its blocking form runs on a job loop, which it has to itself.
So a job that spends seconds reading or analysing holds up no call and no other job. Side loops keep a target's clock
apart from the reading of its replies.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, Literal, TypeVar

from evenhand.core.errors import EvenhandError
from evenhand.core.threads import THREAD_PREFIX, InterruptibleFuture, start_thread
from evenhand.llm.gateway.greenlets import keep_running_loops_apart, threads_are_greenlets
from evenhand.llm.providers.hosted import close_clients

T = TypeVar("T")

MOST_JOB_LOOPS = 32  # Each takes a thread and three file descriptors. Beyond this, jobs share them.


class BackgroundLoop:
    """An event loop on a thread of its own. If it dies, all that waits for it gets an error."""

    def __init__(self, name: str) -> None:
        self.pid = os.getpid()
        self.failure: str | None = None
        """Why the loop has died, if it has."""
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(ThreadPoolExecutor(thread_name_prefix=f"{THREAD_PREFIX}{name}-worker"))
        # The tasks are held here because a loop keeps only weak references to them.
        self._unfinished: dict[Future[Any], asyncio.Task[Any] | None] = {}
        self._lock = threading.Lock()
        start_thread(self._run, name)

    @property
    def load(self) -> int:
        """The number of submitted coroutines that have not ended."""
        return len(self._unfinished)

    def submit(self, work: Coroutine[Any, Any, T]) -> InterruptibleFuture[T]:
        """Run a coroutine here, in a copy of the caller's context. Cancelling the future cancels the coroutine."""
        future: InterruptibleFuture[T] = InterruptibleFuture()
        with self._lock:
            if self.failure:
                work.close()
                raise EvenhandError(self.failure)
            self._unfinished[future] = None
        self.loop.call_soon_threadsafe(self._start, work, future)
        return future

    def _start(self, work: Coroutine[Any, Any, T], future: Future[T]) -> None:
        def pass_on_cancellation(_: object) -> None:
            if future.cancelled():
                self.loop.call_soon_threadsafe(task.cancel)

        task = self._unfinished[future] = self.loop.create_task(work)
        task.add_done_callback(partial(self._finish, future))
        future.add_done_callback(pass_on_cancellation)

    def _finish(self, future: Future[T], task: asyncio.Task[T]) -> None:
        del self._unfinished[future]  # First, so that the caller's next job finds this loop free.
        with suppress(InvalidStateError):  # The caller has cancelled it.
            if task.cancelled():
                future.cancel()
            elif (error := task.exception()) is not None:
                future.set_exception(error)
            else:
                future.set_result(task.result())

    def _run(self) -> None:
        try:
            while True:
                # asyncio stops the whole loop when a task raises one of these, although the task's waiter gets it too.
                with suppress(SystemExit, KeyboardInterrupt):
                    self.loop.run_forever()
        except BaseException as error:
            self._die(error)

    def _die(self, error: BaseException) -> None:
        with self._lock:
            self.failure = f"An event loop of evenhand's has died, so this call cannot be finished: {error!r}"
            waiting = list(self._unfinished)
        for future in waiting:
            with suppress(InvalidStateError):
                future.set_exception(EvenhandError(self.failure))


class ProcessLoops:
    """The loops of one process, each of which is started when it is first needed."""

    def __init__(self) -> None:
        self.shared: BackgroundLoop | None = None
        self.for_jobs: list[BackgroundLoop] = []
        self.side: dict[str, BackgroundLoop] = {}
        self.lock = threading.RLock()

    def started_shared(self) -> BackgroundLoop:
        if self.shared is None:
            with self.lock:
                if self.shared is None:
                    close_connections_at_exit()
                    if threads_are_greenlets():
                        keep_running_loops_apart()
                    self.shared = BackgroundLoop("calls")
        return self.shared

    def started_side(self, name: str) -> BackgroundLoop:
        if threads_are_greenlets():
            return self.started_shared()
        with self.lock:
            if name not in self.side:
                self.side[name] = BackgroundLoop(name)
            return self.side[name]

    def least_busy(self) -> BackgroundLoop:
        """Return the first idle job loop, so that jobs which follow one another all run on the same one."""
        if threads_are_greenlets():  # They take turns in one real thread, so more loops would gain nothing.
            return self.started_shared()
        self.for_jobs = [each for each in self.for_jobs if not each.failure]
        if all(each.load for each in self.for_jobs) and len(self.for_jobs) < MOST_JOB_LOOPS:
            self.for_jobs.append(BackgroundLoop(f"job-{len(self.for_jobs) + 1}"))
        return min(self.for_jobs, key=lambda each: each.load)


# By process id, because a forked child has no thread to run its parent's loops.
_by_process: dict[int, ProcessLoops] = {}
_job_loop: ContextVar[BackgroundLoop | None] = ContextVar("evenhand_job_loop", default=None)


def _own_loops() -> ProcessLoops:
    pid = os.getpid()
    return _by_process.get(pid) or _by_process.setdefault(pid, ProcessLoops())


def submit_job(work: Coroutine[Any, Any, T]) -> InterruptibleFuture[T]:
    """Start a blocking call's coroutine on a job loop. A call that a job's own threads make joins that job's loop."""
    loops, context = _own_loops(), copy_context()
    with loops.lock:
        chosen = _job_loop.get()
        if chosen is None or chosen.pid != os.getpid():
            with _closed_on_error(work):
                chosen = loops.least_busy()
        context.run(_job_loop.set, chosen)
        return context.run(chosen.submit, work)


async def on_shared_loop(work: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine on the shared loop, from any loop."""
    with _closed_on_error(work):
        shared = _own_loops().started_shared()
    if asyncio.get_running_loop() is shared.loop:
        return await work
    return await asyncio.wrap_future(shared.submit(work))


async def on_side_loop(name: Literal["exchanges", "reading"], work: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine on a loop that does only one kind of work."""
    with _closed_on_error(work):
        side = _own_loops().started_side(name)
    return await asyncio.wrap_future(side.submit(work))


@contextmanager
def _closed_on_error(work: Coroutine[Any, Any, Any]) -> Iterator[None]:
    """Close a coroutine for which no loop could be started, or Python would warn that it was never awaited."""
    try:
        yield
    except BaseException:
        work.close()
        raise


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the event loop that is running in this thread, whoever owns it."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def is_on_own_loop() -> bool:
    """Return whether the caller is running on one of evenhand's loops."""
    loops, running = _own_loops(), running_loop()
    return any(each is not None and each.loop is running for each in (loops.shared, *loops.for_jobs))


def is_on_job_loop() -> bool:
    """Return whether the caller is running on a job loop, where a short wait for the disk holds up no other job."""
    job_loop = _job_loop.get()
    return job_loop is not None and job_loop.loop is running_loop()


def calls_can_finish() -> bool:
    """Return whether calls in flight can go on while this thread waits for them."""
    shared = _own_loops().shared
    return shared is not None and not shared.failure and shared.loop is not running_loop()


@cache
def close_connections_at_exit() -> None:
    """Have the SDKs' connections closed at exit, after any exit hook that is registered later."""
    atexit.register(_close_connections)


def _close_connections() -> None:
    if calls_can_finish():
        with suppress(TimeoutError):
            _own_loops().started_shared().submit(close_clients()).result(timeout=2)
