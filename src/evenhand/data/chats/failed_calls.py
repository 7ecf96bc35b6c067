"""Finding the tool calls that did not succeed, or may not have."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from evenhand.data.chats.failure_marks import FAILED_STATUSES, failure_mark, is_failure_event
from evenhand.data.chats.keys import Keys, folded
from evenhand.data.chats.parts import ChatMessage, ChatStep, ToolCallPart, ToolResultPart
from evenhand.data.chats.tools import objects_returned
from evenhand.data.chats.unread_calls import could_answer

_SUCCESSES = {
    *("ok", "success", "successful", "succeeded", "complete", "completed", "done", "finished", "true"),
    *("result", "outputavailable", *map(str, range(200, 300))),
}
_HTTP_ERRORS = set(map(str, range(400, 600)))
_FAILURES = {*FAILED_STATUSES, *_HTTP_ERRORS, "false"}


class UnsuccessfulCall(NamedTuple):
    """A call that failed or, if it has an `unknown_status`, may have."""

    call: ToolCallPart
    unknown_status: Any = None


def unsuccessful_calls(steps: Iterable[ChatStep]) -> Iterator[UnsuccessfulCall]:
    """Yield the calls that are marked as failed, or have a status that is no known success. No prose is read."""
    for call, result in _with_results(steps):
        parts: list[ToolCallPart | ToolResultPart] = [call] if result is None else [call, result]
        if call.is_failure_event or any(map(_is_marked, parts)) or (result and _returns_failure(result)):
            yield UnsuccessfulCall(call)
        elif unknown := [status for part in parts for status in _statuses(part) if folded(status) not in _SUCCESSES]:
            yield UnsuccessfulCall(call, unknown[0])


def _with_results(steps: Iterable[ChatStep]) -> Iterator[tuple[ToolCallPart, ToolResultPart | None]]:
    waiting: list[list[ToolCallPart]] = []  # Each message's unanswered calls, with the latest message first.
    for step in steps:
        waiting.insert(0, [])
        for part in _parts_of(step):
            if isinstance(part, ToolCallPart):
                failure = ToolResultPart((), part.name, part.id, failed=True)
                if part.is_failure_event and (earlier := _take_answered(failure, waiting)):
                    yield earlier, failure
                waiting[0].append(part)
            elif isinstance(part, ToolResultPart) and (call := _take_answered(part, waiting)):
                yield call, part
    yield from ((call, None) for calls in reversed(waiting) for call in calls)


def _parts_of(step: ChatStep) -> Sequence[object]:
    """A step that only names a tool is no message, and yet counts as a call."""
    if isinstance(step, ChatMessage):
        return step.parts
    keys = Keys(step.value)
    name = keys.text("name", "tool")
    return [ToolCallPart(name, is_failure_event=True)] if name and is_failure_event(keys) else []


def _statuses(part: ToolCallPart | ToolResultPart) -> list[Any]:
    """A `state` that is data is an agent's own, and no status."""
    keys = Keys(part.details)
    return [status for status in (keys.get("status"), keys.text("state")) if status is not None]


def _is_marked(part: ToolCallPart | ToolResultPart) -> bool:
    return failure_mark(part.details) is not None or any(folded(status) in _FAILURES for status in _statuses(part))


def _returns_failure(result: ToolResultPart) -> bool:
    """Any other `status` may be that of what the tool acted on, such as an order that it cancelled."""
    for data in objects_returned(result):
        others = {key: value for key, value in data.items() if folded(key) != "status"}
        if failure_mark(others) or str(Keys(data).get("status")).lower() in ("error", *_HTTP_ERRORS):
            return True
    return result.failed


def _take_answered(result: ToolResultPart, waiting: list[list[ToolCallPart]]) -> ToolCallPart | None:
    """Without ids, results come in the order of their calls, or else each comes straight after its own."""
    for calls in waiting:
        for place, call in reversed(list(enumerate(calls))) if calls is waiting[0] else enumerate(calls):
            if call.id == result.id if call.id and result.id else could_answer(result, call):
                return calls.pop(place)
    return None
