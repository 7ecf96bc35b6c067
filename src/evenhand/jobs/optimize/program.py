"""A program, which is one step or ordinary code that calls several, with a prompt for each."""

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
from evenhand.jobs.optimize.steps import Chat, P, R, Step, render_chat
from evenhand.jobs.optimize.trace import Execution, current_execution
from evenhand.judging.judges.base import JudgeLike
from evenhand.llm.gateway.user_functions import call_in_worker, releasing_exits


class Program(Generic[P, R]):
    """A function whose answer comes from a model, together with the prompts that it uses.

    Without `steps`, the function is itself the only step, and builds its message. With them, it is ordinary code that
    calls them and returns the final answer.
    """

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
        self.only_step: Step[..., Any] | None = None
        if steps is None:
            self.only_step = Step(function, max_tokens)
            self.steps = {self.name: self.only_step}
        else:
            self.steps = _steps_by_name(steps, max_tokens)
        self.body: Callable[..., Any] = self.only_step or function
        self.prompts: Mapping[str, Prompt] = {name: step.prompt for name, step in self.steps.items()}
        self._is_async = inspect.iscoroutinefunction(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._is_async:
            return cast(R, self.acall(*args, **kwargs))
        with _running(self.new_execution()):
            return cast(R, self.body(*args, **kwargs))

    async def acall(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Run the program and return its answer, from async code.

        Args:
            *args: The function's positional arguments.
            **kwargs: The function's keyword arguments.
        """
        with releasing_exits():
            return await self.run(self.new_execution(), args, kwargs)

    def messages(self, *args: P.args, **kwargs: P.kwargs) -> Chat:
        """Return the chat messages that a call would send. Nothing is sent, and a program with `steps` is refused.

        Args:
            *args: The function's positional arguments.
            **kwargs: The function's keyword arguments.
        """
        if self.only_step is None:
            raise InputError(
                f"{self.name} has several requests, and each depends on earlier replies. "
                f"Render one of its steps, or read {self.name}.prompts."
            )
        return self.only_step.chat(self.prompts[self.name], args, kwargs)

    def render(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """Return the chat messages that a call would send, as text. Nothing is sent.

        Args:
            *args: The function's positional arguments.
            **kwargs: The function's keyword arguments.
        """
        return render_chat(self.messages(*args, **kwargs))

    def with_prompts(self, prompts: Mapping[str, Prompt]) -> Self:
        """Return a copy of the program with other prompts.

        Args:
            prompts: A prompt for every step, by the step's name.
        """
        if prompts.keys() != self.steps.keys():
            raise InputError(f"The prompts are for {', '.join(prompts)}, but {self.name} has {', '.join(self.steps)}.")
        changed = copy.copy(self)
        changed.prompts = dict(prompts)
        return changed

    def new_execution(self, sample: int = 0) -> Execution:
        """Return the state for one run with this program's model and prompts.

        Args:
            sample: With 0 the run is at temperature 0. Any other number is a run drawn at random.
        """
        prompts: dict[object, Prompt] = {self.steps[name]: prompt for name, prompt in self.prompts.items()}
        return Execution(model=self.model, prompts=prompts, sample=sample)

    async def run(self, execution: Execution, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Run the body once, and return its answer.

        Args:
            execution: The prompts to use. It also collects the trace.
            args: The function's positional arguments.
            kwargs: The function's keyword arguments.
        """
        with _running(execution):
            if self._is_async:
                return await self.body(*args, **kwargs)
            # Each body gets a thread. In asyncio's small shared pool, waiting bodies would cap the concurrency.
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
def _running(execution: Execution) -> Iterator[None]:
    token = current_execution.set(execution)
    try:
        yield
    finally:
        current_execution.reset(token)


def _steps_by_name(steps: Sequence[Step[..., Any]], max_tokens: int | None) -> dict[str, Step[..., Any]]:
    if not isinstance(steps, Sequence) or not steps:
        raise InputError("steps must be a list of at least one function marked @step.")
    if max_tokens is not None:
        raise InputError("With steps=, give max_tokens to each step: @step(max_tokens=...).")
    named: dict[str, Step[..., Any]] = {}
    for step in steps:
        if not isinstance(step, Step):
            raise InputError(f"{getattr(step, '__name__', step)} is in steps=, but is not marked @step.")
        if named.setdefault(step.name, step) is not step:
            raise InputError(f"Two steps are both called {step.name}.")
    return named
