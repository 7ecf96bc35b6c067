"""A step, which is one model call. Its function only builds the message."""

import asyncio
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, cast, overload

from evenhand.core.calls import Reply, Request
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import Planned, Unscored
from evenhand.core.text import as_text
from evenhand.data.chats.thinking import without_thinking
from evenhand.jobs.optimize.prompts import Prompt
from evenhand.jobs.optimize.returns import Misfit, return_type_of
from evenhand.jobs.optimize.templates import Template, infer_template
from evenhand.jobs.optimize.trace import Execution, StepEvent, StepInput, current_execution
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.registry import resolve_model
from evenhand.llm.gateway import Model, blocking
from evenhand.llm.gateway.model import whole_text
from evenhand.llm.gateway.user_functions import call_function, containing_exits, releasing_exits

P = ParamSpec("P")
R = TypeVar("R")
Chat = list[dict[str, str]]

SAMPLING_TEMPERATURE = 1.0  # For runs of one example that are meant to differ.


class Step(Generic[P, R]):
    """One model call of a program, as `@step` makes it. Calling it sends the message that its function builds.

    If the function returns None or raises `NotImplementedError`, the message is each argument between tags.
    """

    def __init__(self, function: Callable[P, R], max_tokens: int | None = None, model: JudgeLike | None = None) -> None:
        update_wrapper(self, function)
        self.function = function
        self.name = function.__name__
        self.signature = inspect.signature(function)
        self.returns = return_type_of(function)
        self.prompt = Prompt(inspect.getdoc(function) or f"{self.name.replace('_', ' ').strip().capitalize()}.")
        if max_tokens is not None:
            check_at_least("max_tokens", max_tokens, 1)
        self.max_tokens = max_tokens
        self.model = model
        self.active_searches = 0
        """How many optimisers are at work on this step."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if inspect.iscoroutinefunction(self.function):
            return cast(R, self.acall(*args, **kwargs))
        # These two run in the caller's own thread.
        step_input = self._build_input(*args, **kwargs)
        execution = self._current_execution()

        async def acall() -> Any:  # `blocking` gives this name to an async function that should have awaited.
            return await self.asend(step_input, execution)

        return cast(R, blocking(acall)())

    async def acall(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Call the model and return its answer, from async code.

        Args:
            *args: The function's positional arguments.
            **kwargs: The function's keyword arguments.
        """
        # In a search an exit stays contained, because the program may be awaiting this step in a task of its own.
        with nullcontext() if self.active_searches else releasing_exits():
            step_input = await self.abuild_input(*args, **kwargs)
        return await self.asend(step_input, self._current_execution())

    def messages(self, *args: P.args, **kwargs: P.kwargs) -> Chat:
        """Return the chat messages that a call would send. Nothing is sent.

        Args:
            *args: The function's positional arguments.
            **kwargs: The function's keyword arguments.
        """
        return self.chat(self.prompt, args, kwargs)

    def render(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """Return the chat messages that a call would send, as text. Nothing is sent.

        Args:
            *args: The function's positional arguments.
            **kwargs: The function's keyword arguments.
        """
        return render_chat(self.messages(*args, **kwargs))

    async def abuild_input(self, *args: P.args, **kwargs: P.kwargs) -> StepInput:
        """Run the function, whether plain or async, and return its message with the arguments."""
        if not inspect.iscoroutinefunction(self.function):
            return cast(StepInput, await call_function(lambda: self._build_input(*args, **kwargs)))
        try:
            with containing_exits():
                returned = await self.function(*args, **kwargs)
        except NotImplementedError:
            returned = None
        return self._input_from(returned, args, kwargs)

    def chat(self, prompt: Prompt, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Chat:
        """Return the chat messages that a call would send under `prompt`."""
        if inspect.iscoroutinefunction(self.function):
            step_input = blocking(self.abuild_input)(*args, **kwargs)
        else:
            step_input = self._build_input(*args, **kwargs)
        return cast(Chat, to_json_data(self.request(step_input.message, prompt).messages))

    def request(self, message: str, prompt: Prompt, sample: int = 0) -> Request:
        """Return the request for one message. Sample 0 is at temperature 0, and any other is drawn at random."""
        return Request(
            prompt.messages(message, self.returns.reply_format),
            self.name,
            self.returns.schema,
            max_tokens=self.max_tokens,
            keep_cut=self.max_tokens is not None,
            temperature=SAMPLING_TEMPERATURE if sample else 0.0,
            sample=sample,
        )

    def template(self, calls: Sequence[StepInput]) -> Template | None:
        """Return the template that gives the message of all these calls, if there is one."""
        defaults = {
            name: parameter.default
            for name, parameter in self.signature.parameters.items()
            if parameter.default is not parameter.empty
        }
        return infer_template(calls, defaults)

    def resolve_model(self, program_model: JudgeLike | None) -> Model:
        """Return the model that runs this step: its own if it has one, and otherwise the program's."""
        return resolve_model(program_model if self.model is None else self.model)

    async def asend(self, step_input: StepInput, execution: Execution) -> Any:
        """Send a message with the execution's prompt, add the call to its trace, and return the typed answer."""
        if execution.abandoned:
            raise JudgeError("Cancelled.")
        model = self.resolve_model(execution.model)
        model.check()
        request = self.request(step_input.message, execution.prompts.get(self, self.prompt), execution.sample)
        call = asyncio.ensure_future(model.ask(request, self._reply_text))
        execution.calls.append(call)
        outcome = await call
        if isinstance(outcome, Planned):
            return self.returns.stand_in(outcome.stand_in)
        if isinstance(outcome, Unscored):
            execution.failure = f"{self.name} got no answer. {outcome.reason}"
            raise JudgeError(execution.failure)
        execution.trace.append(StepEvent(step=self.name, input=step_input, reply=outcome.value))
        try:
            return self.returns.read(outcome.value)
        except Misfit as error:
            raise Misfit(f"{self.name} got a reply in the wrong form. {error}") from None

    def _reply_text(self, reply: Reply) -> str:
        """Return the text of a reply.

        An empty reply is a bad answer and not a failure, and so is one that ran into the step's own `max_tokens`.
        """
        cut_off_unasked = reply.finish == "length" and not self.max_tokens
        return without_thinking(whole_text(reply) if cut_off_unasked else reply.text)

    def _current_execution(self) -> Execution:
        execution = current_execution.get()
        if execution is not None:
            return execution
        if self.active_searches:
            raise InputError(
                f"{self.name} was called from a thread that does not know which prompt is on trial. "
                "Start it with `pool.submit(contextvars.copy_context().run, ...)`."
            )
        return Execution()

    def _build_input(self, *args: Any, **kwargs: Any) -> StepInput:
        try:
            returned: object = self.function(*args, **kwargs)
        except NotImplementedError:
            returned = None
        return self._input_from(returned, args, kwargs)

    def _input_from(self, returned: object, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> StepInput:
        if not isinstance(returned, str | None):
            raise InputError(f"{self.name} must return the message as a string, not {type(returned).__name__}.")
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        message = _tagged_arguments(bound.arguments) if returned is None else returned
        return StepInput(arguments=bound.arguments, message=message)


@overload
def step(function: Callable[P, R], /) -> Step[P, R]: ...
@overload
def step(
    *, max_tokens: int | None = None, model: JudgeLike | None = None
) -> Callable[[Callable[P, R]], Step[P, R]]: ...
def step(function: Any = None, /, *, max_tokens: int | None = None, model: JudgeLike | None = None) -> Any:
    """Mark one model call of a multi-step program. Its docstring, or else its name, is the instruction.

    Args:
        function: The function that builds the message. Leave it out to give options, as in `@step(max_tokens=300)`.
        max_tokens: Cut the reply there, and return it as it stands.
        model: The model that runs this step. By default it is the program's.
    """
    if max_tokens is not None:
        check_at_least("max_tokens", max_tokens, 1)
    if not isinstance(model, Judge | str | None):
        raise InputError(f"`model` must be a judge or its name, not {type(model).__name__}.")
    if function is None:
        return partial(Step, max_tokens=max_tokens, model=model)
    if not callable(function):
        raise InputError(f"`function` must be a function, not {type(function).__name__}. Write @step(max_tokens=...).")
    return Step(function, max_tokens, model)


def render_chat(messages: Chat) -> str:
    """Return chat messages as text, each under its role."""
    return "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in messages)


def check_at_least(name: str, value: int, lowest: int) -> None:
    """Raise `InputError` unless the option `name` is a whole number from `lowest` up."""
    if not isinstance(value, int) or value < lowest:
        raise InputError(f"{name} must be a whole number from {lowest} up, not {value!r}.")


def _tagged_arguments(arguments: Mapping[str, Any]) -> str:
    """Return each argument between tags with its name. Values are escaped, so none can close or imitate a tag."""
    tag_opening = re.compile(rf"<(?=\s*+/?\s*+(?:{'|'.join(arguments)})\b)", re.IGNORECASE)
    texts = {name: tag_opening.sub("&lt;", as_text(value)) for name, value in arguments.items() if value is not None}
    return "\n\n".join(f"<{name}>\n{text}\n</{name}>" for name, text in texts.items())
