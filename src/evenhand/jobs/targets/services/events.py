"""The events of a stream, whether they are server-sent events or lines of JSON."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic_core import from_json

from evenhand.core.emptiness import is_hollow
from evenhand.jobs.targets.services.endings import END_OF_STREAM, UNNAMED, reaches_end

EVENT_STREAM = "text/event-stream"
JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
NOT_JSON = object()
_LINE_END = re.compile(r"\r\n|\r|\n")
_LINE_OF_AN_EVENT = re.compile(r"(data|event|id|retry)?(:.*)?|\s*")
_START_OF_OBJECT = re.compile(r'\s*(\[\s*)?\{\s*"')
_TWO_LINES_OF_OBJECTS = re.compile(r"\s*(\{.*)\n\s*\{")
_OTHER_LINES = r"(?:(?:event|id|retry)?:.*\n)*+"
# Prose may start with "data:" too, so it takes a whole event, a second piece or an object.
_START_OF_EVENTS = re.compile(
    rf'(?:{_OTHER_LINES}\n)*+{_OTHER_LINES}data:(?: ?\{{"|.*+\n{_OTHER_LINES}(?:\n|data:))|event: ?\S+\ndata:'
    r"|data: ?\[DONE\]|(?:(?:event: ?\S+|:|: .*)\n++)++(?<=\n\n)\Z"  # A stream may have only its end, or pings.
)


@dataclass(frozen=True, slots=True)
class StreamEvent:
    """One event of a stream."""

    name: str
    text: str

    @property
    def is_end_mark(self) -> bool:
        """Whether it is `[DONE]`. An agent that relays its model's streams sends one after each."""
        return self.text.strip() == END_OF_STREAM

    def document(self, *, may_be_cut: bool = False) -> dict[str, Any]:
        """Return what a path searches: the event's JSON object or else its `data`, with its name as `event`."""
        data = start_of_json(self.text) if may_be_cut else json_in(self.text)
        if isinstance(data, dict):
            return {"event": self.name, **data}
        return {"event": self.name, "data": data if isinstance(data, list) else self.text}


def starts_as_events(text: str) -> bool:
    """Return whether a text is plainly server-sent events, whatever its content type says."""
    return text.lstrip().startswith(("data:", "event:", "id:", "retry:", ":")) and bool(
        _START_OF_EVENTS.match(_LINE_END.sub("\n", text))
    )


def starts_as_json(text: str) -> bool:
    """Return whether a text is plainly JSON: a list, an object or its start, or a way to say nothing."""
    return starts_as_object(text) or isinstance(data := json_in(text), dict | list) or is_hollow(data)


def starts_as_object(text: str) -> bool:
    """Return whether a text starts as an object in JSON does, or a list of objects."""
    return bool(_START_OF_OBJECT.match(text))


def starts_as_json_lines(text: str) -> bool:
    """Return whether a text has an object on its first line, and the start of another on the next."""
    lines = _TWO_LINES_OF_OBJECTS.match(text)
    return lines is not None and json_in(lines[1]) is not NOT_JSON


def with_end_emptied(events: Sequence[StreamEvent], end: str) -> list[StreamEvent]:
    """Return the events without the plain text of the one that is named as the end, as that is no answer."""

    def is_plain_end(event: StreamEvent) -> bool:
        data = json_in(event.text)
        return event.name == end != UNNAMED and (is_hollow(data) or not isinstance(data, dict | list))

    emptied = [StreamEvent(end, "") if is_plain_end(each) else each for each in events]
    last = max((place for place, each in enumerate(events) if each.name == UNNAMED and each.text), default=None)
    if last is not None and events[last].text.strip() == end:
        # The word is the answer's own if a later event marks the end.
        later = [each.document() for each in events[last + 1 :]]
        if not reaches_end(later, end, lambda _: False):
            emptied[last] = StreamEvent(end, "")
    return emptied


def quoted_kinds(events: Sequence[StreamEvent]) -> set[str]:
    """Return the names of the events that bring every piece as JSON's string or null, and not as plain text."""
    unquoted = {each.name for each in events if each.text and not isinstance(json_in(each.text), str | None)}
    return {each.name for each in events} - unquoted


def json_lines(text: str) -> list[StreamEvent]:
    """Return an event for each line that is not blank."""
    return [StreamEvent(UNNAMED, line) for line in text.split("\n") if line.strip()]


def server_sent_events(lines: Sequence[str]) -> list[StreamEvent]:
    """Return the events in some lines, with a last one that is unfinished. aiohttp has no parser, and httpx2 has."""
    stream = httpx2.Response(
        200,
        headers={"Content-Type": EVENT_STREAM},
        content="\n".join([*lines, "\n"]).encode(),
        request=httpx2.Request("GET", "/"),
    )
    return [StreamEvent(each.event or UNNAMED, each.data) for each in httpx2.EventSource(stream, max_event_size=None)]


def lines_in(stream: str) -> list[str]:
    """Return the lines of server-sent events. The last is blank if the last event was closed."""
    lines = _LINE_END.split(stream)
    return lines if lines[-1] else lines[:-1]


def stray_lines(lines: Sequence[str]) -> list[str]:
    """Return the lines that are part of no event."""
    return [line for line in lines if not _LINE_OF_AN_EVENT.fullmatch(line)]


def rounds_in(events: Iterable[StreamEvent]) -> list[list[StreamEvent]]:
    """Return the events before, between and after the end marks. The last list is empty if a mark ends them."""
    rounds: list[list[StreamEvent]] = [[]]
    for event in events:
        if event.is_end_mark:
            rounds.append([])
        else:
            rounds[-1].append(event)
    return rounds


def json_in(text: str) -> Any:
    """Return the data in a text, or `NOT_JSON`."""
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=lambda _: None)  # The records cannot hold NaN.
    return NOT_JSON


def start_of_json(text: str) -> Any:
    """Return the data in a text, or as much of an object or a list as came before it was cut short."""
    data = json_in(text)
    if data is NOT_JSON and text.lstrip().startswith(("{", "[{")):
        with suppress(ValueError):
            return from_json(text, allow_inf_nan=False, allow_partial="trailing-strings")
    return data
