"""A server on loopback that answers like OpenAI, Anthropic and Gemini, and keeps its own bill."""

import asyncio
import base64
import inspect
import json
import re
import threading
from dataclasses import dataclass, field

from aiohttp import web

from harness import decisions

# Dollars per million tokens in and out, from the vendors' lists rather than from the code under test.
PRICES = {"gpt-4o-mini": (0.15, 0.6), "gpt-4o": (2.5, 10), "claude-haiku-4-5": (1, 5), "gemini-2.5-flash": (0.3, 2.5)}
PRICES |= {"gpt-6-luna": (0.1, 0.5), "gpt-6-sol": (2, 10), "claude-sonnet-5-6": (2, 10), "grok-4": (3, 15)}
IMAGE_TOKENS = {"gpt-4o-mini": 48_169, "claude": 4784, "gemini": 1120}


@dataclass
class Call:
    """A request, in the same shape for every vendor."""

    vendor: str
    model: str
    system: str
    messages: list[str]
    schema: dict | None
    cap: int | None
    body: dict
    headers: dict = field(default_factory=dict)
    path: str = ""

    @property
    def images(self):
        """Each image in the request, as its bytes or its URL. The texts have "<picture>" in its place."""
        messages = self.body.get("messages") or self.body["contents"]
        contents = (message.get("content") or message.get("parts") or "" for message in messages)
        parts = (part for content in contents if isinstance(content, list) for part in content)
        return [image_in(part) for part in parts if "text" not in part]

    @property
    def user(self):
        return self.messages[-1]

    def section(self, name):
        """The text between one of the prompt's tags."""
        found = re.search(rf"<{name}>\n(.*?)\n</{name}>", self.user, re.DOTALL)
        return found and found[1]


@dataclass
class Say:
    """A reply with status 200. A handler may also return just the text, or a dict for JSON."""

    text: str | dict = ""
    finish: str = "stop"  # stop, length or refusal
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int = 0
    written_tokens: int = 0  # To the prompt cache.
    reasoning_tokens: int = 0
    snapshot: str | None = None
    tier: str | None = None  # flex is billed at half, and priority at double.
    delay: float = 0
    drop: bool = False  # Bill the call, then close the connection with no reply.
    headers: dict = field(default_factory=dict)
    usage: dict = field(default_factory=dict)  # More of Anthropic's fields. Its fast speed and US inference are billed.


@dataclass
class Raw:
    """Any status and body. It is not billed."""

    status: int
    body: dict | str = ""
    headers: dict = field(default_factory=dict)
    megabytes: int = 0  # Of filler, streamed in place of the body.


def error(status, message="Something went wrong", retry_after=None, **details):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Raw(status, {"error": {"message": message, **details}}, headers)


def instance(schema, text="It does what was asked."):
    """A valid and favourable answer to any schema."""
    if "enum" in schema:
        return schema["enum"][0 if isinstance(schema["enum"][0], str) else len(schema["enum"]) * 4 // 5]
    match schema.get("type"):
        case "object":
            return {name: instance(part, text) for name, part in schema.get("properties", {}).items()}
        case "array":
            return [instance(schema["items"], text)]
    return {"boolean": True, "integer": 1, "number": 1}.get(schema.get("type"), text)


def agreeable(call):
    """The default handler. Of two answers it prefers the longer, in either slot."""
    if call.section("answer_a") is not None:
        lead = len(call.section("answer_a")) - len(call.section("answer_b"))
        return {"reason": "It is fuller.", "winner": "A" if lead > 0 else "B" if lead < 0 else "tie"}
    if call.schema:  # A checklist's hit must quote the message.
        quotable = call.section("message") or ('"quote"' in call.system and call.section("output"))
        quotable = "[image]" if "<picture>" in (quotable or "") else quotable
        return instance(call.schema, *filter(None, [quotable]))
    return {"reason": "It does what was asked.", "score": 8} if '"score"' in call.system else "A reply."


def thinker(tokens, answer=agreeable):
    """A handler for a model that thinks first, within the same cap as its answer."""

    def handle(call):
        if call.cap <= tokens + 50:
            return Say("", "length", output_tokens=1, reasoning_tokens=call.cap - 1)
        return Say(answer(call), reasoning_tokens=tokens)

    return handle


class Server:
    """Set `handler` to a function of a `Call`, or use `script`. `calls` and `bill` record what arrived.

    A decision model's answers come from `decider`, a function of a `Decision` and one of its `Asked` questions.
    """

    def __init__(self):
        self.app = web.Application(client_max_size=1 << 28)
        self.app.router.add_post(
            "/{path:.*(?:chat/completions|/messages|:generateContent|/invoke|:rawPredict)}", self._chat
        )
        self.app.router.add_post("/{path:(?:api/)?v1(?:beta)?/(?:decisions|systemone)}", self._decide)
        self.reset()

    def reset(self):
        self.handler = agreeable
        self.decider = decisions.favourable
        self.latency = 0
        self.calls = []
        self.bill = 0.0
        self.in_flight = self.most_in_flight = 0

    def script(self, *replies):
        """Give these replies in order, and then the last one for ever."""
        queue = list(replies)
        self.handler = lambda call: queue.pop(0) if len(queue) > 1 else queue[0]

    def start(self):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
        self._wait(self._runner.setup())
        self._wait(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    def stop(self):
        self._wait(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    @property
    def environment(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "OPENAI_API_KEY": "sk-openai-secret",
            "ANTHROPIC_API_KEY": "sk-anthropic-secret",
            "GEMINI_API_KEY": "gemini-secret",
            "TYPESAFE_BASE_URL": self.url,
            "TYPESAFE_API_KEY": "typesafe-secret",
        }

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _chat(self, request):
        call = parse(request.path, await request.json())
        call.headers = {name.lower(): value for name, value in request.headers.items()}
        call.path = request.path_qs
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply, body = await self.answer(call)
            await asyncio.sleep(self.latency + getattr(reply, "delay", 0))
        finally:
            self.in_flight -= 1
        if isinstance(reply, Raw) and reply.megabytes:
            return web.Response(status=reply.status, body=filler(reply.megabytes))
        if isinstance(reply, Raw):
            text = body if isinstance(body, str) else json.dumps(body)
            return web.Response(status=reply.status, text=text, headers=reply.headers, content_type="application/json")
        if reply.drop and request.transport:
            request.transport.abort()
        return web.json_response(body, headers=reply.headers)

    async def _decide(self, request):
        call = decisions.parse(request.path, await request.json())
        call.headers = {name.lower(): value for name, value in request.headers.items()}
        call.path = request.path_qs
        self.calls.append(call)
        await asyncio.sleep(self.latency)
        answers = [self.decider(call, question) for question in call.questions]
        if raw := next((answer for answer in answers if isinstance(answer, Raw)), None):
            return web.json_response(raw.body, status=raw.status, headers=raw.headers)
        self.bill += call.tokens * decisions.PRICES[call.vendor] / 1e6
        return web.json_response(decisions.render(call, answers))

    async def answer(self, call, discount=1.0):
        self.calls.append(call)
        reply = self.handler(call)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, Raw):
            return reply, reply.body
        reply = reply if isinstance(reply, Say) else Say(reply)
        text = reply.text if isinstance(reply.text, str) else json.dumps(reply.text)
        tokens_in = reply.input_tokens or len((call.system + "".join(call.messages)).encode()) // 4 + 10
        tokens_in += 0 if reply.input_tokens else image_tokens(call.model) * len(call.images)
        tokens_out = reply.output_tokens or min(call.cap, len(text) // 4 + 1)
        price_in, price_out = next((price for name, price in PRICES.items() if call.model.startswith(name)), (0, 0))
        discount *= {"flex": 0.5, "priority": 2}.get(reply.tier, 1)
        discount *= 2 if reply.usage.get("speed") == "fast" else 1
        discount *= 1.1 if reply.usage.get("inference_geo") == "us" else 1
        self.bill += discount * (tokens_in * price_in + (tokens_out + reply.reasoning_tokens) * price_out) / 1e6
        return reply, render(call, reply, text, tokens_in, tokens_out)


async def filler(megabytes):
    for _ in range(megabytes * 10):
        yield b"x" * 100_000


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "<picture>") for part in content)


def image_in(part):
    if "inlineData" in part:  # Google's SDK uses the alphabet that is safe in URLs.
        return base64.urlsafe_b64decode(part["inlineData"]["data"])
    source = part.get("source") or part["image_url"]
    if "data" in source:
        return base64.b64decode(source["data"], validate=True)
    header, _, data = source["url"].partition(";base64,")
    return base64.b64decode(data, validate=True) if header.startswith("data:image/") else source["url"]


def image_tokens(model):
    """Every image is billed as the largest that its vendor's models can be."""
    return next((tokens for name, tokens in IMAGE_TOKENS.items() if model.startswith(name)), 3000)


def parse(path, body):
    if "chat/completions" in path:
        system = "".join(text_of(each["content"]) for each in body["messages"] if each["role"] == "system")
        messages = [text_of(each["content"]) for each in body["messages"] if each["role"] != "system"]
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        cap = body.get("max_completion_tokens") or body.get("max_tokens")
        return Call("openai", body["model"], system, messages, schema, cap, body)
    if "messages" in body:  # The clouds name Claude in the path.
        model = body.get("model") or re.search(r"([^/]+)(/invoke|:rawPredict)", path)[1]
        messages = [text_of(each["content"]) for each in body["messages"]]
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        return Call("anthropic", model, text_of(body.get("system", "")), messages, schema, body["max_tokens"], body)
    config = body["generationConfig"]
    system = "".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", []))
    messages = [text_of(each["parts"]) for each in body["contents"]]
    model = re.search(r"models/([^:]+)", path)[1]
    return Call("gemini", model, system, messages, config.get("responseJsonSchema"), config["maxOutputTokens"], body)


def render(call, reply, text, tokens_in, tokens_out):
    place = ("stop", "length", "refusal").index(reply.finish)
    model = reply.snapshot or call.model
    if call.vendor == "openai":
        message = {"content": None, "refusal": text} if reply.finish == "refusal" else {"content": text}
        choice = {
            "index": 0,
            "message": {"role": "assistant"} | message,
            "finish_reason": ("stop", "length", "stop")[place],
        }
        usage = {
            "prompt_tokens": tokens_in,
            "completion_tokens": tokens_out + reply.reasoning_tokens,
            "total_tokens": tokens_in + tokens_out + reply.reasoning_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": reply.written_tokens},
            "completion_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        }
        return {
            "id": "c",
            "object": "chat.completion",
            "created": 1,
            "model": model,
            "service_tier": reply.tier,
            "choices": [choice],
            "usage": usage,
        }
    if call.vendor == "anthropic":
        return {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": ("end_turn", "max_tokens", "refusal")[place],
            "usage": {
                "input_tokens": tokens_in - reply.cached_tokens - reply.written_tokens,
                "cache_creation_input_tokens": reply.written_tokens,
                "cache_read_input_tokens": reply.cached_tokens,
                "output_tokens": tokens_out + reply.reasoning_tokens,
                **reply.usage,
            },
        }
    content = {"role": "model", "parts": [{"text": text}]}
    return {
        "candidates": [{"content": content, "finishReason": ("STOP", "MAX_TOKENS", "SAFETY")[place]}],
        "modelVersion": model,
        "usageMetadata": {
            "promptTokenCount": tokens_in,
            "cachedContentTokenCount": reply.cached_tokens,
            "candidatesTokenCount": tokens_out,
            "thoughtsTokenCount": reply.reasoning_tokens,
            "serviceTier": reply.tier,
        },
    }
