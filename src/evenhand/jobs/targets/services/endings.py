"""Telling a stream that reached its end from one that was closed between two events."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evenhand.core.advice import reply_option
from evenhand.core.emptiness import is_hollow
from evenhand.core.text import counted
from evenhand.data.chats.keys import Keys, as_list, folded
from evenhand.jobs.targets.reported import is_bad_ending, reported_error

END_OF_STREAM = "[DONE]"
UNNAMED = "message"  # The name of an event that states none.
_OF_A_STEP = re.compile("tool|function|call|step", re.IGNORECASE)
# The events that only one protocol has, each with the event that must follow it.
_END_AFTER = {
    **dict.fromkeys(("response.created", "response.output_text.delta"), "response.completed"),  # OpenAI's Responses.
    "thread.message.delta": "thread.run.completed",  # OpenAI's Assistants.
    "content_block_delta": "message_stop",  # Anthropic.
    **dict.fromkeys(("RUN_STARTED", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK"), "RUN_FINISHED"),  # AG-UI.
    **dict.fromkeys(("start-step", "text-delta"), "finish"),  # The AI SDK.
}
_FINISH_REASON = "a finish reason"
_STOPS_TO_CALL = {"toolcalls", "toolcall", "tooluse", "functioncall"}
_USUAL_ENDS = {"done", "end", "finish", "finished", "complete", "completed", "stop", "final", "message_end", "[done]"}

EventDocument = Mapping[str, Any]


def is_of_a_step(document: EventDocument, *other_names: str) -> bool:
    """Return whether an event is about one step, whose end or failure is not the stream's."""
    kinds = (*other_names, document.get("event"), document.get("type"), document.get("object"))
    return bool(_OF_A_STEP.search(str(kinds))) or Keys(document).has("name", "tool", "toolname", "toolcallid")


def reaches_end(documents: Sequence[EventDocument], end: str, is_answer: Callable[[EventDocument], bool]) -> bool:
    """Return whether a stream has the end that is named, with none of the answer after it."""
    for document in reversed(documents):
        if not is_answer(document):
            if end in _names_of(document):
                return True
            continue
        # The word may be one of the answer's own. Only where events have no kind can nothing else mark the end.
        has_kind = document.get("event") != UNNAMED or "type" in document
        return end in _names_of({**document, "data": None} if has_kind else document)
    return False


def bad_reason(documents: Sequence[EventDocument], end: str | None) -> str | None:
    """Return the `reason` of an end event, if it says that the answer is not whole."""
    for document in documents:
        reason = Keys(document).text("reason")
        if reason and is_bad_ending(reason) and _names_of(document) & {end, *_USUAL_ENDS, *_END_AFTER.values()}:
            return reason
    return None


def error_at_end(documents: Sequence[EventDocument], end: str) -> str | None:
    """Return the error that the end event reports in its `data`, where an envelope keeps what it says."""
    payloads = (each.get("data") for each in documents if end in _names_of(each))
    return next(filter(None, (reported_error(each) for each in payloads if isinstance(each, dict))), None)


def missing_end(documents: Sequence[EventDocument]) -> str | None:
    """Return the ending that a stream lacks, if it is in a protocol that is known."""
    awaited = None
    for document in documents:
        names = _names_of(document)
        reasons = _finish_reasons(document)
        if reasons & _STOPS_TO_CALL:  # The answer is still to come, unless the stream says that it is over.
            awaited = END_OF_STREAM
        elif awaited in names or END_OF_STREAM in names or (reasons and awaited in (_FINISH_REASON, END_OF_STREAM)):
            awaited = None
        elif not reasons:
            awaited = _end_after(document, names) or awaited
    return awaited if awaited in (None, _FINISH_REASON) else repr(awaited)


def model_replies(rounds: Sequence[Sequence[EventDocument]]) -> list[list[EventDocument]]:
    """Divide a stream's rounds after each finish reason. No tool call goes on from one part into the next."""
    replies: list[list[EventDocument]] = []
    for documents in rounds:
        replies.append([])
        for document in documents:
            replies[-1].append(document)
            if _finish_reasons(document):
                replies.append([])
    return [each for each in replies if each]


def _names_of(document: EventDocument) -> set[str | None]:
    """Return what an event may be called by: its name, its type, its plain text, and each key that is true."""
    texts = (document.get(key) for key in ("event", "type", "data"))
    flags = [key for key, value in document.items() if value is True]
    if flags and is_of_a_step(document):
        flags = []
    return {*flags, *(each.strip() for each in texts if isinstance(each, str))}


def _choices_in(document: EventDocument) -> list[Keys]:
    return [Keys(each) for key in ("choices", "candidates") for each in as_list(document.get(key))]


def _finish_reasons(document: EventDocument) -> set[str]:
    return {folded(reason) for choice in _choices_in(document) if (reason := choice.text("finishreason"))}


def _end_after(document: EventDocument, names: set[str | None]) -> str | None:
    for choice in _choices_in(document):  # OpenAI's and Gemini's. An empty one may bring the usage after the end.
        if not is_hollow([Keys(choice.get("delta", "content")).get(key) for key in ("content", "toolcalls", "parts")]):
            return _FINISH_REASON
    if document.get("type") == "message_start" and Keys(document.get("message")).type == "message":  # Anthropic.
        return "message_stop"
    if document.get("done") is False:  # Ollama.
        return "done"
    return next((end for name, end in _END_AFTER.items() if name in names), None)


class SeenEndings:
    """How a service's streams have ended.

    A stream is not failed for ending unlike the others, as its verdict would then depend on which came first.
    """

    def __init__(self) -> None:
        self._counts = Counter[str | None]()

    def add(self, documents: Sequence[EventDocument]) -> None:
        """Note the ending of a stream that was taken to be whole."""
        names = (name for each in documents[-2:] for name in sorted(filter(None, _names_of(each))))
        self._counts[next((name for name in names if name.lower() in _USUAL_ENDS), None)] += 1

    def take_notes(self, target_name: str) -> list[str]:
        """Return a warning if only some streams had an end event, and start anew."""
        counts, self._counts = self._counts, Counter()
        without = counts.pop(None, 0)
        if not (without and counts):
            return []
        [(end, _)] = counts.most_common(1)
        option = reply_option("end", str(end))
        return [
            f"{counted(without, 'stream')} of {target_name} lacked the {end!r} that ended others, and may have been "
            f"cut. To fail such a stream, give the target {option}."
        ]
