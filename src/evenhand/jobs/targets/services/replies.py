"""Reading a service's reply, which is JSON, plain text or a stream of events, into the fields of an output."""

import json
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any

import httpx2
from aiohttp import ClientResponse

from evenhand.core.advice import as_typed
from evenhand.core.emptiness import is_hollow
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, listed, shorten
from evenhand.data.chats.frameworks import in_reply
from evenhand.data.files.paths import compile_path, texts_by_path
from evenhand.jobs.targets.returned import fields_in, is_cost
from evenhand.jobs.targets.services.absent_keys import absent_key
from evenhand.jobs.targets.services.description import HttpTargetError
from evenhand.jobs.targets.services.variables import Variables
from evenhand.llm.providers.failures import complaint_in
from evenhand.llm.providers.wire import MAX_ERROR_BYTES, MAX_REPLY_BYTES

EVENT_STREAM = "text/event-stream"
JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
END_OF_STREAM = "[DONE]"
UNNAMED = "message"  # The name of an event that states none.
ERROR_EVENTS = ("error", "run_error", "runerror", "response.failed", "thread.run.failed")
_NOT_JSON = object()


class FailedReply(Exception):
    """The service itself went wrong, although its status was one of success."""


@dataclass(frozen=True, slots=True)
class StreamEvent:
    """One event of a stream."""

    name: str
    text: str

    def document(self) -> dict[str, Any]:
        """Return what a path searches: the event's JSON object or else its `data`, with its name as `event`."""
        data = _json_in(self.text)
        if isinstance(data, dict):
            return {"event": self.name, **data}
        return {"event": self.name, "data": data if isinstance(data, list) else self.text}


@dataclass(slots=True)
class ReplyBody:
    """What a service has sent so far: one text, or else events. What came before a break may show a call."""

    content_type: str = ""
    text: str = ""
    events: list[StreamEvent] | None = None

    async def receive(self, response: ClientResponse) -> None:
        """Read the body of a successful response.

        Raises:
            FailedReply: If it is too large, or if an event reports an error or is cut short.
            InputError: If it is not text.
        """
        self.content_type = response.content_type
        if self.content_type == EVENT_STREAM:
            self.events = []
            await _receive_events(response, self.events)
            return
        body = bytearray()
        try:
            async for chunk in _chunks(response):
                body += chunk
        except BaseException:
            self._take(body.decode(errors="replace"))
            raise
        try:
            self._take(body.decode(response.charset or "utf-8"))
        except (UnicodeError, LookupError):
            cause = f"The reply, of type {self.content_type}, is not text in UTF-8 or in a charset it names."
            raise InputError(cause) from None
        if self.events is not None:
            for event in self.events:
                _check_is_no_error(event)
            _check_whole(self.events, is_closed=False)

    async def receive_error(self, response: ClientResponse) -> str:
        """Read the body of an error, and return what it says."""
        body = b""
        async for chunk in response.content.iter_any():
            body += chunk
            if len(body) > MAX_ERROR_BYTES:
                break
        self.text = body.decode(errors="replace")
        return _complaint(self.text)

    def _take(self, text: str) -> None:
        self.text = text.removeprefix("\ufeff")
        if self.content_type in JSON_LINES:
            self.events = [StreamEvent(UNNAMED, line) for line in self.text.split("\n") if line.strip()]


async def _chunks(response: ClientResponse) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.content.iter_any():
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise FailedReply(f"Its reply is over the limit of {MAX_REPLY_BYTES:,} bytes.")
        yield chunk


async def _receive_events(response: ClientResponse, events: list[StreamEvent]) -> None:
    """Add each event up to the end of the stream. aiohttp has no parser for them, so httpx2's is given the bytes."""
    tail = b""

    async def closed_chunks() -> AsyncIterator[bytes]:
        nonlocal tail
        async for chunk in _chunks(response):
            tail = (tail + chunk)[-4:]
            yield chunk
        yield b"\n\n"  # The parser drops a last event that has no blank line after it.

    stream = httpx2.Response(
        200,
        headers={"Content-Type": EVENT_STREAM},
        content=closed_chunks(),
        request=httpx2.Request("GET", "/"),
        default_encoding="utf-8-sig",
    )
    parsed: Any = aiter(httpx2.EventSource(stream, max_event_size=None))
    async with aclosing(parsed):
        async for event in parsed:
            if event.data.strip() == END_OF_STREAM:  # The connection may stay open after it.
                _check_whole(events, is_closed=True)
                return
            events.append(StreamEvent(event.event or UNNAMED, event.data))
            _check_is_no_error(events[-1])
    _check_whole(events, is_closed=tail.endswith((b"\n\n", b"\r\r", b"\n\r\n")))


def _check_whole(events: list[StreamEvent], *, is_closed: bool) -> None:
    """Raise `FailedReply` if an event is broken JSON, in which no path would find what it holds.

    A piece of plain text may start as JSON does. So it counts only among objects, or where the stream just stops.
    """
    like_json = [event for event in events if event.text.lstrip().startswith(("{", "[", '"'))]
    values = [_json_in(event.text) for event in like_json]
    of_objects = {event.name for event, data in zip(like_json, values, strict=True) if isinstance(data, dict) and data}
    for event, data in zip(like_json, values, strict=True):
        is_among_objects = event.name in of_objects and event.text.lstrip().startswith("{")
        if data is _NOT_JSON and (is_among_objects or (event is events[-1] and not is_closed)):
            raise FailedReply("Its stream has an event whose JSON is cut short or broken.")


def _check_is_no_error(event: StreamEvent) -> None:
    """Raise `FailedReply` if an event reports an error. The text before that is only part of an answer."""
    document = event.document()
    kinds = (event.name, document["event"], document.get("type"))
    if any(str(kind).lower() in ERROR_EVENTS for kind in kinds) or document.get("error"):
        raise FailedReply(f"Its stream ended in an error: {_complaint(event.text)}")


def _gathered(found: Sequence[Any]) -> list[Any]:
    return [item for each in found for item in (each if isinstance(each, list) else [each])]


def _complaint(text: str) -> str:
    data = _json_in(text)
    return text if data is _NOT_JSON else complaint_in(data)


def _json_in(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=lambda _: None)  # The records cannot hold NaN.
    return _NOT_JSON


class ReplyReader:
    """Finds the output, and any context, trajectory and cost, in a service's replies.

    Args:
        paths: The JMESPath of each field that has one.
        variables: The request's variables, whose values a reply may echo.
        target_name: What errors call the target.
    """

    def __init__(self, paths: Mapping[str, str], variables: Variables, target_name: str) -> None:
        self._paths = paths
        self._variables = variables
        self._searches = {}
        for name, path in paths.items():
            try:
                self._searches[name] = compile_path(path)
            except InputError:
                message = f"The target {target_name}, in its {name}: {path!r} is not a JMESPath."
                raise HttpTargetError(message, name) from None

    def fields(self, body: ReplyBody) -> dict[str, Any]:
        """Return the fields of an output, or raise `InputError` if the reply does not have them where it should."""
        fields = self._in_text(body) if body.events is None else self._in_events(body.events)
        if "cost" in self._paths and not is_cost(fields["cost"]):
            raise InputError(f"The path of `cost`, {self._paths['cost']!r}, finds no number of dollars.")
        hidden: dict[str, Any] = self._variables.hidden_in_reply(fields)
        return hidden

    def steps(self, body: ReplyBody) -> Any:
        """Return any trajectory in a reply that is of no other use. Its calls were made all the same."""
        with suppress(InputError):
            return self._variables.hidden_in_reply(self._steps(body))
        return None

    def _steps(self, body: ReplyBody) -> Any:
        has_path = "trajectory" in self._paths
        if body.events is not None:
            documents = [event.document() for event in body.events]
            return _gathered(self._found("trajectory", documents, in_stream=True)) if has_path else None
        if (data := _json_in(body.text)) is _NOT_JSON:
            return None
        if has_path:
            return self._found("trajectory", [data])[0]
        if "output" in self._paths or not isinstance(data, dict):
            return None
        return (fields_in({"output": "", **data}) or {}).get("trajectory")

    def _in_text(self, body: ReplyBody) -> dict[str, Any]:
        if not self._paths and not body.content_type.endswith("json"):
            if body.content_type == "text/html" and body.text.lstrip().lower().startswith(("<!doctype", "<html")):
                raise InputError("The reply is a web page, such as one for signing in, and not an answer.")
            return {"output": body.text}
        data = _json_in(body.text)
        if data is _NOT_JSON:
            raise InputError(f"The reply is not JSON: {self._excerpt(body.text, 200)!r}")
        fields = {} if "output" in self._paths else self._without_path(data)
        for name in self._paths:
            fields[name] = self._found(name, [data])[0]
        return fields

    def _without_path(self, data: Any) -> dict[str, Any]:
        """Read JSON as if a function had returned it, but never take an envelope around the answer for the answer."""
        if fields := fields_in(data):
            return fields
        if isinstance(data, dict | list) and in_reply(data) is None:
            raise self._needs_path([data])
        return {"output": data}

    def _in_events(self, events: Sequence[StreamEvent]) -> dict[str, Any]:
        """Join the pieces of the output, gather the context and the trajectory, and take the last cost."""
        documents = [event.document() for event in events]
        fields: dict[str, Any] = {} if "output" in self._paths else {"output": self._plain_text(events)}
        for name in self._paths:
            found = self._found(name, documents, in_stream=True)
            if name == "output":
                fields[name] = self._joined(found)
            elif name == "cost":
                fields[name] = found[-1]
            else:
                fields[name] = _gathered(found)
        return fields

    def _plain_text(self, events: Sequence[StreamEvent]) -> str:
        """Return the text of a stream whose events need no path: they are all of one kind, and none is an object."""
        events = [event for event in events if event.text]
        values = [_json_in(event.text) for event in events]
        if len({event.name for event in events}) > 1 or any(isinstance(each, dict) and each for each in values):
            raise self._needs_path([event.document() for event in events])
        is_quoted = all(isinstance(each, str) for each in values)
        return "".join(values if is_quoted else (event.text for event in events))

    def _joined(self, pieces: Sequence[Any]) -> Any:
        if all(isinstance(piece, str) for piece in pieces):
            return "".join(pieces)
        if len(pieces) == 1:
            return pieces[0]
        raise InputError(f"The path of `output`, {self._paths['output']!r}, finds pieces that are not text.")

    def _found(self, name: str, documents: Sequence[Any], *, in_stream: bool = False) -> list[Any]:
        """Return what a field's path finds in each document, or raise `InputError` if it finds nothing in any."""
        found = [value for value in map(self._searches[name], documents) if value is not None]
        if in_stream:  # A test such as `event == 'token' && data` gives false for the other events.
            found = [value for value in found if value is not False]
        if not found:
            raise InputError(f"The path of `{name}`, {self._paths[name]!r}, finds nothing. {self._contents(documents)}")
        if is_hollow(found) and (key := absent_key(self._paths[name], documents)):
            raise InputError(
                f"The path of `{name}`, {self._paths[name]!r}, finds nothing, as there is no {key!r} where it looks. "
                f"If that may be absent, end the path with || `[]`. {self._contents(documents)}"
            )
        return found

    def _needs_path(self, documents: Sequence[Any]) -> InputError:
        option = as_typed("--reply output=PATH", 'output="PATH"')
        return InputError(f"Say where the answer is in the reply, with {option}. {self._contents(documents)}")

    def _contents(self, documents: Sequence[Any]) -> str:
        """Return a sentence on where some documents hold text, with the longest first."""
        texts: dict[str, str] = {}
        for document in documents:
            for path, text in texts_by_path(document, ""):
                texts.setdefault(path or "@", text)
        if not texts:
            return f"The reply is {self._excerpt(as_text(documents[0]), 200)}" if documents else "The reply is empty."
        paths = sorted(texts, key=lambda path: -len(texts[path]))
        return f"It has text at {listed((f'{path} ({self._excerpt(texts[path], 30)!r})' for path in paths), 6, 120)}."

    def _excerpt(self, text: str, limit: int) -> str:
        return shorten(self._variables.hidden_in_error(text), limit)
