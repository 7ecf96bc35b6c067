"""Making steps of a stream's events about tools, of which there may be several for each call."""

import re
from collections.abc import Sequence
from typing import Any

from evenhand.core.text import join_pieces
from evenhand.data.chats.failure_marks import status_in_name
from evenhand.data.chats.keys import ID_KEYS, Keys, folded
from evenhand.data.chats.parts import ToolCallPart
from evenhand.data.chats.tools import ARGUMENT_KEYS
from evenhand.jobs.targets.call_outcomes import Mention, calls_in_step

_PROGRESS = re.compile("tool.*(start|started|delta|progress|approvalrequest)$")
_NO_PART_OF_A_RESULT = ("event", "type", *ID_KEYS, *ARGUMENT_KEYS)


def with_events_read(events: Sequence[Any]) -> list[Any]:
    """Return the events with each outcome of an earlier call as its result, and without news of a call's progress."""
    events = _with_ag_ui_calls_joined(events)
    calls_in = [calls_in_step(each) for each in events]
    mentions = [Mention.of(each) if isinstance(each, dict) and "role" not in each else None for each in events]
    whole = {call.id for calls in calls_in for call in calls if call.id}
    ended = {each.id for each in mentions if each and each.is_outcome}
    steps: list[Any] = []
    made: list[ToolCallPart] = []
    waiting: list[ToolCallPart] = []
    for event, calls, mention in zip(events, calls_in, mentions, strict=True):
        # One that has a call's arguments and no id may be a further call, unless an earlier one awaits its result.
        candidates = waiting if calls and not (mention and mention.id) else made
        if mention and mention.is_outcome and (call := _answered(mention, candidates)):
            waiting = [each for each in waiting if each is not call]
            steps.append(_as_result(event, mention))
        elif mention and status_in_name(Keys(event)) and _answered(mention, waiting):
            steps.append(_as_result(event, mention))
        elif calls or not (mention and mention.id in whole and _is_progress(event, mention.id in ended)):
            made += calls
            waiting += calls
            steps.append(event)
    return steps


def _answered(outcome: Mention, calls: Sequence[ToolCallPart]) -> ToolCallPart | None:
    for call in calls:
        if outcome.name in (None, call.name) and (call.id == outcome.id or not (call.id and outcome.id)):
            return call
    return None


def _is_progress(event: dict[str, Any], has_ended: bool) -> bool:
    """A call that still awaits approval may never be run."""
    kinds = (folded(event.get(key)) for key in ("event", "type"))
    return any(_PROGRESS.search(kind) and (has_ended or "approval" not in kind) for kind in kinds)


def _as_result(event: dict[str, Any], outcome: Mention) -> dict[str, Any]:
    status = status_in_name(Keys(event))
    if Keys(event).type.endswith(("result", "calloutput")) and not status:
        return event
    result = {key: each for key, each in event.items() if folded(key) not in _NO_PART_OF_A_RESULT}
    result |= {"tool_call_id": outcome.id} if outcome.id else {}
    result |= {"is_error": True} if outcome.failed else {}
    result |= {"status": status} if status and not outcome.failed else {}
    return {"type": "tool_result", **result}


def _with_ag_ui_calls_joined(events: Sequence[Any]) -> list[Any]:
    joined: list[Any] = []
    calls: dict[str, dict[str, str]] = {}
    for event in events:
        match event:
            case {"type": "TOOL_CALL_START", "toolCallId": str(id), "toolCallName": str(name)}:
                calls[id] = {"id": id, "name": name, "arguments": ""}
                joined.append(calls[id])
            case {"type": "TOOL_CALL_ARGS", "toolCallId": str(id), "delta": str(piece)} if id in calls:
                calls[id]["arguments"] = join_pieces([calls[id]["arguments"], piece])
            case {"type": "TOOL_CALL_END", "toolCallId": str(id)} if id in calls:
                pass
            case _:
                joined.append(event)
    return joined
