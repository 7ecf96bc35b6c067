"""A user's function as a target: which columns its parameters get, and what becomes of its result."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from inspect import Parameter, Signature
from math import inf
from pathlib import Path
from typing import Any

from evenhand.core.advice import field_option
from evenhand.core.errors import InputError
from evenhand.core.outcomes import PLANNED, Planned
from evenhand.core.secrets import add_secrets, reveal
from evenhand.core.text import listed
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.jobs.targets.attempts import Interrupted, as_unread, last_of, with_seen
from evenhand.jobs.targets.base import Output, Target
from evenhand.jobs.targets.functions.calling import (
    CallArguments,
    CallInterrupted,
    CallResult,
    Failed,
    FunctionCall,
    Outage,
    is_async,
    signature_of,
)
from evenhand.jobs.targets.questions import trial_order
from evenhand.jobs.targets.returned import fields_in, with_fields
from evenhand.jobs.targets.sessions import MESSAGES, SESSION, Session, find_column
from evenhand.jobs.targets.threads import own_steps
from evenhand.llm.gateway import current_run


class FunctionTarget(Target):
    """A function whose parameters name the columns that it needs. A subclass says where it runs."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._signature = Signature()
        self._columns: dict[str, str] = {}
        """The column for each parameter that gets one."""
        self._earlier_trials: dict[tuple[int, str], int] = {}
        """How many trials come before each, by its `trial_order`."""

    @abstractmethod
    async def _find_signature(self) -> Signature:
        """Return the function's signature, in the form that `signature_of` gives."""

    @abstractmethod
    async def _call(self, session: Session) -> list[CallResult]:
        """Call the function with the session's `_arguments`, and return the result of each attempt."""

    def is_sent(self, field: str) -> bool:
        return not {field, MESSAGES}.isdisjoint(self._columns.values())

    async def prepare(self, cases: Cases) -> None:
        if not self._columns:  # The second pass of a batch has all its outputs, and needs no process.
            self._signature = await self._find_signature()
        self._columns = _match_parameters(self._signature, cases, self.name)

    def expect(self, questions: Iterable[Case]) -> None:
        """Number the trials, which a file may count from 0 or give names."""
        trials = sorted({trial_order(question) for question in questions})
        self._earlier_trials = {trial: place for place, trial in enumerate(trials)}

    def given(self, session: Session) -> dict[str, Any]:
        """Return the value for each parameter. One with a default keeps it where the question has no value."""
        with_messages = MESSAGES in self._columns.values()
        arguments = {}
        for name, column in self._columns.items():
            value = session.value(column, with_messages=with_messages)
            if value is None and column in ("input", MESSAGES):
                raise InputError(f"{self.name} needs `input`, which is missing or empty.")
            parameter = self._signature.parameters[name]
            if parameter.kind is Parameter.VAR_POSITIONAL:
                arguments[name] = (value,)
            elif value is not None or parameter.default is Parameter.empty:
                arguments[name] = value
        return arguments

    def _arguments(self, session: Session) -> CallArguments:
        arguments = self._signature.bind_partial()
        # A copy, because the function may append to a list that the next target gets.
        arguments.arguments.update(deepcopy(reveal(self.given(session.as_given()))))
        earlier = self._earlier_trials[trial_order(session.question)]
        return CallArguments(arguments.args, arguments.kwargs, session.question.images, earlier)

    async def make(self, session: Session) -> Output | Planned:
        if current_run().dry_run:
            return PLANNED
        try:
            results = await self._call(session)
        except CallInterrupted as stop:
            raise Interrupted(last_of([self._output_of(result, session) for result in stop.results])) from None
        return await self.aside(lambda: last_of([self._output_of(result, session) for result in results]))

    def _output_of(self, result: CallResult, session: Session) -> Output:
        output = Output(session.question, self.name)
        seconds = None if result.seconds == inf else result.seconds
        if isinstance(result, Outage) and result.is_crash:
            output = replace(output, unscored=result.cause, own_doing="a crash")
        elif isinstance(result, Outage):
            output = replace(output, unscored=result.cause, is_outage=True, waited=seconds)
        else:
            output = replace(output, latency=seconds, failure=result.cause if isinstance(result, Failed) else None)
        if isinstance(result, Failed) and result.is_unread:
            output = as_unread(output)
        if isinstance(result, Failed | Outage):
            return with_seen(replace(output, trajectory=own_steps(result.trajectory, session)), [result.said])
        add_secrets(result.secrets)
        output = replace(output, images=result.images)
        try:
            return with_fields(output, fields_in(result.value) or {"output": result.value}, session)
        except InputError as error:
            return as_unread(replace(output, failure=f"What it returned cannot be judged: {error}"))


class ObjectTarget(FunctionTarget):
    """A function that was given as an object, and so runs in this process."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        super().__init__(name)
        self._function = function

    @property
    def identity(self) -> str:
        named = self._function if hasattr(self._function, "__qualname__") else type(self._function)
        return f"{Path.cwd()} {getattr(named, '__module__', '')}:{named.__qualname__}"

    @property
    def may_block_the_loop(self) -> bool:
        return is_async(self._function)

    async def _find_signature(self) -> Signature:
        return signature_of(self._function)

    async def _call(self, session: Session) -> list[CallResult]:
        return [await FunctionCall(self._function, self._arguments(session)).result(current_run().settings.timeout)]


def _match_parameters(signature: Signature, cases: Cases, target: str) -> dict[str, str]:
    """Return the column for each parameter that gets one. One parameter that names none gets the input."""
    parameters = [each for each in signature.parameters.values() if each.kind is not Parameter.VAR_KEYWORD]
    columns = {each.name: column for each in parameters if (column := _column_for(each, cases))}
    others = [each for each in parameters if each.name not in columns]
    unmatched = [
        each.name for each in others if each.default is Parameter.empty and each.kind is not Parameter.VAR_POSITIONAL
    ]
    if not unmatched and set(columns.values()) <= {SESSION}:  # As in `def answer(text="")` or `def answer(*args)`.
        unmatched = [each.name for each in others[:1]]

    has_input = cases.prompt in cases.rows.fields or MESSAGES in cases.rows.fields
    if len(unmatched) == 1 and has_input and "input" not in columns.values():
        columns[unmatched.pop()] = "input"
    if unmatched or not columns:
        fault = f"no column matches {listed(map(repr, unmatched))}" if unmatched else "it has no parameter"
        raise InputError(
            f"The target {target} cannot be called on {cases.name}: {fault}. Name its parameters after the "
            f"columns, which are {listed(map(repr, cases.rows.columns), 12)}, "
            f"or add {field_option('PARAMETER', 'COLUMN')}."
        )
    return columns


def _column_for(parameter: Parameter, cases: Cases) -> str | None:
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return None
    column = find_column(cases, parameter.name)
    has_own_object = parameter.default is ...  # Such as `session=requests.Session()`.
    return None if column == SESSION and has_own_object else column
