"""Carrying the current run into threads and child processes, which Python starts with an empty context.

A spawned worker imports this module for every task, so it imports nothing of evenhand's.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any

carried: ContextVar[Any] = ContextVar("evenhand_run", default=None)
"""The current run or, in a child process, the ticket with which to join it."""

run_finders: list[Callable[[], Any]] = [carried.get]
"""The last one finds the run for a child process, which may be a test suite's that no context holds."""

_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


@dataclass
class Within:
    """A function that is called within a run. With None, it is outside whatever run its worker was started in."""

    run: Any
    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        carry_runs()  # A spawned process starts without it.
        token = carried.set(self.run)
        try:
            return self.function(*args, **kwargs)
        finally:
            carried.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        return Within, (getattr(self.run, "ticket", self.run), self.function)


@cache
def carry_runs() -> None:
    """From now on, a thread or process is in the run that starts it, and a pool's task in the run that submits it.

    The standard library has no hook for either, so its methods are wrapped, as tracing libraries do.
    """
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing.pool import Pool
    from multiprocessing.process import BaseProcess
    from threading import Thread

    def surrounding_run() -> Any:
        return run_finders[-1]()

    _wrap_start(Thread, carried.get)
    _wrap_start(BaseProcess, surrounding_run)
    _wrap_submit(ThreadPoolExecutor, "submit", carried.get)
    _wrap_submit(ProcessPoolExecutor, "submit", surrounding_run)
    for name in _POOL_METHODS:
        _wrap_submit(Pool, name, surrounding_run)


def _wrap_start(kind: Any, find_run: Callable[[], Any]) -> None:
    original = kind.start

    @wraps(original)
    def start(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if run := find_run():
            self.run = Within(run, self.run)
        return original(self, *args, **kwargs)

    kind.start = start


def _wrap_submit(kind: Any, name: str, find_run: Callable[[], Any]) -> None:
    original = getattr(kind, name)

    @wraps(original)
    def submit(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not args and "func" in kwargs:  # A `Pool` also takes its function by name.
            return original(self, **kwargs | {"func": Within(find_run(), kwargs["func"])})
        return original(self, Within(find_run(), args[0]), *args[1:], **kwargs)

    setattr(kind, name, submit)
