"""Guards on the HTTP client under every SDK: no redirect to another origin, and a limit on the size of a body."""

import copy
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.calls import CallFailed, Remedy

MAX_ERROR_BYTES = 64_000
MAX_REPLY_BYTES = 16_000_000


@dataclass(slots=True)
class Exchange:
    """What went out and came back during one use of an SDK. The client's hooks fill it in."""

    redact: Callable[[str], str]
    """The function that removes the provider's secrets from a text."""
    request: Any = None
    """The last request that went out, with whatever credentials the SDK found for it."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The headers of the last response, named in lower case."""


current_exchange: ContextVar[Exchange | None] = ContextVar("evenhand_exchange", default=None)


def guarded(client: Any) -> Any:
    """Return a copy of an httpx client with our hooks. The copy shares its connections, and it is left as it was."""
    for name in ("httpx", "httpx2", "openai._base_client", "anthropic._base_client"):
        logging.getLogger(name).addFilter(_redact_log)
    hooks = client.event_hooks
    client = copy.copy(client)
    client.event_hooks = {
        "request": [*hooks["request"], _note_request],
        "response": [_check_response, *hooks["response"]],
    }
    return client


async def _note_request(request: Any) -> None:
    if exchange := current_exchange.get():
        exchange.request = request


async def _check_response(response: Any) -> None:
    if exchange := current_exchange.get():
        exchange.headers = dict(response.headers.multi_items())
    if response.has_redirect_location:
        _refuse_other_origin(response)
    is_download = response.is_success and response.request.method == "GET"
    if not is_download:  # A batch's results may be of any size.
        await _read_to_limit(response)


def _refuse_other_origin(redirect: Any) -> None:
    here = redirect.request.url
    there = here.join(redirect.headers["location"])
    if (here.scheme, here.host, here.port) != (there.scheme, there.host, there.port):
        origin = f"{there.scheme}://{there.netloc.decode()}"
        raise CallFailed(
            f"The server redirects to {origin}, where no key is sent. If you trust it, make it the base_url.",
            Remedy.STOP,
        )


async def _read_to_limit(response: Any) -> None:
    """Read a response's body. A reply that is too large is refused, and an error that is too large is cut short."""
    limit = MAX_REPLY_BYTES if response.is_success else MAX_ERROR_BYTES
    chunks = response.aiter_bytes()

    async def limited_chunks() -> AsyncIterator[bytes]:
        room = limit
        async with aclosing(chunks):
            async for chunk in chunks:
                if len(chunk) > room and response.is_success:
                    reason = f"The reply is over the limit of {limit:,} bytes."
                    raise CallFailed(reason, Remedy.GIVE_UP, maybe_billed=True)
                yield chunk[:room]
                room -= len(chunk)
                if room < 0:
                    return

    # `aread` keeps what this method yields. Limiting the stream instead would count bytes before they are unzipped.
    response.aiter_bytes = limited_chunks
    try:
        await response.aread()
    finally:
        del response.aiter_bytes
        await response.aclose()


def _redact_log(record: logging.LogRecord) -> bool:
    """Remove secrets from what the HTTP libraries log during one of our calls, which includes addresses and headers."""
    if exchange := current_exchange.get():
        record.msg = exchange.redact(record.getMessage())
        record.args = ()
        record.exc_info = None
    return True
