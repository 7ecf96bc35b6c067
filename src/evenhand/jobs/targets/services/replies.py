"""Reading a service's reply, which is JSON, plain text or a stream of events, into the fields of an output."""

import json
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import httpx2
from aiohttp import ClientResponse
from pydantic_core import from_json

from evenhand.core.advice import reply_option
from evenhand.core.emptiness import is_hollow
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, listed, shorten
from evenhand.data.chats.conversations import conversation_in
from evenhand.data.chats.failure_marks import FAILED_STATUSES, is_error
from evenhand.data.chats.frameworks import in_reply
from evenhand.data.chats.keys import Keys, folded
from evenhand.data.files.paths import compile_path, texts_by_path
from evenhand.jobs.targets.call_outcomes import with_failures_noted, with_interrupt_noted
from evenhand.jobs.targets.left_out import calls_left_out
from evenhand.jobs.targets.reported import early_ending, reported_error
from evenhand.jobs.targets.returned import fields_in, is_cost
from evenhand.jobs.targets.services.absent_keys import absent_key
from evenhand.jobs.targets.services.blanks import is_standard_path
from evenhand.jobs.targets.services.description import HttpTargetError
from evenhand.jobs.targets.services.endings import (
    END_OF_STREAM,
    UNNAMED,
    SeenEndings,
    bad_reason,
    is_of_a_step,
    missing_end,
    reaches_end,
)
from evenhand.jobs.targets.services.fragments import with_calls_joined
from evenhand.jobs.targets.services.tool_events import with_events_read
from evenhand.jobs.targets.services.variables import Variables
from evenhand.jobs.targets.sessions import Session
from evenhand.jobs.targets.threads import thread_in
from evenhand.judging.metrics.sent import ALSO_DONE
from evenhand.llm.providers.failures import complaint_in
from evenhand.llm.providers.wire import MAX_ERROR_BYTES, MAX_REPLY_BYTES

EVENT_STREAM = "text/event-stream"
JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
_ERROR_EVENT = re.compile(
    r"(thread\.)?((run|response|stream|turn|message|chat|generation|workflow)[.:/]?)?"
    rf"({'|'.join(FAILED_STATUSES)}|abort|expired)"
)
_BROKEN_JSON = "Its stream has an event whose JSON is cut short or broken."
_NOT_JSON = object()
_END_MARK = {"event": UNNAMED, "data": END_OF_STREAM}
_LINE_END = re.compile(r"\r\n|\r|\n")
_LINE_OF_AN_EVENT = re.compile(r"(data|event|id|retry)?(:.*)?|\s*")
_LAST_LINE = re.compile(rf"data:\s*{re.escape(END_OF_STREAM)}\s*")


def finds_messages(path: str) -> bool:
    """Return whether the path of an output says that it finds messages, which are a trajectory too."""
    return path.strip().endswith("messages")


class FailedReply(Exception):
    """The service itself went wrong, although its status was one of success."""


@dataclass(frozen=True, slots=True)
class StreamEvent:
    """One event of a stream."""

    name: str
    text: str

    def document(self, *, may_be_cut: bool = False) -> dict[str, Any]:
        """Return what a path searches: the event's JSON object or else its `data`, with its name as `event`."""
        data = _start_of_json(self.text) if may_be_cut else _json_in(self.text)
        if isinstance(data, dict):
            return {"event": self.name, **data}
        return {"event": self.name, "data": data if isinstance(data, list) else self.text}


@dataclass(slots=True)
class ReplyBody:
    """What a service has sent so far. Each byte is kept as it comes, since what came before a break still counts.

    Attributes:
        text: The reply, once it is whole.
        events: Those of a stream, once it is whole.
    """

    content_type: str = ""
    charset: str | None = None
    is_error: bool = False
    received: bytearray = field(default_factory=bytearray)
    text: str = ""
    events: list[StreamEvent] | None = None

    async def receive(self, response: ClientResponse) -> None:
        """Read the body of a successful response.

        Raises:
            FailedReply: If it is too large, or is a stream with an error or with anything that is no whole event.
            InputError: If it is not text.
        """
        self.content_type, self.charset = response.content_type, response.charset
        if self.content_type == EVENT_STREAM:
            self.charset = "utf-8"
            self.events = await _receive_events(self._kept(response))
            _check_lines(_lines_in(self.so_far), self.events)
            return
        async for _ in self._kept(response):
            pass
        try:
            self.text = self.received.decode(self.charset or "utf-8").removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            cause = f"The reply, of type {self.content_type}, is not text in UTF-8 or in a charset it names."
            raise InputError(cause) from None
        if self.content_type in JSON_LINES:
            self.events = _json_lines(self.text)
            for event in self.events:
                _check_is_no_error(event)
            _check_last_is_whole(self.events)
            _check_no_strays([event.text for event in self.events if _json_in(event.text) is _NOT_JSON])

    async def receive_error(self, response: ClientResponse) -> str:
        """Read the body of an error, and return what it says."""
        self.content_type, self.charset, self.is_error = response.content_type, response.charset, True
        with suppress(FailedReply):
            async for _ in self._kept(response):
                pass
        return _complaint(self.so_far[:MAX_ERROR_BYTES])

    @property
    def so_far(self) -> str:
        """All that came, as text, even if it stops within a character."""
        with suppress(LookupError, UnicodeError):
            return self.received.decode(self.charset or "utf-8", errors="replace").removeprefix("\ufeff")
        return self.received.decode(errors="replace")

    @property
    def has_end_mark(self) -> bool:
        """Whether it is a stream with `[DONE]`, which is not among its events."""
        lines = _LINE_END.split(self.so_far)
        return any(line.removeprefix("data:").strip() == END_OF_STREAM for line in lines)

    def events_so_far(self) -> list[StreamEvent] | None:
        """Return all that came as events, with any that is unfinished and any stray line. None means no stream."""
        if self.content_type != EVENT_STREAM:
            return _json_lines(self.so_far) if self.content_type in JSON_LINES else None
        lines = _lines_in(self.so_far)
        parsed = _event_source("\n".join([*lines, "\n"]).encode())
        events = [
            StreamEvent(each.event or UNNAMED, each.data) for each in parsed if each.data.strip() != END_OF_STREAM
        ]
        return [*events, *(StreamEvent(UNNAMED, line) for line in _strays(lines))]

    async def _kept(self, response: ClientResponse) -> AsyncIterator[bytes]:
        async for chunk in response.content.iter_any():
            self.received += chunk
            if len(self.received) > MAX_REPLY_BYTES:
                raise FailedReply(f"Its reply is over the limit of {MAX_REPLY_BYTES:,} bytes.")
            yield chunk


def _json_lines(text: str) -> list[StreamEvent]:
    return [StreamEvent(UNNAMED, line) for line in text.split("\n") if line.strip() not in ("", END_OF_STREAM)]


def _event_source(content: bytes | AsyncIterator[bytes]) -> httpx2.EventSource:
    """aiohttp has no parser for events, so httpx2's is given the bytes."""
    stream = httpx2.Response(
        200,
        headers={"Content-Type": EVENT_STREAM},
        content=content,
        request=httpx2.Request("GET", "/"),
        default_encoding="utf-8-sig",
    )
    return httpx2.EventSource(stream, max_event_size=None)


async def _receive_events(chunks: AsyncIterator[bytes]) -> list[StreamEvent]:
    """Return each event up to the end of the stream."""

    async def closed_chunks() -> AsyncIterator[bytes]:
        async for chunk in chunks:
            yield chunk
        yield b"\n\n"  # The parser drops a last event that has no blank line after it.

    events = []
    parsed: Any = aiter(_event_source(closed_chunks()))
    async with aclosing(parsed):
        async for event in parsed:
            if event.data.strip() == END_OF_STREAM:  # The connection may stay open after it.
                break
            events.append(StreamEvent(event.event or UNNAMED, event.data))
            _check_is_no_error(events[-1])
    return events


def _lines_in(stream: str) -> list[str]:
    """Return the lines of server-sent events. The last is blank if the last event was closed."""
    lines = _LINE_END.split(stream)
    for place, line in enumerate(lines):
        if _LAST_LINE.fullmatch(line):
            return [*lines[: place + 1], ""]
    return lines if lines[-1] else lines[:-1]


def _strays(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if not _LINE_OF_AN_EVENT.fullmatch(line)]


def _check_lines(lines: Sequence[str], events: list[StreamEvent]) -> None:
    """Raise `FailedReply` for what a parser of events passes over: a stray line, or the mere start of a last event."""
    _check_no_strays(_strays(lines))
    unclosed = [line.partition(":") for line in takewhile(bool, reversed(lines)) if line.startswith(("data", "event"))]
    if unclosed and not any(name == "data" and value.strip() for name, _, value in unclosed):
        raise FailedReply("Its stream stops within an event.")
    if unclosed:
        _check_last_is_whole(events)


def _check_no_strays(strays: Sequence[str]) -> None:
    if strays:
        raise FailedReply(f"Its stream has a line that is no event: {_complaint(strays[0])}")


def _check_last_is_whole(events: Sequence[StreamEvent]) -> None:
    """Raise `FailedReply` if a stream just stops within what starts as JSON does."""
    if events and events[-1].text.lstrip().startswith(("{", "[", '"')) and _json_in(events[-1].text) is _NOT_JSON:
        raise FailedReply(_BROKEN_JSON)


def _check_objects_are_whole(events: Sequence[StreamEvent]) -> None:
    """Raise `FailedReply` if an event among objects is broken JSON, in which no path would find what it holds."""
    like_objects = [(event.name, _json_in(event.text)) for event in events if event.text.lstrip().startswith("{")]
    of_objects = {name for name, data in like_objects if isinstance(data, dict) and data}
    if any(data is _NOT_JSON and name in of_objects for name, data in like_objects):
        raise FailedReply(_BROKEN_JSON)


def _check_is_no_error(event: StreamEvent) -> None:
    """Raise `FailedReply` if an event reports an error. The text before that is only part of an answer."""
    document = event.document()
    kinds = (event.name, document["event"], document.get("type"))
    names = [folded(kind) for kind in kinds if isinstance(kind, str)]
    if _is_about_a_call(Keys(document), names):  # It fails only that call.
        return
    is_named_so = any(map(_ERROR_EVENT.fullmatch, names)) or event.text.startswith("[ERROR]")
    if is_named_so or is_error(document.get("error")):
        raise FailedReply(f"Its stream ended in an error: {_complaint(event.text)}")
    # An agent may get over a step that failed.
    is_a_steps = is_of_a_step(document, event.name)
    if cause := early_ending(document) or (None if is_a_steps else reported_error(document)):
        raise FailedReply(f"Its stream ended in an error: {cause}")


def _is_about_a_call(keys: Keys, names: Sequence[str]) -> bool:
    if keys.has("toolcallid", "tooluseid") or any("tool" in name or "functioncall" in name for name in names):
        return True
    return "error" not in names and keys.has("tool", "toolname")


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
        yield from _beside_answer(part[key], answer, with_value(key))


def _gathered(found: Sequence[Any]) -> list[Any]:
    return [item for each in found for item in (each if isinstance(each, list) else [each])]


def _complaint(text: str) -> str:
    data = _json_in(text)
    return text if data is _NOT_JSON else complaint_in(data)


def _json_in(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=lambda _: None)  # The records cannot hold NaN.
    return _NOT_JSON


def _is_like_data(text: str) -> bool:
    """Return whether a text is a list or an object in JSON, or may be a broken object."""
    return text.lstrip().startswith("{") or isinstance(_json_in(text), list)


def _is_filled_object(text: str) -> bool:
    return isinstance(data := _json_in(text), dict) and bool(data)


def _start_of_json(text: str) -> Any:
    """Return the data in a text, or as much of an object or a list as came before it was cut short."""
    data = _json_in(text)
    if data is _NOT_JSON and text.lstrip().startswith(("{", "[{")):
        with suppress(ValueError):
            return from_json(text, allow_inf_nan=False, allow_partial="trailing-strings")
    return data


class ReplyReader:
    """Finds the output, and any context, trajectory and cost, in a service's replies.

    Args:
        paths: The JMESPath of each field that has one.
        variables: The request's variables, whose values a reply may echo.
        target_name: What errors call the target.
        end: The name of the event that a stream must reach.
    """

    def __init__(self, paths: Mapping[str, str], variables: Variables, target_name: str, end: str | None) -> None:
        self.endings = SeenEndings()
        self._end = end
        self._paths = paths
        self._variables = variables
        self._searches = {}
        for name, path in paths.items():
            try:
                self._searches[name] = compile_path(path)
            except InputError:
                message = f"The target {target_name}, in its {name}: {path!r} is not a JMESPath."
                raise HttpTargetError(message, name) from None

    def fields(self, body: ReplyBody, session: Session) -> dict[str, Any]:
        """Return the fields of an output.

        Raises:
            FailedReply: If the reply reports a failure, or is a stream that did not reach its end.
            InputError: If it does not have the fields where it should.
        """
        if body.events is None:
            fields = self._in_text(body)
            documents = [_json_in(body.text)] if self._paths else []
        else:
            documents = [event.document() for event in body.events]
            as_read = self._with_plain_pieces(body.events, documents)
            plain = self._plain_kinds(body.events) - {UNNAMED}
            _check_objects_are_whole([event for event in body.events if event.name not in plain])
            self._check_reaches_end([*as_read, _END_MARK] if body.has_end_mark else as_read)
            fields = self._in_events(body.events, documents, as_read)
        if calls := self._left_out(documents, session, in_stream=body.events is not None):
            fields[ALSO_DONE] = calls
        source = "trajectory" if "trajectory" in self._paths else "output"
        if source == "output" and source in self._paths and (thread := self._messages_in(fields["output"])):
            fields["trajectory"] = thread
        if source in self._paths and "trajectory" in fields:
            steps = with_failures_noted(fields["trajectory"], documents, session, self._found(source, documents))
            fields["trajectory"] = with_interrupt_noted(steps, documents)
        if "cost" in self._paths and not is_cost(fields["cost"]):
            raise InputError(f"The path of `cost`, {self._paths['cost']!r}, finds no number of dollars.")
        hidden: dict[str, Any] = self._variables.hidden_in_reply(fields)
        return hidden

    def remains(self, body: ReplyBody, session: Session) -> tuple[str, Any, list[Any]]:
        """Return the text, trajectory and further calls in a reply of no other use. They were sent all the same."""
        events = body.events_so_far()
        if events is None:
            fields, documents = self._remains_of_text(body), [_start_of_json(body.so_far)]
        else:
            fields, documents = self._remains_of_events(events), [each.document(may_be_cut=True) for each in events]
        said = fields.get("output")
        calls = self._left_out(documents, session, in_stream=events is not None)
        hide = self._variables.hidden_in_reply
        return hide("" if said is None else as_text(said)), hide(fields.get("trajectory")), hide(calls)

    def _messages_in(self, output: Any) -> list[Any] | None:
        """Under `messages`, even a lone answer is all that the agent did."""
        return conversation_in(output) if finds_messages(self._paths["output"]) else thread_in(output)

    def _left_out(self, documents: Sequence[Any], session: Session, *, in_stream: bool) -> list[Any]:
        """Return the calls in a reply that no path finds."""
        found = [each for values in self._whatever_is_found(documents).values() for each in values]
        calls = calls_left_out(documents, session, [*found, *_gathered(found)], self._paths.get("trajectory", ""))
        return with_calls_joined(calls) if in_stream else calls

    def _check_reaches_end(self, documents: Sequence[Any]) -> None:
        if reason := bad_reason(documents, self._end):
            raise FailedReply(f"Its stream ended in an error: the answer stopped early, with the reason {reason!r}.")
        if self._end is None:
            if end := missing_end(documents):
                raise FailedReply(f"Its stream stops before its end, which is {end}.")
            self.endings.add(documents)
        elif not reaches_end(documents, self._end, self._has_answer):
            raise FailedReply(f"Its stream stops before its end, which is {self._end!r}.")

    def _has_answer(self, document: Mapping[str, Any]) -> bool:
        piece = self._piece_in(document)
        return document is not _END_MARK and piece is not False and not is_hollow(piece)

    def _piece_in(self, document: Mapping[str, Any]) -> Any:
        """Return what an event gives to the output. A path that cannot search it is reported when it is read."""
        with suppress(InputError):
            return self._searches["output"](document) if "output" in self._paths else document.get("data")
        return None

    def _plain_kinds(self, events: Sequence[StreamEvent]) -> set[str]:
        """Return the names of the events whose text is the answer, so that a piece such as `[1]` is text too.

        The path takes their text, and either some of it is no JSON, or the path picks a lone event by its name.
        """
        texts: dict[str, list[str]] = {}
        for event in events:
            texts.setdefault(event.name, []).append(event.text)

        def takes_text(name: str) -> bool:
            return "output" in self._paths and bool(self._piece_in({"event": name, "data": "text"}) == "text")

        def is_plain(pieces: list[str]) -> bool:
            if len(pieces) == 1 and not takes_text(""):
                return not Keys(_json_in(pieces[0])).has("data")
            return any(text.strip() and not _is_like_data(text) for text in pieces)

        return {name for name, pieces in texts.items() if takes_text(name) and is_plain(pieces)}

    def _with_plain_pieces(self, events: Sequence[StreamEvent], documents: Sequence[Any]) -> list[Any]:
        """Return the documents in which to look for the output. Events with no name may mix text with objects."""
        kinds = self._plain_kinds(events)
        as_read = []
        for event, document in zip(events, documents, strict=True):
            plain = {"event": event.name, "data": event.text}
            may_be_text = event.name in kinds and (event.name != UNNAMED or not _is_filled_object(event.text))
            as_read.append(plain if may_be_text and self._piece_in(document | plain) == event.text else document)
        return as_read

    def _remains_of_events(self, events: Sequence[StreamEvent]) -> dict[str, Any]:
        documents = [event.document(may_be_cut=True) for event in events]
        found = self._whatever_is_found(documents, in_stream=True)
        fields: dict[str, Any] = {}
        if "trajectory" in found:
            fields["trajectory"] = with_calls_joined(_gathered(found["trajectory"]))
        if "output" in self._paths:
            said = self._whatever_is_found(self._with_plain_pieces(events, documents), in_stream=True)
            return fields | {"output": "".join(map(as_text, said.get("output", ())))}
        pieces = ((event.text, _json_in(event.text)) for event in events)
        texts = (data if isinstance(data, str) else text for text, data in pieces if not isinstance(data, dict))
        return fields | {"output": "".join(texts)}

    def _remains_of_text(self, body: ReplyBody) -> dict[str, Any]:
        if not (self._paths or body.is_error or body.content_type.endswith(("json", "html"))):
            return {"output": body.so_far} if body.content_type.startswith("text/") else {}
        if (data := _start_of_json(body.so_far)) is _NOT_JSON:
            return {}
        fields: dict[str, Any] = {}
        if "output" not in self._paths and isinstance(data, dict):
            with suppress(InputError):
                fields = fields_in(data) or fields_in({"output": "", **data}) or {}
        return fields | {name: found[0] for name, found in self._whatever_is_found([data]).items()}

    def _whatever_is_found(self, documents: Sequence[Any], *, in_stream: bool = False) -> dict[str, list[Any]]:
        found = {}
        for name in self._paths:
            with suppress(InputError):
                found[name] = self._found(name, documents, in_stream=in_stream)
        return found

    def _in_text(self, body: ReplyBody) -> dict[str, Any]:
        if not self._paths and not body.content_type.endswith("json"):
            if body.content_type == "text/html" and body.text.lstrip().lower().startswith(("<!doctype", "<html")):
                raise InputError("The reply is a web page, such as one for signing in, and not an answer.")
            return {"output": body.text}
        data = _json_in(body.text)
        if data is _NOT_JSON:
            raise InputError(f"The reply is not JSON: {self._excerpt(body.text, 200)!r}")
        self._check_reports_no_error(data)
        fields = {} if "output" in self._paths else self._without_path(data)
        for name in self._paths:
            fields[name] = self._found(name, [data])[0]
        return fields

    def _check_reports_no_error(self, data: Any) -> None:
        """Raise `FailedReply` if a reply reports a failure, unless the path says that this is in the answer."""
        if not isinstance(data, dict):
            return
        search = self._searches.get("output")
        answer = search(data) if search else None
        for beside in _beside_answer(data, answer, search) if search and answer is not None else [data]:
            if cause := _failure_in(beside):
                raise FailedReply(f"Its reply reports an error: {cause}")
        if answer is not data and (cause := early_ending(data)):
            raise FailedReply(f"Its reply reports an error: {cause}")

    def _without_path(self, data: Any) -> dict[str, Any]:
        """Read JSON as if a function had returned it, but never take an envelope around the answer for the answer."""
        if fields := fields_in(data):
            return fields
        if isinstance(data, dict | list) and in_reply(data) is None:
            raise self._needs_path([data])
        return {"output": data}

    def _in_events(
        self, events: Sequence[StreamEvent], documents: Sequence[Any], as_read: Sequence[Any]
    ) -> dict[str, Any]:
        """Join the pieces of the output, gather the context and the trajectory, and take the last cost."""
        fields: dict[str, Any] = {} if "output" in self._paths else {"output": self._plain_text(events)}
        for name in self._paths:
            found = self._found(name, as_read if name == "output" else documents, in_stream=True)
            if name == "output":
                fields[name] = self._joined(found)
            elif name == "cost":
                fields[name] = found[-1]
            elif name == "trajectory":
                fields[name] = with_events_read(with_calls_joined(_gathered(found)))
            else:
                fields[name] = with_calls_joined(_gathered(found))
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
        if not found and name == "output" and is_standard_path(self._piece_in, documents):
            return [""]
        if not found:
            advice = "If there may be none, end the path with || `[]`. " if name in ("context", "trajectory") else ""
            raise InputError(
                f"The path of `{name}`, {self._paths[name]!r}, finds nothing. {advice}{self._contents(documents)}"
            )
        if is_hollow(found) and (key := absent_key(self._paths[name], documents)):
            raise InputError(
                f"The path of `{name}`, {self._paths[name]!r}, finds nothing, as there is no {key!r} where it looks. "
                f"If that may be absent, end the path with || `[]`. {self._contents(documents)}"
            )
        return found

    def _needs_path(self, documents: Sequence[Any]) -> InputError:
        option = reply_option("output", "PATH")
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
