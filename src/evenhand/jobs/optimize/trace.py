"""What happened in one run of a program: its steps' turns and its tools' calls."""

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

Function = TypeVar("Function", bound=Callable[..., Any])

_NOT_SHOWN = re.compile(r"self|cls|(.*_)?(api_?key|secret|password|token|authorization|credentials?)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Asked:
    """A step's arguments, and the message that its function made of them."""

    arguments: Mapping[str, Any]
    message: str

    def __post_init__(self) -> None:
        hide_fields(self, ("arguments", "message"))


@dataclass(frozen=True, slots=True)
class Turn:
    step: str
    asked: Asked
    reply: str

    def entry(self) -> dict[str, Any]:
        return {"step": self.step, "input": self.asked.message, "output": self.reply}


@dataclass(slots=True)
class ToolCall:
    tool: str
    arguments: Any
    result: Any = None
    error: str | None = None

    def entry(self) -> dict[str, Any]:
        ended = {"result": self.result} if self.error is None else {"error": self.error}
        return {"tool": self.tool, "arguments": self.arguments} | ended


Trace = list[Turn | ToolCall]


@dataclass(slots=True)
class Execution:
    """One run of a program. Any `sample` but 0 is drawn at random."""

    model: JudgeLike | None = None
    prompts: Mapping[object, Prompt] = field(default_factory=dict)
    """By step."""
    sample: int = 0
    trace: Trace = field(default_factory=list)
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


def tool(function: Function, /) -> Function:
    """Put a function's calls and results in the trace of the program that calls it. Elsewhere it runs as before."""
    if not callable(function):
        raise InputError(f"@tool marks a function, not {type(function).__name__}.")
    signature = inspect.signature(function)

    @contextmanager
    def traced(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Iterator[Callable[[Any], Any]]:
        if (execution := executing.get()) is None:
            yield lambda result: result
            return
        given = signature.bind(*args, **kwargs).arguments
        shown = {name: _snapshot(value) for name, value in given.items() if not _NOT_SHOWN.fullmatch(name)}
        execution.trace.append(call := ToolCall(function.__name__, shown))

        def returned(result: Any) -> Any:
            call.result = _snapshot(result)
            return result

        try:
            yield returned
        except BaseException as error:
            call.error = hide(repr(error))
            raise

    def call(*args: Any, **kwargs: Any) -> Any:
        with traced(args, kwargs) as returned:
            return returned(function(*args, **kwargs))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with traced(args, kwargs) as returned:
            return returned(await function(*args, **kwargs))

    return cast(Function, wraps(function)(acall if inspect.iscoroutinefunction(function) else call))


def _snapshot(value: Any) -> Any:
    """As it is now: the program may change it before the judge reads it."""
    try:
        return hide(json.loads(json.dumps(value, default=json_form)))
    except (TypeError, ValueError, RecursionError):
        return hide(str(value))
