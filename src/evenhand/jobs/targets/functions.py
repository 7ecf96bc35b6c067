"""A user's function as a target."""

import asyncio
import inspect
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evenhand.core.advice import field_option
from evenhand.core.errors import InputError, JudgeError, SettingsError, StoreError
from evenhand.core.outcomes import PLANNED, Planned
from evenhand.core.secrets import reveal
from evenhand.core.text import fingerprint, listed, shorten
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.chats.attachments import as_data
from evenhand.data.chats.conversations import conversation_in, final_answer, is_conversation, last_turn, role_of
from evenhand.data.chats.frameworks import in_reply
from evenhand.data.files.columns import field_named
from evenhand.data.images.marking import ImageMarker
from evenhand.data.values import to_builtin
from evenhand.jobs.targets.base import Output, Target
from evenhand.jobs.targets.versions import is_users, version_of
from evenhand.judging.judges.recording import inside_metric
from evenhand.llm.gateway import current_run

_RETURNED_FIELDS = ("output", "context", "trajectory")


class FunctionTarget(Target):
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        super().__init__(name)
        self.function = function
        self._code_version = version_of(function)  # Now, as its calls may change what it refers to.
        try:
            self._signature = inspect.signature(function)
        except ValueError:
            self._signature = inspect.signature(lambda text, /: None)  # Some built-in functions have none.
        self._columns: dict[str, str] = {}
        """The column for each parameter that gets one."""

    def prepare(self, cases: Cases) -> None:
        parameters = [each for each in self._signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        self._columns = {each.name: column for each in parameters if (column := _column(cases, each))}
        others = [each for each in parameters if each.name not in self._columns]
        unmatched = [each.name for each in others if each.default is each.empty and each.kind != each.VAR_POSITIONAL]
        if not self._columns and not unmatched:
            unmatched = [each.name for each in others[:1]]
        has_input = {cases.prompt, "messages"} & set(cases.rows.fields)
        if len(unmatched) == 1 and has_input and not {"input", "messages"} & set(self._columns.values()):
            self._columns[unmatched.pop()] = "input"
        if unmatched or not self._columns:
            fault = f"no column matches {listed(map(repr, unmatched))}" if unmatched else "it has no parameter"
            raise InputError(
                f"The target {self.name} cannot be called on {cases.name}: {fault}. Name its parameters after the "
                f"columns, which are {listed(map(repr, cases.rows.columns), 12)}, "
                f"or add {field_option('PARAMETER', 'COLUMN')}."
            )
        self.version = fingerprint(self._code_version, self.name, cases.name)

    def given(self, question: Case) -> dict[str, Any]:
        arguments = {}
        for name, column in self._columns.items():
            value = _chat(question) if column == "messages" else question.column(column)
            if value is None and column == "input":
                raise InputError(f"{self.name} needs `input`, which is missing or empty.")
            parameter = self._signature.parameters[name]
            if value is not None or parameter.default is parameter.empty:
                arguments[name] = (value,) if parameter.kind is parameter.VAR_POSITIONAL else value
        return arguments

    async def make(self, question: Case) -> Output | Planned:
        run = current_run()
        if run.dry_run:
            return PLANNED
        call = self._signature.bind_partial()
        # A copy, because it may append to a list that the next target gets.
        call.arguments.update(deepcopy(reveal(self.given(question.as_given()))))
        inside_metric.set(True)  # What it asks of a judge is its own business, as in a metric.
        output, started = Output(question, self.name), time.monotonic()
        try:
            async with asyncio.timeout(run.settings.timeout) as limit:
                returned, latency = await _timed(partial(self.function, *call.args, **call.kwargs))
        except (SettingsError, StoreError):
            raise
        except JudgeError as error:  # A model that it calls through evenhand failed, or the budget is spent.
            return replace(output, unscored=str(error))
        except (Exception, SystemExit) as error:
            late = f"It gave no output in {run.settings.timeout:g} s (the setting is timeout)."
            failure = late if limit.expired() else f"It raised {explained(error)}"
            return replace(output, failure=failure, latency=time.monotonic() - started)
        return _read(returned, replace(output, latency=latency))


def _column(cases: Cases, parameter: inspect.Parameter) -> str | None:
    if parameter.kind is not parameter.VAR_POSITIONAL:
        with suppress(InputError):
            return cases.column(parameter.name)
    in_messages = "messages" in cases.rows.fields and parameter.name in ("input", "system")
    return parameter.name if parameter.name == "id" or in_messages else None


def _chat(question: Case) -> list[Any]:
    """A `messages` row, up to the answer."""
    said = question.input if is_conversation(question.input) else [{"role": "user", "content": question.input}]
    return [{"role": "system", "content": question.system}, *said] if question.system else said


async def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """A plain function gets a thread of its own. A pool would make it queue, and would wait at exit if it hung."""
    done: Future[tuple[Any, float]] = Future()
    done.set_running_or_notify_cancel()

    def work() -> None:
        started = time.monotonic()
        try:
            done.set_result((call(), time.monotonic() - started))
        except (Exception, SystemExit) as error:
            # A future cannot carry StopIteration.
            done.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)

    threading.Thread(target=copy_context().run, args=[work], daemon=True).start()
    returned, seconds = await asyncio.wrap_future(done)
    if inspect.isawaitable(returned):
        started = time.monotonic()
        returned = await returned
        seconds += time.monotonic() - started
    return returned, seconds


def _read(returned: Any, output: Output) -> Output:
    """Fill in an output from what a function returned, as plain data, so that it is the same when read back."""
    marker = ImageMarker(known=output.question.images)
    try:
        parts = _fields_in(as_data(marker.marked(to_builtin(returned))), output.question)
    except InputError as error:
        return replace(output, failure=f"What it returned cannot be judged: {error}")
    value, context, trajectory = (parts.pop(name, None) for name in _RETURNED_FIELDS)
    if value is None and not trajectory:
        return replace(output, failure="It returned None.")
    cost = parts.pop("cost") if type(parts.get("cost")) in (int, float) and 0 <= parts["cost"] < 1e9 else None
    value = "" if value is None else value
    if isinstance(context, str) and not context.strip():  # Passages that were joined, when there were none.
        context = []
    output = replace(output, images=marker.images)
    return replace(output, value=value, context=context, trajectory=trajectory, columns=parts, cost=cost)


def _fields_in(returned: Any, question: Case) -> dict[str, Any]:
    """Return a function's output and whatever came with it. Of messages or a graph's state, the last is the output."""
    messages = conversation_in(returned)
    if messages and "assistant" not in map(role_of, messages):
        messages = None
    # A provider's reply can have a key called `output` too.
    has_output = isinstance(returned, dict) and "output" in returned and in_reply(returned) is None
    if isinstance(returned, dict) and (has_output or messages):
        fields = _with_usual_names(returned)
    elif messages and len(messages) > 1:
        fields = {}
    else:
        return {"output": returned}
    if messages and fields.get("trajectory") is None:
        fields.pop("messages", None)
        # A state repeats the conversation so far, whose answers and calls are not the target's.
        has_history = is_conversation(question.input) and "assistant" in map(role_of, question.input)
        fields["trajectory"] = last_turn(messages) if has_history else messages
    if messages and not has_output:
        fields["output"] = final_answer(messages)
    return fields


def _with_usual_names(returned: dict[str, Any]) -> dict[str, Any]:
    """Rename a key such as `retrieval_context` to the field that it would be in a file."""
    fields = dict(returned)
    for key, value in returned.items():
        name = field_named(key, ("context", "trajectory"))
        if name and name not in fields and isinstance(value, list | str):
            fields[name] = fields.pop(key)
    return fields


def explained(error: BaseException) -> str:
    """Describe an error in users' code, and say where it arose."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    places = [each for each in traceback.extract_tb(error.__traceback__) if is_users(each.filename)]
    where = f" ({Path(places[-1].filename).name}, line {places[-1].lineno})" if places else ""
    return f"{shorten(text, 300).rstrip('.')}{where}."
