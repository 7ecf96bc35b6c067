"""Finding the tool calls that ended in an error."""

from collections.abc import Iterable

from evenhand.data.chats.failure_marks import failure_mark
from evenhand.data.chats.keys import Keys, folded
from evenhand.data.chats.parts import ChatMessage, ChatStep, ToolCallPart, ToolResultPart
from evenhand.data.chats.tools import objects_returned
from evenhand.data.chats.unread_calls import could_answer

_FAILED_STATES = ("error", "failed", "output-error", "output-denied")


def failed_calls(steps: Iterable[ChatStep]) -> list[ToolCallPart]:
    """Return the calls that are marked as failed, or whose results are. A result's prose is not read."""
    failed: list[ToolCallPart] = []
    waiting: list[list[ToolCallPart]] = []  # Each message's unanswered calls, with the latest message first.
    for step in steps:
        if not isinstance(step, ChatMessage):
            continue
        waiting.insert(0, [])
        for part in step.parts:
            if isinstance(part, ToolCallPart):
                waiting[0].append(part)  # Even if it is marked, lest its result be taken for another call's.
                if _is_marked(part):
                    failed.append(part)
            elif isinstance(part, ToolResultPart):
                call = _take_answered(part, waiting)
                if call and not _is_marked(call) and (part.failed or _is_marked(part) or _returns_failure(part)):
                    failed.append(call)
    return failed


def _is_marked(part: ToolCallPart | ToolResultPart) -> bool:
    return Keys(part.details).text("status", "state") in _FAILED_STATES or failure_mark(part.details) is not None


def _returns_failure(result: ToolResultPart) -> bool:
    """Any `status` but "error" may be that of what the tool acted on, such as an order that it cancelled."""
    return any(
        failure_mark({key: value for key, value in data.items() if folded(key) != "status" or folded(value) == "error"})
        for data in objects_returned(result)
    )


def _take_answered(result: ToolResultPart, waiting: list[list[ToolCallPart]]) -> ToolCallPart | None:
    """Without ids, results come in the order of their calls, or else each comes straight after its own."""
    for calls in waiting:
        for place, call in reversed(list(enumerate(calls))) if calls is waiting[0] else enumerate(calls):
            if call.id == result.id if call.id and result.id else could_answer(result, call):
                return calls.pop(place)
    return None
