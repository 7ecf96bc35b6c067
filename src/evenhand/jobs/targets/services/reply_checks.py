"""Finding that a reply with a status of success went wrong: it reports a failure, or its stream is malformed."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.chats.failure_marks import FAILED_STATUSES, is_error, status_in
from evenhand.data.chats.keys import Keys, folded
from evenhand.jobs.targets.reported import early_ending, reported_error
from evenhand.jobs.targets.services.endings import is_of_a_step
from evenhand.jobs.targets.services.events import NOT_JSON, StreamEvent, json_in, stray_lines
from evenhand.llm.providers.failures import complaint_in

_ERROR_EVENT = re.compile(
    r"(thread\.)?((run|response|stream|turn|message|chat|generation|workflow)[.:/]?)?"
    rf"({'|'.join(FAILED_STATUSES)}|abort|expired|exception)"
)
_BROKEN_JSON = "Its stream has an event whose JSON is cut short or broken."


class FailedReply(Exception):
    """The service itself went wrong, although its status was one of success."""


def check_lines(lines: Sequence[str], events: list[StreamEvent]) -> None:
    """Raise `FailedReply` for what a parser of events passes over: a stray line, or the mere start of a last event."""
    _check_no_strays(stray_lines(lines))
    unclosed = [line.partition(":") for line in takewhile(bool, reversed(lines)) if line.startswith(("data", "event"))]
    if unclosed and not any(name == "data" and value.strip() for name, _, value in unclosed):
        raise FailedReply("Its stream stops within an event.")
    if unclosed:
        _check_last_is_whole(events)


def check_json_lines(events: Sequence[StreamEvent]) -> None:
    """Raise `FailedReply` for a line that is not JSON."""
    _check_last_is_whole(events)
    _check_no_strays([each.text for each in events if not each.is_end_mark and json_in(each.text) is NOT_JSON])


def _check_no_strays(strays: Sequence[str]) -> None:
    if strays:
        raise FailedReply(f"Its stream has a line that is no event: {complaint_of(strays[0])}")


def _check_last_is_whole(events: Sequence[StreamEvent]) -> None:
    """Raise `FailedReply` if a stream just stops within what starts as JSON does."""
    last = events[-1].text if events and not events[-1].is_end_mark else ""
    if last.lstrip().startswith(("{", "[", '"')) and json_in(last) is NOT_JSON:
        raise FailedReply(_BROKEN_JSON)


def check_objects_are_whole(events: Sequence[StreamEvent]) -> None:
    """Raise `FailedReply` if an event among objects is broken JSON, in which no path would find what it holds."""
    like_objects = [(event.name, json_in(event.text)) for event in events if event.text.lstrip().startswith("{")]
    of_objects = {name for name, data in like_objects if isinstance(data, dict) and data}
    if any(data is NOT_JSON and name in of_objects for name, data in like_objects):
        raise FailedReply(_BROKEN_JSON)


def check_is_no_error(event: StreamEvent) -> None:
    """Raise `FailedReply` if an event reports an error. The text before that is only part of an answer."""
    document = event.document()
    kinds = (event.name, document["event"], document.get("type"), document.get("object"))
    names = [folded(kind) for kind in kinds if isinstance(kind, str)]
    if _is_about_a_call(Keys(document), names):  # It fails only that call.
        return
    is_named_so = any(map(_ERROR_EVENT.fullmatch, names)) or event.text.startswith("[ERROR]")
    is_a_steps = is_of_a_step(document, event.name)  # An agent may get over a step that failed.
    # `llm_error` is the service's own trouble, whatever comes first. `payment_failed` may be its answer.
    is_its_error = not is_a_steps and any(name.endswith(("error", "exception")) for name in names)
    if is_named_so or is_its_error or is_error(document.get("error")):
        raise FailedReply(f"Its stream ended in an error: {complaint_of(event.text)}")
    if cause := early_ending(document) or (None if is_a_steps else reported_error(document)):
        raise FailedReply(f"Its stream ended in an error: {cause}")


def _is_about_a_call(keys: Keys, names: Sequence[str]) -> bool:
    if keys.has("toolcallid", "tooluseid") or any("tool" in name or "functioncall" in name for name in names):
        return True
    return "error" not in names and keys.has("tool", "toolname")


def check_reports_no_error(data: Any, search: Callable[[Any], Any] | None) -> None:
    """Raise `FailedReply` if a reply reports a failure, unless the path says that this is in the answer."""
    if not isinstance(data, dict):
        return
    answer = search(data) if search else None
    for beside in _beside_answer(data, answer, search) if search and answer is not None else [data]:
        if cause := _failure_in(beside):
            raise FailedReply(f"Its reply reports an error: {cause}")
    if answer is not data and (cause := early_ending(data)):
        raise FailedReply(f"Its reply reports an error: {cause}")


def _failure_in(beside: dict[str, Any]) -> str | None:
    return reported_error(beside) or early_ending(beside)


def _beside_answer(part: Any, answer: Any, answer_with: Callable[[Any], Any]) -> Iterator[dict[str, Any]]:
    """Yield what could report a failure in each object on a path's way, but for what the answer depends on.

    Args:
        part: A reply, or a part of it.
        answer: What the path finds in the reply.
        answer_with: Gives what the path would find with something else in the place of that part.
    """
    if not isinstance(part, dict) or part is answer:
        return

    def with_value(key: str) -> Callable[[Any], Any]:
        return lambda value: answer_with(part | {key: value})

    def is_needed(key: str) -> bool:
        try:
            return bool(with_value(key)(None) != answer)
        except InputError:
            return True

    keys = [key for key, value in part.items() if isinstance(value, dict | list) or _failure_in({key: value})]
    needed = list(filter(is_needed, keys))
    yield {key: part[key] for key in keys if key not in needed}
    for key in needed:
        if key == "status" and answer not in (part[key], status_in(part[key])):  # A2A puts a message inside it.
            yield {key: part[key]}
        yield from _beside_answer(part[key], answer, with_value(key))


def complaint_of(text: str) -> str:
    """Return what the text of an error says."""
    data = json_in(text)
    return text if data is NOT_JSON else complaint_in(data)
