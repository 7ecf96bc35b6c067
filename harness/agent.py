"""A service on loopback that stands for a user's agent. A test gives it a handler, and it keeps what arrives."""

import asyncio
import inspect
import json
from dataclasses import dataclass, field

from aiohttp import web

from harness.server import Server


@dataclass
class Asked:
    """A request, with its path as it was sent."""

    method: str
    path: str
    query: dict
    headers: dict
    body: object


@dataclass
class Stream:
    """A reply that is sent in pieces. `end` is "close", "drop" to break the connection, or "hang" to keep it open."""

    pieces: list[str | bytes]
    content_type: str = "text/event-stream"
    end: str = "close"
    headers: dict = field(default_factory=dict)


def events(*data, name=None, **options):
    """A stream with one server-sent event for each text or piece of JSON data."""
    head = f"event: {name}\n" if name else ""
    return Stream(
        [f"{head}data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in data], **options
    )


class Agent(Server):
    """Set `handler` to a function of an `Asked`. It returns text, JSON data, a `Stream` or an aiohttp response."""

    def __init__(self):
        self.app = web.Application()
        self.app.router.add_route("*", r"/{path:[\s\S]*}", self._serve)
        self.reset()

    def reset(self):
        super().reset()
        self.handler = lambda asked: asked.body["input"]

    async def _serve(self, request):
        body = await request.read()
        headers = {name.lower(): value for name, value in request.headers.items()}
        path = request.raw_path.partition("?")[0]
        self.calls.append(
            asked := Asked(request.method, path, dict(request.query), headers, json.loads(body or "null"))
        )
        await asyncio.sleep(self.latency)
        reply = self.handler(asked)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, Stream):
            return await _stream(request, reply)
        if isinstance(reply, web.Response):
            return reply
        return web.Response(text=reply) if isinstance(reply, str) else web.json_response(reply)


async def _stream(request, stream):
    response = web.StreamResponse(headers={"Content-Type": stream.content_type, **stream.headers})
    await response.prepare(request)
    for piece in stream.pieces:
        await response.write(piece.encode() if isinstance(piece, str) else piece)
        await asyncio.sleep(0.001)
    if stream.end == "drop":
        request.transport.abort()
    elif stream.end == "hang":
        await asyncio.Event().wait()
    return response
