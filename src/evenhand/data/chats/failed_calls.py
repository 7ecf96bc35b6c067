"""Finding the tool calls that ended in an error."""

from collections.abc import Iterable

from evenhand.data.chats.keys import Keys
from evenhand.data.chats.parts import ChatMessage, ChatStep, ToolCallPart, ToolResultPart
from evenhand.data.chats.unread_calls import could_answer

_FAILED = ("error", "failed", "output-error", "output-denied")


def failed_calls(steps: Iterable[ChatStep]) -> list[ToolCallPart]:
    """Return the calls that are marked as failed, or whose results are. What a result says is not read."""
    failed: list[ToolCallPart] = []
    waiting: list[list[ToolCallPart]] = []  # Each message's unanswered calls, with the latest message first.
    for step in steps:
        if not isinstance(step, ChatMessage):
            continue
        waiting.insert(0, [])
        for part in step.parts:
            if isinstance(part, ToolCallPart):
                (failed if _is_marked(part) else waiting[0]).append(part)
            elif isinstance(part, ToolResultPart):
                call = _take_answered(part, waiting)
                if call and (part.failed or _is_marked(part)):
                    failed.append(call)
    return failed


def _is_marked(part: ToolCallPart | ToolResultPart) -> bool:
    keys = Keys(part.details)
    return keys.text("status", "state") in _FAILED or keys.get("iserror") is True or keys.get("success") is False


def _take_answered(result: ToolResultPart, waiting: list[list[ToolCallPart]]) -> ToolCallPart | None:
    """Without ids, results come in the order of their calls, or else each comes straight after its own."""
    for calls in waiting:
        for place, call in reversed(list(enumerate(calls))) if calls is waiting[0] else enumerate(calls):
            if call.id == result.id if call.id and result.id else could_answer(result, call):
                return calls.pop(place)
    return None
