"""What a model's replies have shown of it, which sets the cap and the reservation of the calls that follow."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from evenhand.core.calls import Provider, Reply, Tokens
from evenhand.llm.gateway.caps import Caps
from evenhand.llm.gateway.prefixes import PrefixTracker
from evenhand.llm.prices import Price

FIRST_CALLS = 3  # Calls that may be in flight before a model's first reply.
FAILURES_TO_STOP = 8


@dataclass(slots=True)
class ModelStats:
    """What has been seen of one model in this process."""

    answered: bool = False
    longest_reply: int = 0
    """The output tokens of its longest finished reply."""
    overrun: Tokens = field(default_factory=Tokens)
    """The tokens to allow beyond a request's bound: twice the most that it has billed where it passed one."""
    markup: float = 1.0
    """The highest ratio of what it billed to its listed price."""
    prefixes: PrefixTracker = field(default_factory=PrefixTracker)

    def first_caps(self, caps: Caps) -> Caps:
        """Return the caps for a first attempt: room for twice its longest reply and, for a short budget, for less."""
        preferred = min((cap for cap in caps if cap >= 2 * self.longest_reply), default=caps[0])
        return tuple(cap for cap in caps if self.longest_reply <= cap <= preferred) or (preferred,)

    def worst_cost(self, provider: Provider, price: Price, bound: Tokens) -> float:
        """Return the most that an attempt can cost. `bound` has the most tokens in the request's text, and its cap."""
        known, seen = provider.uncapped, self.overrun
        most = Tokens(
            input=bound.input + max(known.input, seen.input), output=bound.output + max(known.output, seen.output)
        )
        return price.at_most(most, provider.terms) * self.markup

    def learn(self, provider: Provider, price: Price | None, bound: Tokens, reply: Reply, cost: float | None) -> None:
        """Take in a reply's length and cost. `bound` is that of its request, as for `worst_cost`."""
        cap, tokens = bound.output, reply.tokens
        if reply.finish == "stop":
            needed = min(cap, tokens.output) if tokens else cap // 2  # Without a count, half its cap is assumed.
            self.longest_reply = max(self.longest_reply, needed)
        if tokens is None:
            return
        output_overrun = 2 * tokens.output if tokens.output > cap else 0
        self.overrun = Tokens(
            input=max(self.overrun.input, 2 * (tokens.input - bound.input)),
            output=max(self.overrun.output, output_overrun),
        )
        if price and cost:
            terms = provider.terms
            if listed := max(price.of(tokens, tier, terms.surcharge) for tier in {terms.tier, None}):
                self.markup = max(self.markup, cost / listed)


def stats_of(provider: Provider, records_dir: Path) -> ModelStats:
    """Return a model's statistics. They outlast a run, so a server that opens one for each request learns only once."""
    return _stats_for(os.getpid(), records_dir, provider.identity, provider.options.service_tier)


@lru_cache(maxsize=256)
def _stats_for(*_key: object) -> ModelStats:
    return ModelStats()


class CircuitBreaker:
    """Limits a run's calls to one model: few until one is answered, and none once too many have failed."""

    def __init__(self) -> None:
        self._in_flight = 0
        self._successes = 0
        self._failures_in_a_row = 0
        self._queue = asyncio.Lock()
        self._call_ended = asyncio.Event()

    @asynccontextmanager
    async def admitted(self, stats: ModelStats, most_at_first: float) -> AsyncIterator[None]:
        """Wait until a call may be made. Before the model's first reply, only `most_at_first` go at once."""
        if not stats.answered:
            async with self._queue:
                while not stats.answered and self._in_flight >= most_at_first:
                    self._call_ended.clear()
                    await self._call_ended.wait()
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._call_ended.set()

    def succeeded(self) -> None:
        """Count a usable reply."""
        self._successes += 1
        self._failures_in_a_row = 0

    def failed(self) -> int | None:
        """Count a failure, and return how many have come in a row if that is too many.

        A long job is allowed one more for every ten good replies.
        """
        self._failures_in_a_row += 1
        allowed = FAILURES_TO_STOP + self._successes // 10
        return self._failures_in_a_row if self._failures_in_a_row >= allowed else None
