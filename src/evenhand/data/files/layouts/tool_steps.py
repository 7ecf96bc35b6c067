"""A trace's tool calls and their results, as messages in the order in which they happened.

One call can be on record in three places: the reply that made it, later requests that repeat it, and the tool's own
span. Any of them may be missing, so all are read, and the call is kept once.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from evenhand.core.text import as_text
from evenhand.data.chats.conversations import last_turn
from evenhand.data.chats.parsing import calls_of, parse_step
from evenhand.data.chats.parts import ChatMessage, ChatStep, TextPart, ToolCallPart, ToolResultPart
from evenhand.data.chats.tools import CODE_RUNNER
from evenhand.data.chats.unread_calls import could_answer
from evenhand.data.files.cells import cell_text, structure_in
from evenhand.data.files.layouts.exchanges import Messages, reply_messages, request_messages
from evenhand.data.files.layouts.records import object_in
from evenhand.data.files.layouts.spans import Span, SpanTree

_PYTHON_CALL_KEYS = {"args", "kwargs", "sanitize_inputs_outputs"}
_CODE_LOG_HEADINGS = re.compile(
    r"^(Observation:|Execution logs:|Last output from code snippet:(\nNone$)?)", re.MULTILINE
)


@dataclass(eq=False)
class TracedCall:
    """One call of a tool, and what has been found of its result."""

    part: ToolCallPart
    step: "ToolStep"
    place: int
    """Which of the step's messages makes the call."""
    answered: bool = False
    results: Messages = field(default_factory=list)


@dataclass(frozen=True)
class ToolStep:
    """The calls that a model made at once, or one that stands for a tool's span."""

    time: int
    messages: Messages
    """The messages that make the calls. There are several where an API lists each call as an item."""
    calls: list[TracedCall]


def call_signature(call: ToolCallPart) -> str:
    """Return a text that is equal for calls of one tool with the same arguments."""
    return json.dumps([call.name, call.arguments], sort_keys=True, default=str)


def calls_in_messages(messages: Messages) -> list[ToolCallPart]:
    """Return every call that some messages make."""
    return [call for message in messages for call in calls_of(parse_step(message))]


def holds_tools(message: Any) -> bool:
    """Return whether a message has a call or a result."""
    steps = parse_step(message)
    return bool(calls_of(steps) or _results_of(steps))


def step_messages(steps: Iterable[ToolStep]) -> Messages:
    """Return the steps as messages, each with its results after it."""
    messages: Messages = []
    for step in steps:
        messages += step.messages
        messages += [result for call in step.calls for result in call.results]
    return messages


def tool_steps(tree: SpanTree, answer: Messages) -> list[ToolStep]:
    """Return the steps of a trace in order. `answer` is what the application gave, which may repeat them."""
    log = _CallLog()
    model_spans = tree.of_kind("model")
    made_within: defaultdict[str, set[str]] = defaultdict(set)
    replies = {span.id: reply_messages(span.output) for span in model_spans}
    made = {id: set(map(call_signature, calls_in_messages(reply))) for id, reply in replies.items()}
    for span in model_spans:
        for outer in tree.around(span):
            made_within[outer.id] |= made[span.id]
    for span in model_spans:
        log.add_messages(last_turn(request_messages(span.input)), span.start - 1, may_repeat=True)
        # A framework's span around the SDK's own has the same reply.
        if not made[span.id] <= made_within[span.id]:
            log.add_messages(replies[span.id], span.start, may_repeat=False)
    log.add_messages(last_turn(answer), max(span.end for span in tree.spans), may_repeat=True)
    tools = tree.of_kind("tool")
    log.add_spans([span for span in tools if not any(_is_same_tool(span, outer) for outer in tree.around(span))])
    return sorted(log.steps, key=lambda step: step.time)


def _is_same_tool(span: Span, outer: Span) -> bool:
    """Two libraries may each trace one run of a tool."""
    return outer.kind == "tool" and outer.name == span.name


def _results_of(steps: Sequence[ChatStep]) -> list[ToolResultPart]:
    return [result for step in steps if isinstance(step, ChatMessage) for result in step.results]


class _CallLog:
    """The calls that have been found so far."""

    def __init__(self) -> None:
        self.steps: list[ToolStep] = []
        self._stray_results: dict[str, ToolStep] = {}
        self._by_id: defaultdict[str | None, list[TracedCall]] = defaultdict(list)
        self._by_signature: defaultdict[str, list[TracedCall]] = defaultdict(list)
        self._by_name: defaultdict[str | None, list[TracedCall]] = defaultdict(list)

    def add_messages(self, messages: Messages, time: int, *, may_repeat: bool) -> None:
        """Add the calls and results in a turn's messages. A reply's are all new, and a request's `may_repeat`."""
        seen: dict[TracedCall, None] = {}
        unanswered: list[TracedCall] = []
        step = None
        for message in messages:
            parsed = parse_step(message)
            parts = calls_of(parsed)
            new = []
            for part in parts:
                if may_repeat and (known := self._same_call(part, seen)):
                    seen[known] = None
                    unanswered.append(known)
                else:
                    new.append(part)
            if new:
                step = step or self._new_step(time)
                calls = self._add_calls(step, message if len(new) == len(parts) else _calls_message(new), new)
                seen |= dict.fromkeys(calls)
                unanswered += calls
            if results := _results_of(parsed):
                if not self._add_results([] if parts else [message], results, unanswered) and not parts:
                    self._stray_results.setdefault(as_text(message), ToolStep(time, [message], calls=[]))
                step = None

    def add_spans(self, spans: Sequence[Span]) -> None:
        """Give each tool's span to the call that it ran, or make a call of it."""
        self._keep_stray_results([*(call.part for step in self.steps for call in step.calls), *map(_call_of, spans)])
        self._drop_retold_code(spans)
        taken: dict[TracedCall, None] = {}
        unmatched = []
        for span in spans:
            if call := self._same_call(_call_of(span), taken):
                taken[call] = None
                _answer(call, span)
            else:
                unmatched.append(span)
        for span in unmatched:
            # A span may have the arguments in another form, or none.
            call = next((call for call in self._by_name[span.name] if call not in taken), None)
            if call is None:
                part = _call_of(span)
                part = ToolCallPart(part.name, part.given, part.id or span.id)
                [call] = self._add_calls(self._new_step(span.start), _calls_message([part]), [part])
            taken[call] = None
            _answer(call, span)

    def _drop_retold_code(self, spans: Sequence[Span]) -> None:
        """Drop each run of an agent's code that repeats the calls in tools' spans. What else it printed stays."""
        since = 0
        for call in self._by_name[CODE_RUNNER]:
            step, code = call.step, call.part.given
            if not call.part.free_text or len(step.calls) > 1:
                continue
            ran = [span for span in spans if since <= span.start <= step.time and f"{span.name}(" in code]
            since = step.time
            if not ran:
                continue
            printed = "\n".join(result.text for each in call.results for result in _results_of(parse_step(each)))
            for span in ran:
                printed = printed.replace(as_text(span.output).strip(), "", 1) if span.output else printed
            step.calls.clear()
            step.messages.clear()
            if _CODE_LOG_HEADINGS.sub("", printed).strip():
                step.messages.append({"role": "tool", "content": printed})

    def _keep_stray_results(self, calls: Sequence[ToolCallPart]) -> None:
        """Make a step of each result that none of the calls could have given. It is the only sign that a tool ran."""
        for step in self._stray_results.values():
            results = _results_of(parse_step(step.messages[0]))
            if not all(any(_is_result_of(result, call) for call in calls) for result in results):
                self.steps.append(step)

    def _new_step(self, time: int) -> ToolStep:
        self.steps.append(ToolStep(time, messages=[], calls=[]))
        return self.steps[-1]

    def _add_calls(self, step: ToolStep, message: Any, parts: Sequence[ToolCallPart]) -> list[TracedCall]:
        calls = [TracedCall(part, step, len(step.messages)) for part in parts]
        for call in calls:
            if call.part.id:
                self._by_id[call.part.id].append(call)
            self._by_signature[call_signature(call.part)].append(call)
            self._by_name[call.part.name].append(call)
        step.messages.append(message)
        step.calls.extend(calls)
        return calls

    def _same_call(self, part: ToolCallPart, taken: dict[TracedCall, None]) -> TracedCall | None:
        """Return the first call not yet taken that has the same tool and id, or else the same tool and arguments."""
        with_id = (call for call in self._by_id[part.id] if part.name in (None, call.part.name))
        candidates = (*with_id, *self._by_signature[call_signature(part)])
        return next((call for call in candidates if call not in taken), None)

    def _add_results(self, messages: Messages, results: Sequence[ToolResultPart], unanswered: list[TracedCall]) -> bool:
        """Keep the messages that hold some results, unless those are known, and return whether any has a call.

        `unanswered` are the calls before them.
        """
        has_call = False
        for result in results:
            with_id = (call for call in unanswered if result.id and call.part.id == result.id)
            elsewhere = reversed(self._by_id[result.id])
            with_name = (call for call in unanswered if result.name in (None, call.part.name))
            call = next(chain(with_id, elsewhere, with_name), None)
            has_call = has_call or call is not None
            if call in unanswered:
                unanswered.remove(call)
            if call and not call.answered:
                call.answered = True
                call.results += messages
                messages = []
        return has_call


def _is_result_of(result: ToolResultPart, call: ToolCallPart) -> bool:
    return result.id == call.id if result.id and call.id else could_answer(result, call)


def _call_of(span: Span) -> ToolCallPart:
    return ToolCallPart(span.name, _arguments_of(span), span.call_id)


def _arguments_of(span: Span) -> Any:
    """Return a tool's arguments by name, where its span has them as the `args` and `kwargs` of a Python call."""
    match span.input:
        case {"args": list(positional), "kwargs": dict(named)} if span.input.keys() <= _PYTHON_CALL_KEYS:
            schema = object_in(structure_in(span.original.get("tool.parameters")))
            names = list(object_in(schema.get("properties")) if schema.get("type") == "object" else schema)
            if len(positional) <= len(names):
                return dict(zip(names, positional, strict=False)) | named
    return span.input


def _answer(call: TracedCall, span: Span) -> None:
    """Give a call the result in its span, unless a model was shown one, and the arguments with which it ran."""
    _amend_arguments(call, span)
    if call.answered or (span.output is None and span.error is None):
        return
    result = {"role": "tool", "tool_call_id": call.part.id, "name": span.name, "content": span.output}
    call.answered = True
    call.results.append(result | {"error": span.error} if span.error else result)


def _amend_arguments(call: TracedCall, span: Span) -> None:
    """Put what ran in place of what was asked for, where an argument was changed on the way.

    Arguments that were only added are shown beside the call, since they are most often the function's defaults.
    """
    asked, ran = call.part.arguments, _call_of(span).arguments
    if not isinstance(asked, dict) or not isinstance(ran, dict):
        return
    if "kwargs" not in asked and isinstance(ran.get("kwargs"), dict):
        ran = ran["kwargs"]
    if _is_changed(asked, ran):
        amended = replace(call.part, given=ran, details={**call.part.details, "asked_for": asked})
    elif asked.keys() & ran.keys() and any(value is not None for key, value in ran.items() if key not in asked):
        amended = replace(call.part, details={**call.part.details, "ran_with": ran})
    else:
        return
    steps = [step for step in parse_step(call.step.messages[call.place]) if isinstance(step, ChatMessage)]
    calls = [each for step in steps for each in step.calls]
    calls[list(map(call_signature, calls)).index(call_signature(call.part))] = amended
    said = [part.text for step in steps for part in step.parts if isinstance(part, TextPart)]
    call.step.messages[call.place] = _calls_message(calls) | {"content": "\n".join(said) or None}
    call.results[:0] = [
        {"role": "tool", "tool_call_id": result.id, "name": result.name, "content": result.text}
        for result in _results_of(steps)
    ]


def _is_changed(asked: Any, ran: Any) -> bool:
    """Return whether a value differs by more than its type, or the keys that only one side has."""
    asked, ran = structure_in(asked), structure_in(ran)
    if isinstance(asked, dict) and isinstance(ran, dict):
        return any(_is_changed(asked[key], ran[key]) for key in asked.keys() & ran.keys())
    if isinstance(asked, list) and isinstance(ran, list):
        return len(asked) != len(ran) or any(map(_is_changed, asked, ran))
    return asked is not None and cell_text(asked) != cell_text(ran)


def _calls_message(parts: Iterable[ToolCallPart]) -> dict[str, Any]:
    calls = [
        {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": as_text(part.arguments)}}
        | dict(part.details)
        for part in parts
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}
