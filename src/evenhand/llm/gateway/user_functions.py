"""Calling users' own functions from the event loop, so that no way of ending one can stop the loop or the job."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")


class AbruptExit(Exception):
    """An ordinary exception that carries one which asyncio cannot, such as the `SystemExit` of `sys.exit()`."""

    def __init__(self, original: BaseException) -> None:
        super().__init__(original)
        self.original = original

    def __str__(self) -> str:
        return repr(self.original)

    __repr__ = __str__


async def call_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, plain or async. A plain one gets a thread, so that it may block, even on evenhand.

    Whatever it raises comes out as an `Exception`, apart from a real Ctrl-C or cancellation.
    """
    with containing_exits():
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        returned = await asyncio.to_thread(call_in_worker, lambda: function(*args, **kwargs))
        return await returned if inspect.isawaitable(returned) else returned


def call_in_worker(call: Callable[[], T]) -> T:
    """Make a call in a worker thread, which no Ctrl-C or cancellation reaches, so any exit is the function's own."""
    try:
        return call()
    except BaseException as error:
        if _is_ordinary(error):
            raise
        raise AbruptExit(error) from error


@contextmanager
def containing_exits() -> Iterator[None]:
    """Turn an exit that users' code raises in the block into `AbruptExit`. The block must be inside a task."""
    try:
        yield
    except BaseException as error:
        if _is_ordinary(error) or _is_from_outside(error):
            raise
        raise AbruptExit(error) from error


@contextmanager
def releasing_exits() -> Iterator[None]:
    """Raise the original of an `AbruptExit` again, for a call that the user made and evenhand only passed on."""
    try:
        yield
    except AbruptExit as error:
        raise error.original from None


def _is_ordinary(error: BaseException) -> bool:
    # A future refuses to carry StopIteration, and whoever awaits it then waits for ever.
    return isinstance(error, Exception) and not isinstance(error, StopIteration)


def _is_from_outside(error: BaseException) -> bool:
    """Return whether this is a real Ctrl-C, the cancellation of the running task, or the closing of its coroutine."""
    if isinstance(error, KeyboardInterrupt):
        return threading.current_thread() is threading.main_thread()
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return isinstance(error, GeneratorExit)
