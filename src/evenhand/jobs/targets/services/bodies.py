"""Receiving the body of a service's reply. A stream lasts until the server ends it, whatever its events say."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from aiohttp import ClientResponse

from evenhand.core.errors import InputError
from evenhand.jobs.targets.services.endings import END_OF_STREAM, UNNAMED
from evenhand.jobs.targets.services.events import (
    EVENT_STREAM,
    JSON_LINES,
    StreamEvent,
    json_lines,
    lines_in,
    server_sent_events,
    starts_as_events,
    starts_as_json,
    starts_as_json_lines,
    starts_as_object,
    stray_lines,
)
from evenhand.jobs.targets.services.reply_checks import (
    FailedReply,
    check_is_no_error,
    check_json_lines,
    check_lines,
    complaint_of,
)
from evenhand.llm.providers.wire import MAX_ERROR_BYTES, MAX_REPLY_BYTES

_END_MARK = END_OF_STREAM.encode()
_START_OF_DATA_STREAM = re.compile(rb'f:\{"messageId"|[03]:".*"\n|[de]:\{"finishReason"')


@dataclass(slots=True)
class ReplyBody:
    """What a service has sent so far. Each byte is kept as it comes, since what came before a break still counts.

    Attributes:
        text: The reply, once it is whole.
        events: Those of a stream, once it is whole.
        seconds: How long the exchange took, however it ended.
    """

    content_type: str = ""
    charset: str | None = None
    is_error: bool = False
    received: bytearray = field(default_factory=bytearray)
    text: str = ""
    events: list[StreamEvent] | None = None
    seconds: float = 0.0
    _has_data_stream_header: bool = False
    _started_at: float = 0.0
    _last_mark_at: float = 0.0

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Time the exchange."""
        self._started_at = time.monotonic()
        try:
            yield
        finally:
            self.seconds = time.monotonic() - self._started_at

    async def receive(self, response: ClientResponse) -> None:
        """Keep a body's bytes until the server ends it, or raise `FailedReply` if it is too large."""
        self.content_type = response.content_type
        self.charset = "utf-8" if self.content_type == EVENT_STREAM else response.charset
        self._has_data_stream_header = "x-vercel-ai-data-stream" in response.headers
        async for chunk in response.content.iter_any():
            self.received += chunk
            if len(self.received) > MAX_REPLY_BYTES:
                raise FailedReply(f"Its reply is over the limit of {MAX_REPLY_BYTES:,} bytes.")
            if _END_MARK in self.received[1 - len(_END_MARK) - len(chunk) :]:  # Two chunks may share it.
                self._last_mark_at = time.monotonic()

    async def receive_error(self, response: ClientResponse) -> None:
        """Keep the body of an error."""
        self.is_error = True
        with suppress(FailedReply):
            await self.receive(response)

    @property
    def is_event_stream(self) -> bool:
        """Whether it is server-sent events. A server may leave them with its framework's default content type."""
        return (self.content_type == EVENT_STREAM and not self.is_json_lines) or starts_as_events(self.so_far)

    @property
    def is_json_lines(self) -> bool:
        """Whether it is lines of JSON, by its content type or by its look."""
        if self.content_type == EVENT_STREAM:  # It says that it is a stream, so one line is enough.
            return starts_as_object(self.so_far)
        return self.content_type in JSON_LINES or starts_as_json_lines(self.so_far)

    @property
    def is_json(self) -> bool:
        """Whether it is JSON, by its content type or by its look."""
        return self.content_type.endswith("json") or starts_as_json(self.so_far)

    @property
    def is_data_stream(self) -> bool:
        """Whether it is in the protocol of the AI SDK before version 5, which is labelled as plain text."""
        return self._has_data_stream_header or bool(_START_OF_DATA_STREAM.match(self.received))

    @property
    def is_plain_error(self) -> bool:
        """Whether it is an error in plain text, which has no field that a path could pick."""
        return self.is_error and self.content_type == "text/plain" and not (self.is_event_stream or self.is_data_stream)

    @property
    def complaint(self) -> str:
        """What the body of an error says."""
        return complaint_of(self.so_far[:MAX_ERROR_BYTES])

    def take_as_whole(self) -> float:
        """Read what came as the whole reply, and return the seconds until it ended.

        Raises:
            FailedReply: If it is a stream with an error, or with anything that is no whole event.
            InputError: If it is not text, or is in a protocol that is not read.
        """
        if self.is_event_stream:
            lines = lines_in(self.so_far)
            self.events = server_sent_events(lines)
            _check_none_is_an_error(self.events)
            check_lines(lines, self.events)
        elif self.is_data_stream:
            raise InputError(
                "The reply is a data stream of the AI SDK 4, which cannot be read. Send plain text or server-sent "
                "events, as toTextStreamResponse() and toUIMessageStreamResponse() do."
            )
        else:
            self.text = self._decoded()
            if self.is_json_lines:
                self.events = json_lines(self.text)
                _check_none_is_an_error(self.events)
                check_json_lines(self.events)
        return self._last_mark_at - self._started_at if self.events and self.events[-1].is_end_mark else self.seconds

    def seconds_so_far(self) -> float:
        """Return the least that the latency would have been. A stream may only have been left open after `[DONE]`."""
        events = self.events_so_far()
        if events and events[-1].is_end_mark and self._last_mark_at:
            return self._last_mark_at - self._started_at
        return self.seconds or (time.monotonic() - self._started_at if self._started_at else 0.0)

    def check_has_no_error(self) -> None:
        """Raise `FailedReply` if a stream has reported an error so far."""
        _check_none_is_an_error([] if self.is_error else self.events_so_far() or [])

    def is_whole_after(self, interruption: Exception) -> bool:
        """Return whether a stream had only been left open after `[DONE]`.

        Raises:
            FailedReply: If it had reported an error, which says more than the interruption does.
        """
        self.check_has_no_error()
        events = [] if self.is_error else self.events_so_far() or []
        return isinstance(interruption, TimeoutError) and bool(events) and events[-1].is_end_mark

    @property
    def so_far(self) -> str:
        """All that came, as text, even if it stops within a character."""
        with suppress(LookupError, UnicodeError):
            return self.received.decode(self.charset or "utf-8", errors="replace").removeprefix("\ufeff")
        return self.received.decode(errors="replace")

    def events_so_far(self) -> list[StreamEvent] | None:
        """Return all that came as events, with any that is unfinished and any stray line. None means no stream."""
        if not self.is_event_stream:
            return json_lines(self.so_far) if self.is_json_lines else None
        lines = lines_in(self.so_far)
        return [*server_sent_events(lines), *(StreamEvent(UNNAMED, line) for line in stray_lines(lines))]

    def _decoded(self) -> str:
        try:
            return self.received.decode(self.charset or "utf-8").removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            cause = f"The reply, of type {self.content_type}, is not text in UTF-8 or in a charset it names."
            raise InputError(cause) from None


def _check_none_is_an_error(events: list[StreamEvent]) -> None:
    for event in events:
        check_is_no_error(event)
