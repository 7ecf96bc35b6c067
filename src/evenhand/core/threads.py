"""Threads that are known to have started, and waits that Ctrl-C can interrupt.

On Windows, before Python 3.14, Ctrl-C does not end a wait that has no time-out. So every wait here is made in short
slices, between which Python can raise `KeyboardInterrupt`.
"""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from typing import TypeVar

from evenhand.core.errors import EvenhandError

T = TypeVar("T")

WAIT_SLICE = 0.1  # Seconds.
THREAD_PREFIX = "evenhand-"


class InterruptibleFuture(Future[T]):
    """A future that can be waited for without a time-out, and still lets Ctrl-C through on every platform."""

    def result(self, timeout: float | None = None) -> T:
        if timeout is None:
            self._wait()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if timeout is None:
            self._wait()
        return super().exception(timeout)

    def _wait(self) -> None:
        while not self.done():
            with suppress(TimeoutError, CancelledError):
                super().exception(WAIT_SLICE)


def start_thread(work: Callable[[], object], name: str, *, daemon: bool = True) -> threading.Thread:
    """Start a thread, and return it once `work` has been reached.

    Other libraries wrap the start of every thread. If such a wrapper fails, the thread dies before it runs our code,
    and whoever relied on it would wait for ever. This raises instead.
    """
    reached = threading.Event()

    def begin() -> None:
        reached.set()
        work()

    thread = threading.Thread(target=begin, name=THREAD_PREFIX + name, daemon=daemon)
    thread.start()
    while not reached.wait(WAIT_SLICE):
        if not thread.is_alive() and not reached.is_set():
            raise EvenhandError(
                f"The thread {thread.name} died as it started. A library that wraps `threading.Thread` is the likely "
                "cause, and its error is on standard error."
            )
    return thread


def call_in_thread(work: Callable[[], T], name: str) -> InterruptibleFuture[T]:
    """Call `work` in a new thread. The call cannot be cancelled, and the process waits for it before it exits."""
    future: InterruptibleFuture[T] = InterruptibleFuture()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    start_thread(call, name, daemon=False)
    return future


def join_thread(thread: threading.Thread) -> None:
    """Wait for a thread to end."""
    while thread.is_alive():
        thread.join(WAIT_SLICE)
