"""A program is one step, or ordinary code that calls several, with a prompt for each."""

import asyncio
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial, update_wrapper
from typing import Any, Generic, Self, cast

from evenhand.core.errors import InputError
from evenhand.jobs.optimize.prompts import Prompt
from evenhand.jobs.optimize.steps import Chat, P, R, Step, rendered
from evenhand.jobs.optimize.trace import Execution, executing
from evenhand.judging.judges.base import JudgeLike
from evenhand.llm.gateway.user_functions import call_in_worker, releasing_exits


class Program(Generic[P, R]):
    def __init__(
        self,
        function: Callable[P, R],
        steps: Sequence[Step[..., Any]] | None = None,
        model: JudgeLike | None = None,
        max_tokens: int | None = None,
    ) -> None:
        update_wrapper(self, function)
        self.name = function.__name__
        self.signature = inspect.signature(function)
        self.model = model
        self.only_step: Step[..., Any] | None = Step(function, max_tokens) if steps is None else None
        self.body: Callable[..., Any] = self.only_step or function
        self.steps = {self.name: self.only_step} if self.only_step else _by_name(steps or (), max_tokens)
        self.prompts: Mapping[str, Prompt] = {name: step.prompt for name, step in self.steps.items()}
        self._is_async = inspect.iscoroutinefunction(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._is_async:
            return cast(R, self.acall(*args, **kwargs))
        with _entered(self.execution()):
            return cast(R, self.body(*args, **kwargs))

    async def acall(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        with releasing_exits():
            return await self.run(self.execution(), args, kwargs)

    def messages(self, *args: P.args, **kwargs: P.kwargs) -> Chat:
        """The chat messages that a call would send."""
        if self.only_step is None:
            raise InputError(
                f"{self.name} has several requests, and each depends on earlier replies. "
                f"Render one of its steps, or read {self.name}.prompts."
            )
        return self.only_step.chat(self.prompts[self.name], args, kwargs)

    def render(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """`messages`, as text."""
        return rendered(self.messages(*args, **kwargs))

    def with_prompts(self, prompts: Mapping[str, Prompt]) -> Self:
        """A copy with another prompt for each step."""
        if prompts.keys() != self.steps.keys():
            raise InputError(f"The prompts are for {', '.join(prompts)}, but {self.name} has {', '.join(self.steps)}.")
        changed = copy.copy(self)
        changed.prompts = dict(prompts)
        return changed

    def execution(self, sample: int = 0) -> Execution:
        return Execution(self.model, {self.steps[name]: prompt for name, prompt in self.prompts.items()}, sample)

    async def run(self, execution: Execution, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        with _entered(execution):
            if self._is_async:
                return await self.body(*args, **kwargs)
            # A thread of its own: in asyncio's small shared pool, waiting bodies would cap the calls in flight.
            thread = ThreadPoolExecutor(1)
            call = partial(self.body, *args, **kwargs)
            try:
                return await asyncio.wrap_future(thread.submit(copy_context().run, call_in_worker, call))
            except asyncio.CancelledError:
                execution.abandon()
                raise
            finally:
                thread.shutdown(wait=False)


@contextmanager
def _entered(execution: Execution) -> Iterator[None]:
    token = executing.set(execution)
    try:
        yield
    finally:
        executing.reset(token)


def _by_name(steps: Sequence[Step[..., Any]], max_tokens: int | None) -> dict[str, Step[..., Any]]:
    if not isinstance(steps, Sequence) or not steps:
        raise InputError("steps must be a list of at least one function marked @step.")
    if max_tokens is not None:
        raise InputError("With steps=, give max_tokens to each step: @step(max_tokens=...).")
    named: dict[str, Step[..., Any]] = {}
    for each in steps:
        if not isinstance(each, Step):
            raise InputError(f"{getattr(each, '__name__', each)} is in steps=, but is not marked @step.")
        if named.setdefault(each.name, each) is not each:
            raise InputError(f"Two steps are both called {each.name}.")
    return named
