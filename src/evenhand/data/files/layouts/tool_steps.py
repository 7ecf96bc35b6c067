"""A trace's tool calls and their results, as messages in the order in which they happened.

One call can be on record in three places: the reply that made it, later requests that repeat it, and the tool's own
span. Any of them may be missing, so all are read, and the call is kept once. Where they disagree, no record is
picked: the disagreement is reported.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from evenhand.core.text import as_text, counted
from evenhand.data.chats.conversations import last_turn
from evenhand.data.chats.parsing import calls_of, parse_step
from evenhand.data.chats.parts import ChatMessage, ChatStep, TextPart, ToolCallPart, ToolResultPart
from evenhand.data.chats.tools import CODE_RUNNER
from evenhand.data.chats.unread_calls import could_answer
from evenhand.data.files.layouts.exchanges import Messages, reply_messages, request_messages
from evenhand.data.files.layouts.printouts import is_printed_call
from evenhand.data.files.layouts.spans import Span, SpanTree
from evenhand.data.files.layouts.tool_spans import call_of, could_have_run, has_values, is_changed, named_arguments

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


class TracedSteps(NamedTuple):
    """A trace's steps in order, and why they cannot be trusted, if its records disagree."""

    steps: list[ToolStep]
    disagreement: str | None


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


def tool_steps(tree: SpanTree, answer: Messages) -> TracedSteps:
    """Return the steps of a trace in order. `answer` is what the application gave, which may repeat them."""
    log = _CallLog()
    model_spans = tree.of_kind("model")
    made_within: defaultdict[str, set[str]] = defaultdict(set)
    replies = {span.id: reply_messages(span.output) for span in model_spans}
    made = {id: set(map(call_signature, calls_in_messages(reply))) for id, reply in replies.items()}
    for span in model_spans:
        for outer in tree.around(span):
            made_within[outer.id] |= made[span.id]
    tools = tree.of_kind("tool")
    tools = [span for span in tools if not any(_is_same_tool(span, outer) for outer in tree.around(span))]
    # A framework's span around the SDK's own has the same reply.
    calling = [span for span in model_spans if not made[span.id] <= made_within[span.id]]
    originals = _without_copies(calling, replies, {span.name for span in tools})
    for span in model_spans:
        log.add_messages(last_turn(request_messages(span.input)), span.start - 1, may_repeat=True)
        if span.id in originals:
            log.add_messages(replies[span.id], span.start, may_repeat=False)
    log.add_messages(last_turn(answer), max(span.end for span in tree.spans), may_repeat=True)
    log.add_spans(tools)
    log.check_counts(since=min((span.start for span in model_spans), default=0))
    if any(map(_has_printed_call, chain.from_iterable(replies.values()))):
        log.disagreements.append("a model's tool call is on record only as a printout that cannot be read")
    return TracedSteps(sorted(log.steps, key=lambda step: step.time), next(iter(log.disagreements), None))


def _without_copies(spans: Sequence[Span], replies: dict[str, Messages], traced_tools: set[str]) -> set[str]:
    """Return the ids of the models' spans, but only one where two libraries traced one reply side by side.

    A copy has the same calls, at the same time, and no id of its own for them. If neither has ids they may be two
    agents, so one is dropped only where the tools' spans will show how often each tool ran.
    """
    calls = {span.id: calls_in_messages(replies[span.id]) for span in spans}
    ids = {id: {call.id for call in made if call.id} for id, made in calls.items()}
    kept: defaultdict[tuple[str, ...], list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: not ids[span.id]):
        alike = kept[tuple(map(call_signature, calls[span.id]))]
        is_traced = all(call.name in traced_tools for call in calls[span.id])
        twins = (other for other in alike if _overlap(span, other) and ids[span.id] <= ids[other.id])
        if not any(ids[twin.id] or is_traced for twin in twins):
            alike.append(span)
    return {span.id for alike in kept.values() for span in alike}


def _overlap(span: Span, other: Span) -> bool:
    return span.start < other.end and other.start < span.end


def _has_printed_call(message: Any) -> bool:
    parts = (part for step in parse_step(message) if isinstance(step, ChatMessage) for part in step.parts)
    lines = (line for part in parts if isinstance(part, TextPart) for line in part.text.splitlines())
    return any(map(is_printed_call, lines))


def _is_same_tool(span: Span, outer: Span) -> bool:
    """Two libraries may each trace one run of a tool."""
    return outer.kind == "tool" and outer.name == span.name


def _results_of(steps: Sequence[ChatStep]) -> list[ToolResultPart]:
    return [result for step in steps if isinstance(step, ChatMessage) for result in step.results]


class _CallLog:
    """The calls that have been found so far."""

    def __init__(self) -> None:
        self.steps: list[ToolStep] = []
        self.disagreements: list[str] = []
        self._runs: dict[TracedCall, Span] = {}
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
        self._keep_stray_results([*(call.part for step in self.steps for call in step.calls), *map(call_of, spans)])
        self._drop_retold_code(spans)
        unmatched = []
        for span in spans:
            if call := self._same_call(call_of(span), self._runs):
                self._add_run(call, span)
            else:
                unmatched.append(span)
        for span in unmatched:
            self._add_run(self._call_for(span), span)

    def check_counts(self, since: int) -> None:
        """Note each tool with spans that has more results than spans. Calls before `since` are history."""
        for name, runs in Counter(span.name for span in self._runs.values()).items():
            others = (call for call in self._by_name[name] if call not in self._runs and call in call.step.calls)
            if extra := sum(call.answered and call.step.time >= since for call in others):
                self.disagreements.append(
                    f"its messages have {runs + extra} answered calls of {name!r}, which has {counted(runs, 'span')}"
                )

    def _add_run(self, call: TracedCall, span: Span) -> None:
        self._runs[call] = span
        if not _amend_arguments(call, span):
            self.disagreements.append(f"a call of {span.name!r} and its span have different arguments")
        _answer(call, span)

    def _call_for(self, span: Span) -> TracedCall:
        """Return the call for a span that has its arguments in another form, or none. It is made if there is none."""
        waiting = [call for call in self._by_name[span.name] if call not in self._runs]
        if waiting:
            return next((call for call in waiting if could_have_run(call.part, span)), waiting[0])
        part = call_of(span)
        alike = (call for call in self._by_signature[call_signature(part)] if call in self._runs)
        if any(_is_second_record(span, self._runs[call], call) for call in alike):
            self.disagreements.append(f"one call of {span.name!r} has two spans, so it may have run once or twice")
        part = ToolCallPart(part.name, part.given, part.id or span.id)
        [call] = self._add_calls(self._new_step(span.start), _calls_message([part]), [part])
        return call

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

    def _same_call(self, part: ToolCallPart, taken: Container[TracedCall]) -> TracedCall | None:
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


def _is_second_record(span: Span, other: Span, call: TracedCall) -> bool:
    """Return whether a span with no call of its own ran at the same time as another, whose call a model made."""
    is_from_model = call.part.id != other.id
    return is_from_model and span.call_id in (None, call.part.id) and _overlap(span, other)


def _is_result_of(result: ToolResultPart, call: ToolCallPart) -> bool:
    return result.id == call.id if result.id and call.id else could_answer(result, call)


def _answer(call: TracedCall, span: Span) -> None:
    """Give a call the result in its span, unless a model was shown one."""
    if call.answered or (span.output is None and span.error is None):
        return
    result = {"role": "tool", "tool_call_id": call.part.id, "name": span.name, "content": span.output}
    call.answered = True
    call.results.append(result | {"error": span.error} if span.error else result)


def _amend_arguments(call: TracedCall, span: Span) -> bool:
    """Put what ran in place of what was asked for, and return whether the call and its span then agree.

    Arguments that were only added are shown beside the call, since they are most often the function's defaults.
    """
    asked, ran = call.part.arguments, call_of(span).arguments
    if not isinstance(asked, dict) or not isinstance(ran, dict):
        return could_have_run(call.part, span)
    if "kwargs" not in asked:
        ran = named_arguments(ran)
    if not asked and has_values(ran):  # Some tracers record no arguments in a model's reply.
        amended = replace(call.part, given=ran)
    elif is_changed(asked, ran):
        amended = replace(call.part, given=ran, details={**call.part.details, "asked_for": asked})
    elif asked.keys() & ran.keys() and any(value is not None for key, value in ran.items() if key not in asked):
        amended = replace(call.part, details={**call.part.details, "ran_with": ran})
    else:
        return bool(asked.keys() & ran.keys()) or could_have_run(call.part, span)
    steps = [step for step in parse_step(call.step.messages[call.place]) if isinstance(step, ChatMessage)]
    calls = [each for step in steps for each in step.calls]
    alike = [place for place, each in enumerate(calls) if call_signature(each) == call_signature(call.part)]
    calls[next((place for place in alike if calls[place].id == call.part.id), alike[0])] = amended
    said = [part.text for step in steps for part in step.parts if isinstance(part, TextPart)]
    call.step.messages[call.place] = _calls_message(calls) | {"content": "\n".join(said) or None}
    call.results[:0] = [
        {"role": "tool", "tool_call_id": result.id, "name": result.name, "content": result.text}
        for result in _results_of(steps)
    ]
    return True


def _calls_message(parts: Iterable[ToolCallPart]) -> dict[str, Any]:
    calls = [
        {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": as_text(part.arguments)}}
        | dict(part.details)
        for part in parts
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}
