"""One call to a user's function, of any kind, within a time limit and however it ends."""

import asyncio
import inspect
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from evenhand.core.errors import InputError, JudgeError, SettingsError, StoreError
from evenhand.core.host import inside_metric
from evenhand.core.secrets import hide, secrets_behind
from evenhand.core.target_calls import TargetCall, making
from evenhand.core.text import join_pieces
from evenhand.data.chats.attachments import as_data
from evenhand.data.chats.keys import as_list
from evenhand.data.images.marking import CaseImage, ImageMarker
from evenhand.data.text_parts import with_parts_joined
from evenhand.data.values import to_builtin
from evenhand.jobs.targets.functions.errors import explained
from evenhand.jobs.targets.outages import INTERRUPTED, outage_status

LONGEST_TICK = 1.0  # Seconds.


@dataclass(frozen=True, slots=True)
class CallArguments:
    """What a function is called with, and the question's images, which its answer may repeat by their paths."""

    args: Sequence[Any]
    kwargs: dict[str, Any]
    images: Sequence[CaseImage] = ()
    earlier_trials: int = 0


@dataclass(frozen=True, slots=True)
class Returned:
    """The result of a call that gave a value. It is plain JSON data, and so is the same when it is read back."""

    value: Any
    seconds: float
    images: tuple[CaseImage, ...] = ()
    secrets: Sequence[str] = field(default=(), repr=False)
    """The keys that are hidden in the value. The job may not know them, and a check for a leak needs them."""


@dataclass(frozen=True, slots=True)
class Failed:
    """The result of a call that went wrong by the function's own doing."""

    cause: str
    seconds: float
    timed_out: bool = False
    trajectory: Any = None
    """The steps that it had yielded by then."""
    said: str = ""
    """The text that it had yielded by then."""
    is_unread: bool = False
    """Whether it did return, with something that cannot be read."""


@dataclass(frozen=True, slots=True)
class Outage:
    """The result of a call that was lost through no fault of the function's."""

    cause: str
    trajectory: Any = None
    said: str = ""
    is_crash: bool = False
    """Whether it was lost in a crash for which no other call took the blame."""
    seconds: float | None = None


CallResult = Returned | Failed | Outage
_Broken = TypeVar("_Broken", bound=Failed | Outage)
ThreadRunner = Callable[[Callable[[], None]], object]
"""Starts a piece of blocking work in some other thread."""


class CallInterrupted(asyncio.CancelledError):
    """The cancellation of a call, with the result of each attempt so far."""

    def __init__(self, *results: CallResult) -> None:
        super().__init__()
        self.results = results


def in_new_thread(work: Callable[[], None]) -> None:
    """Give work a thread of its own. A pool would make it queue, and would wait at exit if it hung."""
    threading.Thread(target=work, daemon=True).start()


def timed_out(timeout: float) -> Failed:
    """Return the result of a call that ran out of time."""
    return Failed(f"It gave no output in {timeout:g} s (the setting is timeout).", timeout, timed_out=True)


def with_pieces(result: _Broken, pieces: list[Any]) -> _Broken:
    """Return the result of a call that broke off, with what it had yielded. That was said and done all the same."""
    result = replace(result, said=hide(join_pieces(piece for piece in pieces if isinstance(piece, str))))
    with suppress(Exception):  # Its steps may not be readable.
        result = replace(result, trajectory=hide(as_data(to_builtin(_Pieces(pieces).gathered("trajectory")))))
    return result


def is_async(function: Callable[..., Any]) -> bool:
    """Return whether a function is known, before it is called, to need an event loop."""
    while isinstance(function, partial):
        function = function.func
    candidates = (function, inspect.unwrap(function), type(function).__call__)
    return any(inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each) for each in candidates)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return a function's signature in a form that can be pickled.

    It has no annotations, and a default is None if it was plain data, and `...` if it was any other object.
    """
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        signature = inspect.signature(lambda text, /: None)
    parameters = []
    for parameter in signature.parameters.values():
        default = parameter.default
        if default is not parameter.empty:
            default = None if isinstance(default, str | list | tuple | None) else ...
        parameters.append(inspect.Parameter(parameter.name, parameter.kind, default=default))
    return inspect.Signature(parameters)


class FunctionCall:
    """A call to a function, which may be plain or async, and may return its answer or yield it in pieces.

    Args:
        function: The function.
        arguments: What to call it with.
        run_in_thread: Where a plain function runs.
        on_piece: Is given each piece that it yields, before it goes on.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: CallArguments,
        run_in_thread: ThreadRunner = in_new_thread,
        on_piece: Callable[[Any], None] = lambda piece: None,
    ) -> None:
        self._call = partial(function, *arguments.args, **arguments.kwargs)
        self._known_images = arguments.images
        self._target_call = TargetCall(arguments.earlier_trials)
        self._run_in_thread = run_in_thread
        self._pieces = _Pieces([], on_piece)
        self._seconds = 0.0
        self._seconds_blocking = 0.0
        """How long it kept the event loop to itself."""

    async def result(self, timeout: float) -> CallResult:
        """Make the call. Its seconds include those that reused replies first took, and are infinite if not known.

        An async function that blocks holds up the other calls on its loop. So the time limit is counted in ticks,
        which stop while the loop does, and only the call that blocked is charged for the wait.

        Raises:
            SettingsError, StoreError: If the function's own use of evenhand raised one, as every case would.
            CallInterrupted: If it is cancelled.
        """
        task = asyncio.create_task(self._contained())
        tick = min(timeout / 10, LONGEST_TICK)
        started, waited = time.monotonic(), 0.0
        try:
            while not task.done() and waited < timeout:
                await asyncio.wait([task], timeout=tick)
                waited += tick
            is_late = not task.done() or self._seconds_blocking > timeout
            result = timed_out(timeout) if is_late else task.result()
        except asyncio.CancelledError:
            lost = Outage(INTERRUPTED, seconds=time.monotonic() - started)
            raise CallInterrupted(with_pieces(lost, list(self._pieces.pieces))) from None
        finally:
            task.cancel()
        if not is_late and result.seconds is not None:
            result = replace(result, seconds=result.seconds + self._target_call.seconds_saved)
        return result if isinstance(result, Returned) else with_pieces(result, list(self._pieces.pieces))

    async def _contained(self) -> CallResult:
        inside_metric.set(True)  # What it asks of a judge is its own business, as in a metric.
        try:
            with making(self._target_call):
                value = await self._value()
            if returned_error := _exception_in(value):
                raise returned_error
        except (SettingsError, StoreError, GeneratorExit):
            raise
        except BaseException as error:  # Such as `sys.exit()`, or the cancellation of a task that it awaited.
            if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                raise
            original = error.args[0] if isinstance(error, _RaisedInThread) else error
            return _result_of_error(original, self._seconds)
        try:
            if isinstance(value, _Pieces):
                value = value.joined()
            value = _with_exception_as_error(value)
            marker = ImageMarker(known=self._known_images)
            data = with_parts_joined(as_data(marker.marked(to_builtin(value))))
            # Secrets are hidden here too, as a worker may have loaded keys that the job's process has not.
            hidden = hide(data)
            return Returned(hidden, self._seconds, marker.images, () if hidden is data else secrets_behind(hidden))
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else explained(error)
            return Failed(f"What it returned cannot be judged: {cause}", self._seconds, is_unread=True)

    async def _value(self) -> Any:
        value = await self._called_in_thread()
        started = time.monotonic()
        try:
            if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
                value = await _StepTimer(self._awaited(value), self._add_blocking)
        finally:
            self._seconds += time.monotonic() - started
        return value

    async def _awaited(self, value: Any) -> Any:
        if inspect.isawaitable(value):
            value = await value
        if isinstance(value, AsyncIterator):
            async for piece in value:
                self._pieces.add(piece)
            return self._pieces
        return self._pieces.extended(value) if isinstance(value, Iterator) else value

    async def _called_in_thread(self) -> Any:
        function = self._call.func
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            return self._call()  # None of its code runs yet.
        done: Future[Any] = Future()
        done.set_running_or_notify_cancel()

        def timed_call() -> Any:
            started = time.monotonic()
            try:
                value = self._call()
                is_stream = isinstance(value, Iterator) and not inspect.isawaitable(value)
                return self._pieces.extended(value) if is_stream else value
            finally:
                self._seconds = time.monotonic() - started

        def work() -> None:
            try:
                value = timed_call()
            except (SettingsError, StoreError) as error:
                done.set_exception(error)
            except BaseException as error:
                done.set_exception(_RaisedInThread(error))
            else:
                done.set_result(value)

        self._run_in_thread(partial(copy_context().run, work))
        return await asyncio.wrap_future(done)

    def _add_blocking(self, seconds: float) -> None:
        self._seconds_blocking += seconds


class _RaisedInThread(Exception):
    """Carries any exception through a future, which would refuse a `StopIteration`."""


@dataclass(frozen=True, slots=True)
class _Pieces:
    """All that a function has yielded so far."""

    pieces: list[Any]
    on_piece: Callable[[Any], None] = lambda piece: None

    def add(self, piece: Any) -> None:
        self.pieces.append(piece)
        self.on_piece(piece)

    def extended(self, pieces: Iterator[Any]) -> "_Pieces":
        """Take in more pieces. Those that came before an exception stay."""
        for piece in pieces:
            self.add(piece)
        return self

    def gathered(self, name: str) -> Any:
        """Return all the steps, or all the passages. A list that starts with those so far only repeats them."""
        values = [each[name] for each in self.pieces if isinstance(each, dict) and each.get(name) is not None]
        if len(values) < 2:
            return values[0] if values else None
        items: list[Any] = []
        for more in map(as_list, values):
            items = list(more) if more[: len(items)] == items else [*items, *more]
        return items

    def joined(self) -> Any:
        """Return the texts as one output, with the fields of any dictionary that came among them."""
        texts = []
        fields: dict[str, Any] = {}
        for piece in self.pieces:
            if isinstance(piece, str):
                texts.append(piece)
            elif isinstance(piece, dict) and piece.keys() <= {"context", "trajectory", "cost"}:
                fields |= piece
            elif piece is not None:  # An SDK's last chunk often has no text.
                raise InputError(f"it yielded a {type(piece).__name__}. Yield the text of each piece.")
        fields |= {name: self.gathered(name) for name in ("context", "trajectory") if name in fields}
        return {"output": join_pieces(texts), **fields}


@dataclass(frozen=True, slots=True)
class _StepTimer:
    """Awaits a coroutine, and reports how long each of its steps runs before it lets the event loop go on."""

    coroutine: Awaitable[Any]
    report: Callable[[float], None]

    def __await__(self) -> Generator[Any, Any, Any]:
        steps = self.coroutine.__await__()
        resume: Callable[[], Any] = partial(steps.send, None)
        while True:
            started = time.monotonic()
            try:
                awaited = resume()
            except StopIteration as stop:
                return stop.value
            finally:
                self.report(time.monotonic() - started)
            try:
                resume = partial(steps.send, (yield awaited))
            except BaseException as error:
                resume = partial(steps.throw, error)


def _exception_in(value: Any) -> BaseException | None:
    """Return the exception that a value is or lists, as `gather(return_exceptions=True)` gives. It is no answer."""
    return next((each for each in as_list(value) if isinstance(each, BaseException)), None)


def _with_exception_as_error(value: Any) -> Any:
    """Return a dictionary that holds an exception as one that reports an error. Its steps still count."""
    if not isinstance(value, dict):
        return value
    errors = {key: error for key, each in value.items() if (error := _exception_in(each))}
    if not errors:
        return value
    rest = {key: each for key, each in value.items() if key not in errors}
    return {"output": "", **rest, "error": explained(next(iter(errors.values())))}


def _result_of_error(error: BaseException, seconds: float) -> Failed | Outage:
    if isinstance(error, JudgeError):  # A model that it calls through evenhand failed, or the budget is spent.
        return Outage(str(error), seconds=seconds)
    if status := outage_status(error):
        cause = f"A service that it calls was not available (status {status}). It raised {explained(error)}"
        return Outage(cause, seconds=seconds)
    return Failed(f"It raised {explained(error)}", seconds)
