"""Calling users' own functions and subclasses, so that no way of ending one can stop the loop or the job."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple
from typing import Any, TypeVar

from evenhand.core.calls import CallFailed, Provider, Remedy, Reply, Tokens, UnusableReply
from evenhand.core.errors import EvenhandError, JudgeError, SettingsError
from evenhand.core.secrets import hide
from evenhand.core.text import shorten
from evenhand.llm.gateway.loop import running_loop

T = TypeVar("T")


class AbruptExit(Exception):
    """An ordinary exception that carries one which asyncio cannot, such as the `SystemExit` of `sys.exit()`."""

    def __init__(self, original: BaseException) -> None:
        super().__init__(original)
        self.original = original

    def __str__(self) -> str:
        return repr(self.original)

    __repr__ = __str__


class UserCodeFailed(UnusableReply):
    """A user's subclass raised. If it was reading a reply, the gateway treats that as any other unusable one."""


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
    """Turn an exit that users' code raises in the block into `AbruptExit`."""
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


def is_built_in(instance: object) -> bool:
    """Return whether a metric's or a provider's class is evenhand's own."""
    return type(instance).__module__.startswith("evenhand.")


@contextmanager
def containing_faults(instance: object, name: str, passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Turn what a user's subclass raises in the block into `UserCodeFailed`. A built-in class's bug is not hidden.

    Args:
        instance: The metric or provider that the block calls.
        name: What the message calls it.
        passing: The errors to let through, besides a fault in the input, the settings or the records.
    """
    if is_built_in(instance):
        yield
        return
    try:
        with containing_exits():
            yield
    except passing:
        raise
    except (JudgeError, UnusableReply) as error:
        raise UserCodeFailed(hide(str(error))) from None
    except EvenhandError:
        raise
    except Exception as error:
        raise UserCodeFailed(hide(f"{name} raised {error!r}")) from None


def wrong_return(name: str, returned: object, wanted: str) -> str:
    """Return the message for users' code that returned the wrong thing."""
    return f"{name} returned {shorten(hide(repr(returned)), 80)}, not {wanted}."


def set_up_provider(provider: Provider, step: Callable[[], None]) -> None:
    """Call a provider's `check` or `prepare`. If a user's raises, no call could work, so that is a `SettingsError`."""
    try:
        with containing_faults(provider, provider.name):
            step()
    except UserCodeFailed as failure:
        raise SettingsError(str(failure)) from None


async def attempt(provider: Provider, send: Callable[[], Awaitable[Reply]]) -> Reply:
    """Make one attempt. A user's provider then gives a reply with its keys hidden, or a failure, as ours do."""
    if is_built_in(provider):
        return await send()
    try:
        with containing_faults(provider, provider.name, passing=(CallFailed, TimeoutError, UnusableReply)):
            reply: object = await send()
        if not (isinstance(reply, Reply) and _is_well_formed(reply)):
            raise UserCodeFailed(wrong_return(provider.name, reply, "a Reply with a text, a model and Tokens or None"))
    except UserCodeFailed as failure:
        raise CallFailed(str(failure), Remedy.GIVE_UP, maybe_billed=True) from None
    except CallFailed as failure:
        failure.reason = hide(failure.reason)
        raise
    return hide(reply)


def _is_well_formed(reply: Reply) -> bool:
    if not (isinstance(reply.text, str) and isinstance(reply.model, str) and isinstance(reply.tokens, Tokens | None)):
        return False
    return reply.tokens is None or all(isinstance(count, int) and count >= 0 for count in astuple(reply.tokens))


def _is_ordinary(error: BaseException) -> bool:
    # A future refuses to carry StopIteration, and whoever awaits it then waits for ever.
    return isinstance(error, Exception) and not isinstance(error, StopIteration)


def _is_from_outside(error: BaseException) -> bool:
    """Return whether this is a real Ctrl-C, the cancellation of the running task, or the closing of its coroutine."""
    if isinstance(error, KeyboardInterrupt):
        return threading.current_thread() is threading.main_thread()
    if isinstance(error, asyncio.CancelledError):
        if running_loop() is None:
            return False
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return isinstance(error, GeneratorExit)
