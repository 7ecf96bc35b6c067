"""The HTTP client under every SDK. It follows no redirect to another origin, and reads a body only to a limit."""

import copy
import logging
from collections.abc import Callable, Mapping
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.calls import CallFailed, Remedy

MAX_ERROR_BYTES = 64_000
MAX_REPLY_BYTES = 16_000_000


@dataclass(slots=True)
class Exchange:
    """One use of an SDK."""

    redact: Callable[[str], str]
    request: Any = None
    """The last that went out, with whatever credentials the SDK found for it."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Those of the last response, named in lower case."""


exchange: ContextVar[Exchange | None] = ContextVar("evenhand_exchange", default=None)


def guarded(client: Any) -> Any:
    """A copy of an httpx client that shares its connections, so that a user's own is left as it was."""
    for name in ("httpx", "httpx2", "openai._base_client", "anthropic._base_client"):
        logging.getLogger(name).addFilter(_redact_log)
    hooks, client = client.event_hooks, copy.copy(client)
    client.event_hooks = {"request": [*hooks["request"], _note], "response": [_check, *hooks["response"]]}
    return client


async def _note(request: Any) -> None:
    if current := exchange.get():
        current.request = request


async def _check(response: Any) -> None:
    if current := exchange.get():
        current.headers = dict(response.headers.multi_items())
    if response.has_redirect_location:
        here = response.request.url
        there = here.join(response.headers["location"])
        if (here.scheme, here.host, here.port) != (there.scheme, there.host, there.port):
            origin = f"{there.scheme}://{there.netloc.decode()}"
            raise CallFailed(
                f"The server redirects to {origin}, where no key is sent. If you trust it, make it the base_url.",
                Remedy.STOP,
            )
    if response.is_success and response.request.method == "GET":  # A batch's results may be of any size.
        return
    limit, body = MAX_REPLY_BYTES if response.is_success else MAX_ERROR_BYTES, bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) > limit:
                break
    await response.aclose()
    if response.is_success and len(body) > limit:
        raise CallFailed(f"The reply is over the limit of {limit:,} bytes.", Remedy.GIVE_UP, maybe_billed=True)
    response._content = bytes(body[:limit])  # As `aread` would leave it.


def _redact_log(record: logging.LogRecord) -> bool:
    """These libraries log addresses and headers."""
    if current := exchange.get():
        record.msg, record.args, record.exc_info = current.redact(record.getMessage()), (), None
    return True
