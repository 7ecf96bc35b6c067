"""Finding how each tool call ended: its results, and whether it did not succeed, or may not have."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from evenhand.core.text import as_text
from evenhand.data.chats.failure_marks import (
    FAILED_STATUSES,
    HTTP_ERRORS,
    failure_mark,
    has_error_code,
    has_failed_status,
    is_failed_result,
    is_failure_event,
    status_in,
    status_in_name,
)
from evenhand.data.chats.keys import Keys, folded
from evenhand.data.chats.parts import ChatMessage, ChatStep, ToolCallPart, ToolResultPart
from evenhand.data.chats.tools import ARGUMENT_KEYS, holds_failure, objects_among, returns_failure
from evenhand.data.chats.unread_calls import could_answer

_SUCCESSES = {
    *("ok", "success", "successful", "succeeded", "complete", "completed", "done", "finished", "true"),
    *("result", "outputavailable", *map(str, range(200, 300))),
}
FAILED_RECORD = "failed"
"""The unknown status of a call that returned a failed record. It may have made that, or only have looked it up."""
ERROR_TEXT = "error text"
"""The unknown status of a call whose result reads like an error. It may have failed, or only have read a log."""
_STATUS_LINES = "|".join(re.escape(f"{each.value} {each.phrase}") for each in HTTPStatus if each >= 400)
_ERROR_TEXT = re.compile(
    r"\s*((\w+\.)*\w*(error|exception)\b|<tool_use_error>|an error occurred|mcp error|traceback"
    rf"|failed to\b|tool execution failed|\[errno |\[(error|fatal)\]|{_STATUS_LINES}"
    r"|http(/[\d.]+| error| status)?:? ?[45]\d\d\b"
    r"|\{'error': (['\"][^'\"]|\w+\())",  # A printed dictionary that holds an object cannot be decoded.
    re.IGNORECASE,
)
_FAILURES = {*FAILED_STATUSES, *HTTP_ERRORS, "false"}
_NOT_YET_OVER = re.compile(
    "pending|running|progress|start|queued|waiting|executing|processing|approved|(approval|confirmation)(req|needed|$)"
)


class EndedCall(NamedTuple):
    """A call with its results. If it has an `unknown_status`, it may have failed."""

    call: ToolCallPart
    results: Sequence[ToolResultPart]
    failed: bool = False
    unknown_status: Any = None
    is_mixed_up: bool = False
    """Whether its results may be another call's, as several were awaited and no id tells them apart."""


def ended_calls(steps: Sequence[ChatStep], later: Iterable[ChatStep] = ()) -> Iterator[EndedCall]:
    """Yield each call, and whether it is marked as failed or has a status that is no known success.

    A call also fails if it is given again as failed, with the same id, in the steps or in the `later` ones.
    A status such as "pending" lasts until a later step gives the call's result.
    """
    mixed: set[int] = set()
    calls = _with_results(steps, mixed)
    failed = [(place, call) for place, (call, results) in enumerate(calls) if _has_failed(call, results)]
    failed_places = {place for place, _ in failed}
    placed = {_identity(call) for _, call in failed}  # Where such a failure came is known, so a retry may follow it.
    failed_later = (call for call, results in _with_results(later) if _has_failed(call, results))
    failed += [(len(calls), call) for call in failed_later if _identity(call) not in placed]
    last_failed = {_identity(call): place for place, call in failed if call.id}
    last_given = {_identity(call): (call, results) for call, results in calls if call.id}
    for place, (call, results) in enumerate(calls):
        last_word = (call, results) if results else last_given.get(_identity(call), (call, results))
        ended = EndedCall(call, results, is_mixed_up=id(call) in mixed)
        if place in failed_places or place < last_failed.get(_identity(call), 0):
            yield ended._replace(failed=True)
        elif unknown := _unknown_statuses(call, results, steps) or _unknown_statuses(*last_word, steps):
            yield ended._replace(unknown_status=unknown[0])
        elif _returns_failed_record(call, results):
            yield ended._replace(unknown_status=FAILED_RECORD)
        elif any(map(reads_like_an_error, results)):
            yield ended._replace(unknown_status=ERROR_TEXT)
        else:
            yield ended


def reads_like_an_error(result: ToolResultPart) -> bool:
    """Return whether a result's text starts as an error does, or it has an error's code."""
    return _ERROR_TEXT.match(result.text) is not None or returns_failure(result, has_error_code)


def leaves_doubt(result: ToolResultPart) -> bool:
    """Return whether a call with only this result would have an unknown status."""
    call = ToolCallPart(result.name or "")
    has_status = bool(_unknown_statuses(call, [result], ()))
    return has_status or _returns_failed_record(call, [result]) or reads_like_an_error(result)


def is_interim(result: ToolResultPart) -> bool:
    """Return whether a result has a status such as "pending", which a later one replaces."""
    return any(_NOT_YET_OVER.search(folded(str(status))) for status in _statuses(result.details))


def unanswered_calls(steps: Sequence[ChatStep]) -> list[ToolCallPart]:
    """Return the calls that have no result."""
    return [call for call, results in _with_results(steps) if not results]


def _unknown_statuses(call: ToolCallPart, results: Sequence[ToolResultPart], steps: Sequence[ChatStep]) -> list[Any]:
    statuses = _statuses(call.details)
    for result in results:
        if statuses and not _are_in_one_step(call, result, steps):
            statuses = [each for each in statuses if not _NOT_YET_OVER.search(folded(str(each)))]
        statuses += _statuses(result.details)
    return [status for status in statuses if folded(str(status)) not in _SUCCESSES]


def _are_in_one_step(call: ToolCallPart, result: ToolResultPart, steps: Sequence[ChatStep]) -> bool:
    return any({id(call), id(result)} <= set(map(id, step.parts)) for step in steps if isinstance(step, ChatMessage))


def is_marked_as_failed(step: Mapping[str, Any]) -> bool:
    """Return whether a call, a result or an event has a mark of failure, itself or atop any value but its arguments."""
    if failure_mark(step) or is_failed_result(step) or any(folded(status) in _FAILURES for status in _statuses(step)):
        return True
    return any(map(holds_failure, _objects_in(step)))


def _objects_in(step: Mapping[str, Any]) -> list[dict[str, Any]]:
    return objects_among(value for key, value in step.items() if folded(key) not in ARGUMENT_KEYS)


def _returns_failed_record(call: ToolCallPart, results: Sequence[ToolResultPart]) -> bool:
    beside = (each for details in (call.details, *(each.details for each in results)) for each in _objects_in(details))
    if any(holds_failure(each, has_failed_status) for each in beside):
        return True
    return any(returns_failure(result, has_failed_status) for result in results)


def _identity(call: ToolCallPart) -> str:
    return repr((call.id, call.name, call.arguments))


def _has_failed(call: ToolCallPart, results: Sequence[ToolResultPart]) -> bool:
    return call.is_failure_event or is_marked_as_failed(call.details) or any(map(_is_failure, results))


def _is_failure(result: ToolResultPart) -> bool:
    return result.failed or is_marked_as_failed(result.details) or returns_failure(result)


def _with_results(
    steps: Iterable[ChatStep], mixed: set[int] | None = None
) -> list[tuple[ToolCallPart, list[ToolResultPart]]]:
    """Return each call with its results. A further result with its id is its own too.

    `mixed` gets the `id()` of the calls in separate steps that could each have had the same result.
    """
    calls: dict[int, tuple[ToolCallPart, list[ToolResultPart]]] = {}
    latest: dict[str | None, ToolCallPart] = {}
    waiting: list[list[ToolCallPart]] = []  # Each message's unanswered calls, with the latest message first.
    for step in steps:
        waiting.insert(0, [])
        for part in _parts_of(step):
            if isinstance(part, ToolCallPart):
                failure = ToolResultPart((), part.name, part.id, failed=True)
                if part.is_failure_event and (earlier := _take_answered(failure, waiting)):
                    calls[id(earlier)][1].append(failure)
                waiting[0].append(part)
                calls[id(part)], latest[part.id] = (part, []), part
            elif isinstance(part, ToolResultPart):
                if mixed is not None and not waiting[0]:
                    rivals = [own for each in waiting if (own := [call for call in each if _may_answer(part, call)])]
                    if len(rivals) > 1:
                        mixed.update(id(call) for each in rivals for call in each if not (call.id and part.id))
                call = _take_answered(part, waiting) or (latest.get(part.id) if part.id else None)
                if call:
                    calls[id(call)][1].append(part)
    return list(calls.values())


def _parts_of(step: ChatStep) -> Sequence[object]:
    """A step that only names a tool is no message, and yet counts as a call."""
    if isinstance(step, ChatMessage):
        return step.parts
    keys = Keys(step.value)
    name = step.value if isinstance(step.value, str) else keys.text("name", "tool")
    details = {"status": status_in_name(keys)}
    return [ToolCallPart(name, details=details, is_failure_event=is_failure_event(keys))] if name else []


def _statuses(details: Mapping[str, Any]) -> list[Any]:
    """A status may be inside an object. A `state` that is data with no `status` is an agent's own."""
    keys = Keys(details)
    status, state = status_in(keys.get("status")), keys.get("state")
    state = Keys(state).text("status") if isinstance(state, dict) else keys.text("state")
    return [as_text(each) if isinstance(each, dict | list) else each for each in (status, state) if each is not None]


def _may_answer(result: ToolResultPart, call: ToolCallPart) -> bool:
    return call.id == result.id if call.id and result.id else could_answer(result, call)


def _take_answered(result: ToolResultPart, waiting: list[list[ToolCallPart]]) -> ToolCallPart | None:
    """Without ids, results come in the order of their calls, or else each comes straight after its own."""
    for calls in waiting:
        for place, call in reversed(list(enumerate(calls))) if calls is waiting[0] else enumerate(calls):
            if _may_answer(result, call):
                return calls.pop(place)
    return None
