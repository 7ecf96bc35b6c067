"""The record of one run of a program: the calls of its steps and of its tools."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

from evenhand.core.errors import InputError
from evenhand.core.secrets import hide, hide_fields
from evenhand.core.text import json_form
from evenhand.jobs.optimize.prompts import Prompt
from evenhand.judging.judges.base import JudgeLike

ToolT = TypeVar("ToolT", bound=Callable[..., Any])

_PRIVATE_ARGUMENT = re.compile(
    r"self|cls|(.*_)?(api_?key|secret|password|token|authorization|credentials?)", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class StepInput:
    """The arguments of one call of a step, and the message that its function made of them."""

    arguments: Mapping[str, Any]
    message: str

    def __post_init__(self) -> None:
        hide_fields(self, ("arguments", "message"))


@dataclass(frozen=True, slots=True)
class StepEvent:
    """One call of a step, with the model's reply."""

    step: str
    input: StepInput
    reply: str

    def trajectory_entry(self) -> dict[str, Any]:
        """Return the call as a metric sees it in `trajectory`."""
        return {"step": self.step, "input": self.input.message, "output": self.reply}


@dataclass(slots=True)
class ToolEvent:
    """One call of a `@tool`. Its result or error is filled in when the call ends."""

    tool: str
    arguments: Any
    result: Any = None
    error: str | None = None

    def trajectory_entry(self) -> dict[str, Any]:
        """Return the call as a metric sees it in `trajectory`."""
        outcome = {"result": self.result} if self.error is None else {"error": self.error}
        return {"tool": self.tool, "arguments": self.arguments} | outcome


Trace = list[StepEvent | ToolEvent]


@dataclass(slots=True)
class Execution:
    """One run of a program: the model and prompts that it uses, and what has happened so far."""

    model: JudgeLike | None = None
    prompts: Mapping[object, Prompt] = field(default_factory=dict)
    """The prompt for each `Step`."""
    sample: int = 0
    """Sample 0 is run at temperature 0. Any other is drawn at random."""
    trace: Trace = field(default_factory=list)
    failure: str | None = None
    """Why a step got no answer. It is kept as well as raised, because a body may catch it and answer all the same."""
    abandoned: bool = False
    calls: list[asyncio.Future[Any]] = field(default_factory=list)

    def abandon(self) -> None:
        """Cancel the model calls in progress and refuse later ones.

        The thread that runs a body cannot be cancelled, but this keeps it from spending.
        """
        self.abandoned = True
        for call in self.calls:
            if not call.done():
                call.get_loop().call_soon_threadsafe(call.cancel)


current_execution: ContextVar[Execution | None] = ContextVar("evenhand_execution", default=None)


def tool(function: ToolT, /) -> ToolT:
    """Put a function's calls and results in the trace of the program that calls it. Elsewhere it runs as before.

    Args:
        function: A plain or async function. Arguments named like a key, token, secret or password are not traced.
    """
    if not callable(function):
        raise InputError(f"@tool marks a function, not {type(function).__name__}.")
    signature = inspect.signature(function)

    @contextmanager
    def traced(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Iterator[Callable[[Any], Any]]:
        """Add a call to the trace, and yield a function that records its result and hands it back."""
        execution = current_execution.get()
        if execution is None:
            yield lambda result: result
            return
        arguments = signature.bind(*args, **kwargs).arguments
        shown = {name: _snapshot(value) for name, value in arguments.items() if not _PRIVATE_ARGUMENT.fullmatch(name)}
        event = ToolEvent(tool=function.__name__, arguments=shown)
        execution.trace.append(event)

        def record_result(result: Any) -> Any:
            event.result = _snapshot(result)
            return result

        try:
            yield record_result
        except BaseException as error:
            event.error = hide(repr(error))
            raise

    def call(*args: Any, **kwargs: Any) -> Any:
        with traced(args, kwargs) as record_result:
            return record_result(function(*args, **kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with traced(args, kwargs) as record_result:
            return record_result(await function(*args, **kwargs))

    wrapper = acall if inspect.iscoroutinefunction(function) else call
    return cast(ToolT, wraps(function)(wrapper))


def _snapshot(value: Any) -> Any:
    """Copy a value as plain data, because the program may change it before the judge reads it."""
    try:
        return hide(json.loads(json.dumps(value, default=json_form)))
    except (TypeError, ValueError, RecursionError):
        return hide(str(value))
