"""Carrying a run into the threads, processes and pools that work for it, by wrapping the standard library.

Python starts each of these with an empty context, and has no hook for their start. A run that is the whole process's
needs none of this. The wrappers are installed only where a budget could not hold without them: when a run is one of
several, as in a server, or when work outlives the block of a limited run.

A spawned worker imports this module for every task, so it imports nothing heavy.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum
from functools import wraps
from multiprocessing.process import BaseProcess
from types import MethodType
from typing import Any, TypedDict

from evenhand.core.host import inherited_state

HANDOVER_KEY = "evenhand_run"
NO_TICKET = b""
"""In place of a ticket, it tells a child process that it is in no run."""

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")
_POPEN_ARGUMENTS_BEFORE_ENV = 10


class Outside(Enum):
    """The mark of work that was given outside any run, even if its thread was started inside one."""

    ANY_RUN = "outside any run"


class Handover(TypedDict):
    """The run that a process hands to the children that it starts."""

    pid: int
    ticket: bytes


@dataclass(frozen=True, slots=True)
class QueuedWork:
    """The run in which an item was put on a queue, and when, by `time.perf_counter`."""

    run: Any
    queued_at: float


carried: ContextVar[Any] = ContextVar("evenhand_run", default=None)
"""The run of this context, `Outside.ANY_RUN` or, in a pool's worker process, the ticket with which to join a run."""

last_taken: ContextVar[QueuedWork | None] = ContextVar("evenhand_last_taken", default=None)
"""Where the item came from that this thread or task last took from a queue."""

_find_run: Callable[[], Any] = carried.get
_installing = threading.Lock()
_wrapped = False


def is_carrying() -> bool:
    """Return whether the wrappers are installed."""
    return _wrapped


def carry_runs(find_run: Callable[[], Any] | None = None) -> None:
    """From now on, put each thread, process, program and pool's task in the run that starts or submits it.

    Args:
        find_run: Returns the caller's run, or None, and never opens one. By default it is the context's run.
    """
    global _find_run, _wrapped
    _find_run = find_run or _find_run
    if _wrapped:
        return
    with _installing:
        if not _wrapped:
            _wrap_standard_library()
            _wrapped = True


def hand_over(handover: Handover | None, process: BaseProcess | None = None) -> None:
    """Give a run to a process that has not started or, by default, to all that this one makes from now on."""
    inherited_state(process)[HANDOVER_KEY] = handover


def current_handover() -> Handover | None:
    """Return what this process hands to its children. Unless it has opened a run, that is what it was handed."""
    return inherited_state().get(HANDOVER_KEY)


def _ticket_for(run: Any) -> bytes:
    if isinstance(run, bytes):
        return run
    if run is not None and run is not Outside.ANY_RUN:
        ticket: bytes = run.ticket
        return ticket
    handover = current_handover()
    return handover["ticket"] if handover else NO_TICKET


@dataclass
class PoolTask:
    """A pool's task, which is called within the run that submitted it. Pickling turns the run into its ticket."""

    run: Any
    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        carry_runs()  # A worker process starts without the wrappers, and the task may start threads there.
        token = carried.set(Outside.ANY_RUN if self.run is None else self.run)
        try:
            return self.function(*args, **kwargs)
        finally:
            carried.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        return PoolTask, (_ticket_for(self.run), self.function)


def _wrap_standard_library() -> None:
    import asyncio
    import queue
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing.pool import Pool
    from subprocess import Popen

    _wrap_thread_start(threading.Thread)
    if "start" in vars(threading.Timer):  # OpenTelemetry gives it a `start` that no longer calls `Thread.start`.
        _wrap_thread_start(threading.Timer)
    _wrap_process_start()
    _wrap_program_start(Popen)
    _wrap_submit(ThreadPoolExecutor, "submit")
    _wrap_submit(ProcessPoolExecutor, "submit")
    for name in _POOL_METHODS:
        _wrap_submit(Pool, name)
    _wrap_queue(asyncio.Queue, "_queue")
    if queue.Queue.__module__ == "queue":  # gevent replaces it with a compiled class.
        _wrap_queue(queue.Queue, "queue")


def _wrap_thread_start(thread_class: Any) -> None:
    original = thread_class.start

    @wraps(original)
    def start(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (run := _find_run()) is not None:
            _run_thread_within(run, self)
        return original(self, *args, **kwargs)

    thread_class.start = start


def _run_thread_within(run: Any, thread: Any) -> None:
    original = thread.run

    def run_within(self: Any) -> Any:
        carried.set(run)
        try:
            return original()
        finally:
            vars(self).pop("run", None)  # It refers to the thread, which could otherwise not be freed at once.

    # It must be a bound method: Sentry takes the function out of `thread.run`, and calls that with the thread.
    thread.run = MethodType(run_within, thread)


def _wrap_process_start() -> None:
    original = BaseProcess.start

    @wraps(original)
    def start(self: BaseProcess) -> None:
        hand_over(Handover(pid=os.getpid(), ticket=_ticket_for(_find_run())), self)
        original(self)

    BaseProcess.start = start  # type: ignore[method-assign]


def _wrap_program_start(popen_class: Any) -> None:
    original = popen_class.__init__

    @wraps(original)
    def init(self: Any, /, *args: Any, **kwargs: Any) -> None:
        variables = getattr(_find_run(), "environment", None)
        if variables and len(args) <= _POPEN_ARGUMENTS_BEFORE_ENV:
            given = kwargs.get("env")
            kwargs["env"] = {**(os.environ if given is None else given), **variables}
        original(self, *args, **kwargs)

    popen_class.__init__ = init


def _wrap_submit(pool_class: Any, name: str) -> None:
    original = getattr(pool_class, name)

    @wraps(original)
    def submit(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args:
            args = (PoolTask(_find_run(), args[0]), *args[1:])
        elif "func" in kwargs:  # A `Pool` also takes its function by name.
            kwargs["func"] = PoolTask(_find_run(), kwargs["func"])
        return original(self, *args, **kwargs)

    setattr(pool_class, name, submit)


def _wrap_queue(queue_class: Any, items_attribute: str) -> None:
    """Note the run of each item beside a first-in, first-out queue. The items themselves are left as they are.

    Queues with another order replace both methods, and so are not affected.
    """
    original_put, original_get = queue_class._put, queue_class._get

    @wraps(original_put)
    def put(self: Any, item: Any) -> None:
        original_put(self, item)
        origins = vars(self).setdefault("_evenhand_origins", deque())
        origins.append(QueuedWork(_find_run(), time.perf_counter()))
        _drop_surplus(origins, len(getattr(self, items_attribute)))

    @wraps(original_get)
    def get(self: Any) -> Any:
        origins = vars(self).get("_evenhand_origins", ())
        waiting = len(getattr(self, items_attribute))
        _drop_surplus(origins, waiting)
        # The oldest items have no origin if they were put before the wrappers were installed.
        last_taken.set(origins.popleft() if origins and len(origins) == waiting else None)
        return original_get(self)

    queue_class._put, queue_class._get = put, get


def _drop_surplus(origins: Any, waiting: int) -> None:
    """Forget the origins of items that left the queue in another way, as when a program clears it."""
    while len(origins) > waiting:
        origins.popleft()
