"""A step is one model call. Its function only builds the message."""

import asyncio
import inspect
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, cast, overload

from evenhand.core.calls import Reply, Request
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.outcomes import Answered, Planned
from evenhand.core.text import as_text
from evenhand.gateway import blocking
from evenhand.gateway.blocking import call_function
from evenhand.gateway.model import whole_text
from evenhand.judges.base import JudgeLike
from evenhand.judges.names import resolve_model
from evenhand.tuning.prompts import Prompt

P = ParamSpec("P")
R = TypeVar("R")

EXPLORING = 1.0  # The temperature at which runs of one example differ.


@dataclass(slots=True)
class Execution:
    """One run of a program. Any `sample` but 0 is drawn at random."""

    model: JudgeLike | None = None
    prompts: Mapping["Step[..., Any]", Prompt] = field(default_factory=dict)
    sample: int = 0
    trace: list[dict[str, str]] = field(default_factory=list)
    failure: str | None = None
    """Kept here as well as raised, because a body may catch it and answer all the same."""
    abandoned: bool = False
    calls: list[asyncio.Future[Any]] = field(default_factory=list)

    def abandon(self) -> None:
        """A body's thread cannot be cancelled, but it can be kept from spending."""
        self.abandoned = True
        for call in self.calls:
            if not call.done():
                call.get_loop().call_soon_threadsafe(call.cancel)


executing: ContextVar[Execution | None] = ContextVar("evenhand_execution", default=None)


class Step(Generic[P, R]):
    def __init__(self, function: Callable[P, R], max_tokens: int | None = None) -> None:
        update_wrapper(self, function)
        self.function = function
        self.name = function.__name__
        self.signature = inspect.signature(function)
        self.prompt = Prompt(inspect.getdoc(function) or f"{self.name.replace('_', ' ').strip().capitalize()}.")
        self.max_tokens = None if max_tokens is None else at_least(1, "max_tokens", max_tokens)
        self.searches = 0
        """How many optimisers are at work on it."""
        if self.signature.return_annotation not in (inspect.Signature.empty, str, "str", Any, "Any"):
            raise InputError(
                f"{self.name} returns the model's text, so annotate it `-> str`. "
                "To return anything else, parse that text in a program with steps=[...]."
            )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if inspect.iscoroutinefunction(self.function):
            return cast(R, self.acall(*args, **kwargs))
        message, execution = self._built(*args, **kwargs), self._execution()  # In the caller's own thread.

        async def acall() -> str:  # `blocking` gives this name to an async function that should have awaited.
            return await self.asend(message, execution)

        return cast(R, blocking(acall)())

    async def acall(self, *args: P.args, **kwargs: P.kwargs) -> str:
        return await self.asend(await self.amessage(*args, **kwargs), self._execution())

    async def amessage(self, *args: P.args, **kwargs: P.kwargs) -> str:
        if not inspect.iscoroutinefunction(self.function):
            return str(await call_function(lambda: self._built(*args, **kwargs)))
        try:
            returned = await self.function(*args, **kwargs)
        except NotImplementedError:
            returned = None
        return self._message(returned, args, kwargs)

    def render(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """The request that a call would send."""
        return rendered(self.request(blocking(self.amessage)(*args, **kwargs), self.prompt))

    def request(self, message: str, prompt: Prompt, sample: int = 0) -> Request:
        temperature = EXPLORING if sample else 0.0
        return Request(
            prompt.messages(message), self.name, max_tokens=self.max_tokens, temperature=temperature, sample=sample
        )

    async def asend(self, message: str, execution: Execution) -> str:
        if execution.abandoned:
            raise JudgeError("Cancelled.")
        model = resolve_model(execution.model)
        model.check()
        request = self.request(message, execution.prompts.get(self, self.prompt), execution.sample)
        execution.calls.append(call := asyncio.ensure_future(model.ask(request, self._read)))
        outcome = await call
        if isinstance(outcome, Answered):
            execution.trace.append({"step": self.name, "input": message, "output": outcome.value})
            return outcome.value
        if isinstance(outcome, Planned):
            return outcome.stand_in
        execution.failure = f"{self.name} got no answer. {outcome.reason}"
        raise JudgeError(execution.failure)

    def _read(self, reply: Reply) -> str:
        """An empty answer is a bad answer, not a failure, and so is one that ran into the step's own cap."""
        return whole_text(reply) if reply.finish == "length" and self.max_tokens is None else reply.text

    def _execution(self) -> Execution:
        if (execution := executing.get()) is None and self.searches:
            raise InputError(
                f"{self.name} was called from a thread that does not know which prompt is on trial. "
                "Start it with `pool.submit(contextvars.copy_context().run, ...)`."
            )
        return execution or Execution()

    def _built(self, *args: P.args, **kwargs: P.kwargs) -> str:
        try:
            returned: object = self.function(*args, **kwargs)
        except NotImplementedError:
            returned = None
        return self._message(returned, args, kwargs)

    def _message(self, returned: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> str:
        if isinstance(returned, str):
            return returned
        if returned is not None:
            raise InputError(f"{self.name} must return the message as a string, not {type(returned).__name__}.")
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return labelled(bound.arguments)


@overload
def step(function: Callable[P, R], /) -> Step[P, R]: ...
@overload
def step(*, max_tokens: int | None = None) -> Callable[[Callable[P, R]], Step[P, R]]: ...
def step(function: Any = None, /, *, max_tokens: int | None = None) -> Any:
    """Mark one model call of a multi-step program. Its docstring, or else its name, is the instruction."""
    if max_tokens is not None:
        at_least(1, "max_tokens", max_tokens)
    if function is not None and not callable(function):
        raise InputError(f"`function` must be a function, not {type(function).__name__}. Write @step(max_tokens=...).")
    return (lambda later: Step(later, max_tokens)) if function is None else Step(function, max_tokens)


def labelled(arguments: Mapping[str, Any]) -> str:
    """Each argument between tags with its name, which no value can close or imitate."""
    tag = re.compile(rf"<(?=\s*+/?\s*+(?:{'|'.join(arguments)})\b)", re.IGNORECASE)
    texts = {name: tag.sub("&lt;", as_text(value)) for name, value in arguments.items() if value is not None}
    return "\n\n".join(f"<{name}>\n{text}\n</{name}>" for name, text in texts.items())


def rendered(request: Request) -> str:
    return "\n\n".join(f"[{message.role}]\n{message.content}" for message in request.messages)


def at_least(lowest: int, name: str, value: int) -> int:
    if not isinstance(value, int) or value < lowest:
        raise InputError(f"{name} must be a whole number from {lowest} up, not {value!r}.")
    return value
