"""The events of a stream, whether they are server-sent events or lines of JSON."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic_core import from_json

from evenhand.jobs.targets.services.endings import END_OF_STREAM, UNNAMED

EVENT_STREAM = "text/event-stream"
JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
NOT_JSON = object()
_LINE_END = re.compile(r"\r\n|\r|\n")
_LINE_OF_AN_EVENT = re.compile(r"(data|event|id|retry)?(:.*)?|\s*")
_OTHER_LINES = r"(?:(?:event|id|retry)?:.*\n)*+"
# Prose may start with "data:" too, so it takes a whole event, a second piece or an object.
_START_OF_EVENTS = re.compile(
    rf'(?:{_OTHER_LINES}\n)*+{_OTHER_LINES}data:(?: ?\{{"|.*+\n{_OTHER_LINES}(?:\n|data:))|event: ?\S+\ndata:'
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
