"""A step is one model call. Its function only builds the message."""

import asyncio
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, cast, overload

from evenhand.core.calls import Reply, Request
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import Planned, Unscored
from evenhand.core.text import as_text
from evenhand.jobs.optimize.prompts import Prompt
from evenhand.jobs.optimize.returns import Misfit, returns_of, without_thinking
from evenhand.jobs.optimize.templates import Template, template_of
from evenhand.jobs.optimize.trace import Asked, Execution, Turn, executing
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.registry import resolve_model
from evenhand.llm.gateway import Model, blocking
from evenhand.llm.gateway.model import whole_text
from evenhand.llm.gateway.user_functions import call_function, containing_exits, releasing_exits

P = ParamSpec("P")
R = TypeVar("R")
Chat = list[dict[str, str]]

EXPLORING = 1.0  # The temperature at which runs of one example differ.


class Step(Generic[P, R]):
    def __init__(self, function: Callable[P, R], max_tokens: int | None = None, model: JudgeLike | None = None) -> None:
        update_wrapper(self, function)
        self.function = function
        self.name = function.__name__
        self.signature = inspect.signature(function)
        self.returns = returns_of(function)
        self.prompt = Prompt(inspect.getdoc(function) or f"{self.name.replace('_', ' ').strip().capitalize()}.")
        self.max_tokens = None if max_tokens is None else at_least(1, "max_tokens", max_tokens)
        self.model = model
        self.searches = 0
        """How many optimisers are at work on it."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if inspect.iscoroutinefunction(self.function):
            return cast(R, self.acall(*args, **kwargs))
        asked, execution = self._built(*args, **kwargs), self._execution()  # In the caller's own thread.

        async def acall() -> Any:  # `blocking` gives this name to an async function that should have awaited.
            return await self.asend(asked, execution)

        return cast(R, blocking(acall)())

    async def acall(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        # In a search an exit stays contained, because the program may be awaiting this step in a task of its own.
        with nullcontext() if self.searches else releasing_exits():
            asked = await self.asked(*args, **kwargs)
        return await self.asend(asked, self._execution())

    async def asked(self, *args: P.args, **kwargs: P.kwargs) -> Asked:
        if not inspect.iscoroutinefunction(self.function):
            return cast(Asked, await call_function(lambda: self._built(*args, **kwargs)))
        try:
            with containing_exits():
                returned = await self.function(*args, **kwargs)
        except NotImplementedError:
            returned = None
        return self._asked(returned, args, kwargs)

    def messages(self, *args: P.args, **kwargs: P.kwargs) -> Chat:
        """The chat messages that a call would send."""
        return self.chat(self.prompt, args, kwargs)

    def render(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """`messages`, as text."""
        return rendered(self.messages(*args, **kwargs))

    def chat(self, prompt: Prompt, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Chat:
        if inspect.iscoroutinefunction(self.function):
            asked = blocking(self.asked)(*args, **kwargs)
        else:
            asked = self._built(*args, **kwargs)
        return cast(Chat, to_json_data(self.request(asked.message, prompt).messages))

    def request(self, message: str, prompt: Prompt, sample: int = 0) -> Request:
        return Request(
            prompt.messages(message, self.returns.reply_format),
            self.name,
            self.returns.schema,
            max_tokens=self.max_tokens,
            keep_cut=self.max_tokens is not None,
            temperature=EXPLORING if sample else 0.0,
            sample=sample,
        )

    def template(self, calls: Sequence[Asked]) -> Template | None:
        parameters = self.signature.parameters.values()
        return template_of(calls, {each.name: each.default for each in parameters if each.default is not each.empty})

    def model_in(self, programs: JudgeLike | None) -> Model:
        """Its own model comes before the program's."""
        return resolve_model(programs if self.model is None else self.model)

    async def asend(self, asked: Asked, execution: Execution) -> Any:
        if execution.abandoned:
            raise JudgeError("Cancelled.")
        model = self.model_in(execution.model)
        model.check()
        request = self.request(asked.message, execution.prompts.get(self, self.prompt), execution.sample)
        execution.calls.append(call := asyncio.ensure_future(model.ask(request, self._read)))
        outcome = await call
        if isinstance(outcome, Planned):
            return self.returns.stand_in(outcome.stand_in)
        if isinstance(outcome, Unscored):
            execution.failure = f"{self.name} got no answer. {outcome.reason}"
            raise JudgeError(execution.failure)
        execution.trace.append(Turn(self.name, asked, outcome.value))
        try:
            return self.returns.read(outcome.value)
        except Misfit as error:
            raise Misfit(f"{self.name} got a reply in the wrong form. {error}") from None

    def _read(self, reply: Reply) -> str:
        """An empty answer is a bad answer, not a failure, and so is one that ran into the step's own cap."""
        return without_thinking(whole_text(reply) if reply.finish == "length" and not self.max_tokens else reply.text)

    def _execution(self) -> Execution:
        if (execution := executing.get()) is None and self.searches:
            raise InputError(
                f"{self.name} was called from a thread that does not know which prompt is on trial. "
                "Start it with `pool.submit(contextvars.copy_context().run, ...)`."
            )
        return execution or Execution()

    def _built(self, *args: Any, **kwargs: Any) -> Asked:
        try:
            returned: object = self.function(*args, **kwargs)
        except NotImplementedError:
            returned = None
        return self._asked(returned, args, kwargs)

    def _asked(self, returned: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Asked:
        if not isinstance(returned, str | None):
            raise InputError(f"{self.name} must return the message as a string, not {type(returned).__name__}.")
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return Asked(bound.arguments, labelled(bound.arguments) if returned is None else returned)


@overload
def step(function: Callable[P, R], /) -> Step[P, R]: ...
@overload
def step(
    *, max_tokens: int | None = None, model: JudgeLike | None = None
) -> Callable[[Callable[P, R]], Step[P, R]]: ...
def step(function: Any = None, /, *, max_tokens: int | None = None, model: JudgeLike | None = None) -> Any:
    """Mark one model call of a multi-step program. Its docstring, or else its name, is the instruction."""
    if max_tokens is not None:
        at_least(1, "max_tokens", max_tokens)
    if not isinstance(model, Judge | str | None):
        raise InputError(f"`model` must be a judge or its name, not {type(model).__name__}.")
    if function is not None and not callable(function):
        raise InputError(f"`function` must be a function, not {type(function).__name__}. Write @step(max_tokens=...).")
    return (lambda later: Step(later, max_tokens, model)) if function is None else Step(function, max_tokens, model)


def labelled(arguments: Mapping[str, Any]) -> str:
    """Each argument between tags with its name, which no value can close or imitate."""
    tag = re.compile(rf"<(?=\s*+/?\s*+(?:{'|'.join(arguments)})\b)", re.IGNORECASE)
    texts = {name: tag.sub("&lt;", as_text(value)) for name, value in arguments.items() if value is not None}
    return "\n\n".join(f"<{name}>\n{text}\n</{name}>" for name, text in texts.items())


def rendered(messages: Chat) -> str:
    return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in messages)


def at_least(lowest: int, name: str, value: int) -> int:
    if not isinstance(value, int) or value < lowest:
        raise InputError(f"{name} must be a whole number from {lowest} up, not {value!r}.")
    return value
