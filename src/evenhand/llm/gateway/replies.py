"""A reply that has come: whether it can be trusted, what it cost, and where it is kept."""

import asyncio
import hashlib
import json
import math
import re
from dataclasses import astuple, replace

from evenhand.core.calls import Provider, Reply, Request, UnusableReply
from evenhand.core.images import without_images
from evenhand.core.outcomes import Answered, Cost
from evenhand.core.text import shorten
from evenhand.core.usage import Account
from evenhand.llm.gateway.caps import Caps, request_bytes
from evenhand.llm.gateway.journal import Journal
from evenhand.llm.prices import Price
from evenhand.llm.providers.token_counts import tokens_if_plausible
from evenhand.store.cache import Cache

SHORTEST_CUT = 1500  # Tokens. No server's context is smaller.
# Each of these is at least one token: two Chinese, Japanese or Korean characters, or a word of up to twelve letters.
_PIECE = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,2}|[^\W_]{1,12}")


class UnanswerableRequest(UnusableReply):
    """A reply that is unusable because of its request, so that asking again would only buy the same."""


class RefusedRequest(UnanswerableRequest):
    """A reply in which the model declines the request."""


class CutOff(UnusableReply):
    """A reply that reached its output cap before it was finished."""

    def __init__(self, cap: int | None) -> None:
        super().__init__(
            f"The reply was cut off at {cap:,} tokens. Raise max_output_tokens, or lower reasoning_effort."
        )


def check_reply(provider: Provider, request: Request, reply: Reply) -> None:
    """Raise `UnusableReply` if the server cut the prompt, or the model refused, broke off or was cut off."""
    if provider.hosted and reply.tokens and (least := _tokens_if_cut(request, reply.tokens.input)):
        raise UnanswerableRequest(
            f"The server cut the prompt: it read {reply.tokens.input:,} tokens of at least {least:,}. "
            "Give it a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH)."
        )
    match reply.finish:
        case "refusal":
            raise RefusedRequest(f"The model refused: {shorten(reply.text, 300)}")
        case "broken":
            raise UnusableReply(f"The model gave no answer: {shorten(reply.text, 300)}")
        case "length" if request.questions:
            raise UnanswerableRequest("The server cut the input, so its answers are about only a part of it.")
        case "length" if request.schema and not request.keep_cut:
            raise CutOff(request.max_tokens)


def _tokens_if_cut(request: Request, reported: int) -> int | None:
    """Return the fewest tokens that the prompt can have, if the server `reported` clearly fewer, and else None."""
    text = without_images("\n".join(message.content for message in request.messages))
    enough = max(SHORTEST_CUT, reported / 0.9)
    if (by_size := int(len(text.encode()) / 4.5)) <= enough:
        return None
    least = min(by_size, sum(1 for _ in _PIECE.finditer(text)))
    return least if least > enough else None


def with_sound_usage(reply: Reply) -> Reply:
    """Return a reply without counts or a bill that cannot be true. A bill of 0 is believed only beside sound counts."""
    tokens = reply.tokens and tokens_if_plausible(reply.tokens, reply.text)
    billed = reply.billed
    if billed is not None and not (0 < billed < math.inf or (billed == 0 and tokens)):
        billed = None
    return replace(reply, tokens=tokens, billed=billed)


def cost_of(reply: Reply, price: Price | None, worst: Cost) -> Cost:
    """Return what a reply cost: as the host billed it, as its tokens are priced, or else the `worst` case."""
    if reply.billed is not None:
        return reply.billed
    return price.of(reply.tokens, reply.tier, reply.surcharge) if price and reply.tokens else worst


def book_call(journal: Journal, provider: Provider, request: Request, cost: Cost, reply: Reply | None) -> None:
    """Add one attempt to the run's usage, with its tokens if a reply came."""
    amounts: dict[str, float] = {"calls": 1, "spent": cost or 0.0, "unpriced": cost is None}
    if reply and reply.tokens:
        amounts |= {
            "replies": 1,
            "request_bytes": request_bytes(provider, request),
            "input_tokens": reply.tokens.input,
            "cached_tokens": reply.tokens.cache_read,
            "output_tokens": reply.tokens.output,
        }
    journal.book(Account(provider.account, request.purpose), **amounts)


def request_key(provider: Provider, request: Request) -> str:
    """Return a request's key in the cache. The cap is no part of it, so raising a cap buys no finished reply again."""
    parts = [
        provider.identity,
        [(message.role, message.content) for message in request.messages],
        request.schema,
        request.choices,
        float(request.temperature),
        request.sample,
        request.owner,
        *map(astuple, request.questions),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def question_keys(provider: Provider, request: Request) -> list[str]:
    """Return the key in the cache of each question's answer. It does not depend on the request's other questions."""
    about = request_key(provider, replace(request, questions=()))
    return [hashlib.sha256(json.dumps([about, *astuple(each)]).encode()).hexdigest() for each in request.questions]


def cached_reply(cache: Cache, key: str, request: Request, caps: Caps) -> Answered[Reply] | None:
    """Return the stored reply to a request, if there is one.

    A verdict stands whatever the cap is now. Free text must fit the cap, or have been cut off at that very cap.
    """
    if request.schema and not request.keep_cut:
        return cache.get(key)
    fixed_cap = caps[0] if len(caps) == 1 else math.inf
    return cache.get(key, within=fixed_cap) or cache.get(f"{key} {caps[0]}")


async def store_reply(cache: Cache, key: str, provider: Provider, request: Request, reply: Reply, cost: Cost) -> None:
    """Put a reply in the cache. One that was cut off is stored under its cap too, and answers only that cap."""
    if request.questions:
        await _store_answers(cache, provider, request, reply, cost)
        return
    key = f"{key} {request.max_tokens}" if reply.finish == "length" else key
    await cache.put(key, reply, cap=request.max_tokens or 0, model=provider.name, cost=cost, owner=request.owner)


async def _store_answers(cache: Cache, provider: Provider, request: Request, reply: Reply, cost: Cost) -> None:
    """Store each usable answer of a decision model on its own, with its share of the cost."""
    share = None if cost is None else cost / len(request.questions)
    answers = [replace(answer, model=reply.model, seconds=reply.seconds) for answer in reply.answers]
    writes = [
        cache.put(key, answer, cap=0, model=provider.name, cost=share, owner=request.owner)
        for key, answer in zip(question_keys(provider, request), answers, strict=True)
        if answer.finish == "stop"
    ]
    await asyncio.gather(*writes)
