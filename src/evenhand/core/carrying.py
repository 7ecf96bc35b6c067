"""Carrying a run into the threads, processes and pools that work for it, by wrapping the standard library.

Python starts each of these with an empty context, and has no hook for their start. A run that is the whole process's
needs none of this. The wrappers are installed only where a budget could not hold without them: when a run is one of
several, as in a server, or when work outlives the block of a limited run.

A spawned worker imports this module for every task, so it imports nothing heavy.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum
from functools import wraps
from multiprocessing.process import BaseProcess
from types import MethodType
from typing import Any, TypedDict
from weakref import WeakKeyDictionary

from evenhand.core.errors import EvenhandError
from evenhand.core.host import inherited_state
from evenhand.core.queues import note_items

HANDOVER_KEY = "evenhand_run"
NO_TICKET = b""
"""In place of a ticket, it tells a child process that it is in no run."""
UNKNOWN_RUN = b"unknown"
"""In place of a run or a ticket, it marks work that could be either of two runs', and so is refused."""

SPLIT_BLOCK = (
    "A run's block must begin and end in one thread or task, or its limits cover nothing. A plain generator that "
    "yields inside the block, such as a FastAPI dependency or a streamed response, is resumed in another. "
    "Make it `async def`, and use `async with evenhand.run(...)`."
)

EXECUTOR_MODULES = (
    "concurrent.futures.thread",
    "concurrent.futures.process",
    "loky.process_executor",
    "joblib.externals.loky.process_executor",
)
"""The modules of the executors that work on this machine. Any other may have no evenhand where its tasks go."""

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")
_POOL_FUNCTIONS = {0: "func", 3: "callback", 4: "error_callback"}  # Those methods' arguments, by position.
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


@dataclass(frozen=True, slots=True)
class _TakenWork:
    """The queue whose item has moved a worker to another run, and what the worker carried before any item did."""

    queue: Any
    carried_before: Any


carried: ContextVar[Any] = ContextVar("evenhand_run", default=None)
"""The run of this context, `Outside.ANY_RUN` or, in a pool's worker process, the ticket with which to join a run."""

_taken: ContextVar[_TakenWork | None] = ContextVar("evenhand_taken", default=None)
_opener: ContextVar[object] = ContextVar("evenhand_opener", default=None)
"""The thread or task that opened this context's run. No item moves it to another."""

_find_run: Callable[[], Any] = carried.get
_choose_run: Callable[[QueuedWork, Any], Any] | None = None
_installing = threading.Lock()
_wrapped = False


def is_carrying() -> bool:
    """Return whether the wrappers are installed."""
    return _wrapped


def carry_runs(
    find_run: Callable[[], Any] | None = None, choose_run: Callable[[QueuedWork, Any], Any] | None = None
) -> None:
    """From now on, put each thread, process, program, task, callback and queued item in the run that gives it.

    Args:
        find_run: Returns the caller's run, or None, and never opens one. By default it is the context's run.
        choose_run: Gets an item and the run of the worker that took it, and returns the run to do the work in. By
            default it is the item's run, if that has one.
    """
    global _find_run, _choose_run, _wrapped
    _find_run = find_run or _find_run
    _choose_run = choose_run or _choose_run
    if _wrapped:
        return
    with _installing:
        if not _wrapped:
            _wrap_standard_library()
            _wrapped = True


@contextmanager
def within(run: Any, *, opened_here: bool = False) -> Iterator[None]:
    """Make a run, a ticket or no run the one that this context carries, until the block ends.

    Raises:
        EvenhandError: If the block ends in another context.
    """
    tokens = [carried.set(Outside.ANY_RUN if run is None else run), _taken.set(None)]
    if opened_here:
        tokens.append(_opener.set(_thread_or_task()))
    try:
        yield
    finally:
        try:
            for token in tokens:
                token.var.reset(token)
        except ValueError:
            raise EvenhandError(SPLIT_BLOCK) from None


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
    """A pool's task or a callback, which is called within the run that gave it. Pickling makes the run a ticket."""

    run: Any
    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with within(self.run):
            return self.function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive_task, (_ticket_for(self.run), self.function)


def _receive_task(ticket: bytes, function: Callable[..., Any]) -> PoolTask:
    carry_runs()  # A worker process starts without the wrappers, and the task may start threads there.
    return PoolTask(ticket, function)


def _wrap_standard_library() -> None:
    from concurrent.futures import Executor, Future
    from multiprocessing.pool import Pool
    from subprocess import Popen

    _wrap_thread_start(threading.Thread)
    if "start" in vars(threading.Timer):  # OpenTelemetry gives it a `start` that no longer calls `Thread.start`.
        _wrap_thread_start(threading.Timer)
    _wrap_process_start()
    _wrap_program_start(Popen)
    _wrap_executors(Executor)
    _wrap_functions(Future, "add_done_callback", {0: "fn"})
    for name in _POOL_METHODS:
        _wrap_functions(Pool, name, _POOL_FUNCTIONS)
    note_items(_note_origin, _move_to_origin)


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
        try:
            with within(run):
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


def _wrap_executors(base: Any) -> None:
    """Wrap the executors that have been imported, and those that will be."""

    def wrap(executor_class: Any) -> None:
        if executor_class.__module__ in EXECUTOR_MODULES:
            _wrap_functions(executor_class, "submit", {0: None})

    def init_subclass(executor_class: Any, /, **kwargs: Any) -> None:
        super(base, executor_class).__init_subclass__(**kwargs)
        wrap(executor_class)

    base.__init_subclass__ = classmethod(init_subclass)
    for each in base.__subclasses__():
        wrap(each)


def _wrap_functions(owner: Any, method: str, names: Mapping[int, str | None]) -> None:
    """Tie the functions that a method is given to the caller's run. `names` has each one's position and any name."""
    original = getattr(owner, method)

    @wraps(original)
    def give(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        run, positional = _find_run(), list(args)
        for position, name in names.items():
            if position < len(args) and args[position] is not None:
                positional[position] = PoolTask(run, args[position])
            elif name and kwargs.get(name) is not None:
                kwargs[name] = PoolTask(run, kwargs[name])
        return original(self, *positional, **kwargs)

    setattr(owner, method, give)


def _note_origin(queue: Any) -> QueuedWork | None:
    """Return the origin of an item that is being put. It has none if it is only being given back."""
    run, borrowers, putter = _find_run(), _borrowers(queue), _thread_or_task()
    if putter in borrowers and borrowers[putter] is run:
        return None
    return QueuedWork(run, time.perf_counter())


def _move_to_origin(queue: Any, origin: QueuedWork | None) -> None:
    """Put the thread or task that has taken an item in that item's run, until it takes the next."""
    taken, taker = _taken.get(), _thread_or_task()
    if taken is not None and taken.queue is queue:
        carried.set(taken.carried_before)
        _taken.set(taken := None)
    run = own = _find_run()
    if origin is not None and taker is not _opener.get():
        run = _choose_run(origin, own) if _choose_run else origin.run or own
    if run is own and (own is None or origin is None or origin.run is not own):
        # A queue may also lend things, such as clients. One that is given back must not look like this run's work.
        _borrowers(queue)[taker] = own
        return
    _borrowers(queue).pop(taker, None)
    if run is not carried.get():
        _taken.set(_TakenWork(queue, taken.carried_before if taken else carried.get()))
        carried.set(Outside.ANY_RUN if run is None else run)


def _borrowers(queue: Any) -> WeakKeyDictionary[Any, Any]:
    """Return the threads and tasks whose last item from a queue was no work of its origin's, each with its run."""
    if "_evenhand_borrowers" not in vars(queue):
        queue._evenhand_borrowers = WeakKeyDictionary()
    borrowers: WeakKeyDictionary[Any, Any] = queue._evenhand_borrowers
    return borrowers


def _thread_or_task() -> object:
    asyncio = sys.modules.get("asyncio")
    task = asyncio.current_task() if asyncio and asyncio._get_running_loop() else None
    return task or threading.current_thread()
