"""Tying what a reply says of a call's outcome to that call, wherever in the reply it is said."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.chats.conversations import conversation_in, is_conversation, role_of
from evenhand.data.chats.failed_calls import (
    ended_calls,
    is_interim,
    is_marked_as_failed,
    leaves_doubt,
    reads_like_an_error,
    unanswered_calls,
)
from evenhand.data.chats.failure_marks import FAILED_STATUSES, is_failed_result, is_failure_event, is_refusal_event
from evenhand.data.chats.keys import ID_KEYS, Keys, folded
from evenhand.data.chats.parsing import calls_of, parse_messages
from evenhand.data.chats.parts import ToolCallPart, ToolResultPart
from evenhand.data.chats.tools import (
    ARGUMENT_KEYS,
    RESULT_KEYS,
    objects_among,
    read_result,
    returns_failure,
    tool_parts,
)
from evenhand.data.chats.unread_calls import calls_among_tools, lists_tools
from evenhand.jobs.targets.left_out import is_no_record
from evenhand.jobs.targets.sessions import Session
from evenhand.jobs.targets.threads import own_steps

_OUTCOME = re.compile(
    "(tool|function).*(result|output|outputavailable|response|return|end|ended|done|finished|completed?|"
    f"{'|'.join(FAILED_STATUSES)})$"
)


@dataclass(slots=True)
class Mention:
    """An object in a reply that may be a call, or be about one."""

    id: str | None
    name: str | None
    is_call: bool
    is_outcome: bool
    failed: bool
    source: dict[str, Any]
    doubtful_result: ToolResultPart | None = None
    """Its result, if that leaves it unknown whether the call worked."""

    @classmethod
    def of(cls, source: dict[str, Any]) -> "Mention":
        """Read an object, with what an event has under `data`."""
        is_envelope = isinstance(source.get("data"), dict) and bool({"event", "type"} & source.keys())
        value = {**source, **source["data"]} if is_envelope else source
        keys, parts = Keys(value), []
        with suppress(InputError):
            parts = tool_parts(Keys(value))
        kinds = [keys.type, folded(keys.text("event") or "")]
        id = parts[0].id if parts else keys.get(*ID_KEYS)
        name = (parts[0].name if parts else None) or keys.text("toolname", "toolcallname", "tool", "name")
        is_result = role_of(value) == "tool" or (bool(parts) and isinstance(parts[0], ToolResultPart))
        is_refusal = is_refusal_event(keys)
        is_outcome = is_result or is_refusal or any(map(_OUTCOME.search, kinds))
        is_of_a_tool = bool(parts) or is_outcome or keys.has(*ID_KEYS[:-1]) or any("tool" in kind for kind in kinds)
        result = ToolResultPart((), name)
        if is_of_a_tool:
            result = read_result(Keys(value))
            failed = is_marked_as_failed(value) or result.failed or returns_failure(result)
        else:  # It may be an order that has a call's id by chance, and was cancelled.
            values = (each for key, each in value.items() if folded(key) not in ARGUMENT_KEYS)
            failed = any(map(is_failed_result, [value, *objects_among(values)]))
            if id is not None or name:
                with suppress(InputError):  # It may be any data.
                    result = read_result(Keys(value))
        is_call = (
            not is_outcome and bool(name) and (bool(parts) or any(each.endswith(("call", "start")) for each in kinds))
        )
        id = None if id is None else as_text(id)
        # The status of anything but a result may be a record's, or that of a call which has only begun.
        may_be_result = is_outcome or (keys.has(*ID_KEYS[:-1]) and not is_call and keys.has(*RESULT_KEYS))
        is_doubtful = leaves_doubt(result) if may_be_result else reads_like_an_error(result)
        failed = failed or is_refusal or is_failure_event(keys)
        return cls(id, name, is_call, is_outcome, failed, source, result if is_doubtful else None)


def with_failures_noted(trajectory: Any, reply: Any, session: Session, taken: Iterable[Any] = ()) -> Any:
    """Return a trajectory with a result after each call that the reply shows elsewhere to have failed, or may have.

    Args:
        trajectory: The steps.
        reply: The reply's JSON data, or a list of its events.
        session: The conversation, whose earlier turns the reply may repeat.
        taken: Any further parts of the reply that are among the steps, in another form.
    """
    steps = conversation_in(trajectory) or trajectory
    steps = [steps] if isinstance(steps, dict) else steps
    if not (steps and isinstance(steps, list)):
        return trajectory
    try:
        mentions = list(_mentions(reply, session))
        read = {id(each.source) for each in _mentions([steps, *taken], session)}
    except RecursionError:  # The search for calls that were left out reports this.
        return trajectory
    if not any((each.failed or each.doubtful_result) and id(each.source) not in read for each in mentions):
        return trajectory
    calls = [(place, call) for place, step in enumerate(steps) for call in calls_in_step(step)]
    marks = _marks_among([call for _, call in calls], mentions, read)
    endings = []
    with suppress(InputError):
        endings = list(ended_calls(parse_messages(steps)))
    failed = [each.call for each in endings if each.failed]
    in_doubt = [each.call for each in endings if each.results and each.unknown_status is not None]
    noted = list(steps)
    for number, mark in sorted(marks.items(), reverse=True):
        place, call = calls[number]
        if call in failed:
            continue
        if mark.failed:
            noted.insert(place + 1, _failed_result(call, mark))
        elif mark.doubtful_result and call not in in_doubt:
            noted.insert(place + 1, _copied_result(call, mark.doubtful_result))
    return noted if len(noted) > len(steps) else trajectory


def with_interrupt_noted(trajectory: Any, reply: Any) -> Any:
    """Return a trajectory whose last calls are pending, if they have no result and LangGraph says that it paused."""
    steps = conversation_in(trajectory) or trajectory
    with suppress(InputError, RecursionError):
        if isinstance(steps, list) and _is_interrupted(reply):
            last = next((each for each in reversed(steps) if role_of(each) == "assistant" or calls_in_step(each)), None)
            unanswered = unanswered_calls(parse_messages(steps))
            waiting = [call for call in calls_in_step(last) if any(_is_same(call, each) for each in unanswered)]
            if waiting:
                return [*steps, *(_result_of(call) | {"role": "tool", "status": "pending"} for call in waiting)]
    return trajectory


def _is_same(first: ToolCallPart, second: ToolCallPart) -> bool:
    return (first.id, first.name) == (second.id, second.name)


def _is_interrupted(reply: Any) -> bool:
    if isinstance(reply, dict):
        return bool(reply.get("__interrupt__")) or any(map(_is_interrupted, reply.values()))
    return isinstance(reply, list) and any(map(_is_interrupted, reply))


def calls_in_step(step: Any) -> list[ToolCallPart]:
    """Return the calls that can be read in one step, which may be no more than a tool's name."""
    with suppress(InputError):
        if calls := calls_of(parse_messages([step])):
            return calls
    keys = Keys({"name": step} if isinstance(step, str) else step)
    name, id = keys.take_text("name", "tool"), keys.get(*ID_KEYS)
    return [ToolCallPart(name, id=None if id is None else as_text(id))] if name and not keys.rest() else []


def _mentions(value: Any, session: Session) -> Iterator[Mention]:
    """Yield the objects in some data, in order. What a tool was given or gave back is only data."""
    if isinstance(value, list):
        for each in own_steps(value, session) if is_conversation(value) else value:
            yield from _mentions(each, session)
    elif isinstance(value, dict):
        mention = Mention.of(value)
        if mention.id or mention.name or mention.is_outcome:
            yield mention
        if not (mention.is_call or mention.is_outcome):
            for key, each in value.items():
                if lists_tools(key):
                    yield from _mentions(list(calls_among_tools(each)), session)
                elif not is_no_record(key):
                    yield from _mentions(each, session)


def _marks_among(calls: Sequence[ToolCallPart], mentions: Iterable[Mention], read: set[int]) -> dict[int, Mention]:
    """Return what marks each call as failed or in doubt, by its number, apart from what is `read` already."""
    failed: dict[int, Mention] = {}
    in_doubt: dict[int, Mention] = {}
    made: list[int] = []
    answered: set[int] = set()
    ids = {number: call.id for number, call in enumerate(calls)}  # A path may have left the ids out.
    for mention in mentions:
        with_id = [number for number, each in ids.items() if each and each == mention.id]
        named = [n for n, call in enumerate(calls) if call.name == mention.name and not (ids[n] and mention.id)]
        new = [number for number in with_id or named if number not in made]
        if mention.is_call and new:
            meant = new[:1]
            made += meant
            ids[new[0]] = ids[new[0]] or mention.id
        elif with_id:
            meant = [number for number in made if number in with_id][-1:] or with_id
        elif mention.name:  # Of several that await their results, it could be any.
            earlier = [number for number in made if number in named]
            meant = [number for number in earlier if number not in answered] or earlier[-1:] or named
        else:
            meant = made[-1:] if mention.is_outcome and not mention.id else []
        if mention.is_outcome or mention.failed:
            answered.update(meant if mention.failed else meant[:1])
        if mention.failed and id(mention.source) not in read:
            failed |= dict.fromkeys(meant, mention)
        elif mention.doubtful_result and id(mention.source) not in read:
            in_doubt |= dict.fromkeys(meant, mention)
        elif mention.is_outcome and meant and meant[0] in in_doubt:
            interim = in_doubt[meant[0]].doubtful_result
            if interim and is_interim(interim):
                del in_doubt[meant[0]]
    return in_doubt | failed


def _copied_result(call: ToolCallPart, result: ToolResultPart) -> dict[str, Any]:
    details = {
        key: each for key, each in result.details.items() if folded(key) not in ("role", "event", *ARGUMENT_KEYS)
    }
    return details | _result_of(call) | {"content": result.text}


def _failed_result(call: ToolCallPart, mention: Mention) -> dict[str, Any]:
    return _result_of(call) | {"is_error": True, "content": as_text(mention.source)}


def _result_of(call: ToolCallPart) -> dict[str, Any]:
    result = {"type": "tool_result", "tool_call_id": call.id, "name": call.name}
    return {key: each for key, each in result.items() if each is not None}
