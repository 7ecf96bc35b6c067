"""A reply that has come: whether it can be trusted, what it cost, and where it is kept."""

import hashlib
import json
import math
import re

from evenhand.core.calls import Provider, Reply, Request, UnusableReply
from evenhand.core.outcomes import Answered, Cost
from evenhand.core.text import shorten
from evenhand.core.usage import Account
from evenhand.llm.gateway.caps import Caps, request_bytes
from evenhand.llm.gateway.journal import Journal
from evenhand.llm.prices import Price
from evenhand.store.cache import Cache

SHORTEST_CUT = 1500  # Tokens. No server's context is smaller.
# Each of these is at least one token: two Chinese, Japanese or Korean characters, or a word of up to twelve letters.
_PIECE = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,2}|[^\W_]{1,12}")


class Hopeless(UnusableReply):
    """Something in this request is the cause, so asking again would only buy the same."""


class CutOff(UnusableReply):
    def __init__(self, cap: int | None) -> None:
        super().__init__(
            f"The reply was cut off at {cap:,} tokens. Raise max_output_tokens, or lower reasoning_effort."
        )


def check_reply(provider: Provider, request: Request, reply: Reply) -> None:
    if provider.hosted and reply.tokens and (least := _tokens_if_cut(request, reply.tokens.input)):
        raise Hopeless(
            f"The server cut the prompt: it read {reply.tokens.input:,} tokens of at least {least:,}. "
            "Give it a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH)."
        )
    match reply.finish:
        case "refusal":
            raise Hopeless(f"The model refused: {shorten(reply.text, 300)}")
        case "broken":
            raise UnusableReply(f"The model gave no answer: {shorten(reply.text, 300)}")
        case "length" if request.schema and not request.keep_cut:
            raise CutOff(request.max_tokens)


def _tokens_if_cut(request: Request, reported: int) -> int | None:
    """A count that no tokeniser would go under, if the server reports clearly less."""
    text = "\n".join(message.content for message in request.messages)
    enough = max(SHORTEST_CUT, reported / 0.9)
    if (by_size := int(len(text.encode()) / 4.5)) <= enough:
        return None
    least = min(by_size, sum(1 for _ in _PIECE.finditer(text)))
    return least if least > enough else None


def cost_of(reply: Reply, price: Price | None, worst: Cost) -> Cost:
    if reply.billed is not None:
        return reply.billed
    return price.of(reply.tokens, reply.tier) if price and reply.tokens else worst


def book(journal: Journal, provider: Provider, request: Request, cost: Cost, reply: Reply | None) -> None:
    amounts: dict[str, float] = {"calls": 1, "spent": cost or 0.0, "unpriced": cost is None}
    if reply and reply.tokens:
        amounts |= {
            "replies": 1,
            "request_bytes": request_bytes(request),
            "input_tokens": reply.tokens.input,
            "cached_tokens": reply.tokens.cache_read,
            "output_tokens": reply.tokens.output,
        }
    journal.book(Account(provider.account, request.purpose), **amounts)


def request_key(provider: Provider, request: Request) -> str:
    """The cap is no part of it, so that raising a cap buys no finished reply again."""
    parts = [
        provider.identity,
        [(message.role, message.content) for message in request.messages],
        request.schema,
        request.choices,
        float(request.temperature),
        request.sample,
        request.owner,
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def recall(cache: Cache, key: str, request: Request, caps: Caps) -> Answered[Reply] | None:
    """A verdict stands whatever the cap is now. Free text must fit it, or have been cut at that very cap."""
    if request.schema and not request.keep_cut:
        return cache.get(key)
    return cache.get(key, within=caps[0] if len(caps) == 1 else math.inf) or cache.get(f"{key} {caps[0]}")


async def keep(cache: Cache, key: str, provider: Provider, request: Request, reply: Reply, cost: Cost) -> None:
    key = f"{key} {request.max_tokens}" if reply.finish == "length" else key
    await cache.put(key, reply, request.max_tokens or 0, provider.name, cost, request.owner)
