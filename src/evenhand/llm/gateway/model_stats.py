"""What a model's replies have shown of it. That sets the cap and the reservation of the calls that follow."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from evenhand.core.calls import Provider, Reply, Tokens
from evenhand.llm.gateway.caps import Caps
from evenhand.llm.gateway.prefixes import Prefixes
from evenhand.llm.prices import Price

FIRST_CALLS = 3
FAILURES_TO_STOP = 8


@dataclass(slots=True)
class ModelStats:
    answered: bool = False
    longest: int = 0
    """The output tokens of its longest finished reply."""
    beyond: Tokens = field(default_factory=Tokens)
    """Twice the most that it has billed where it passed a bound."""
    markup: float = 1.0
    """The most that it has billed, over the listed price."""
    prefixes: Prefixes = field(default_factory=Prefixes)

    def first_caps(self, caps: Caps) -> Caps:
        """Room for twice its longest reply or, if the budget is short, for that reply at least."""
        start = min((cap for cap in caps if cap >= 2 * self.longest), default=caps[0])
        return tuple(cap for cap in caps if self.longest <= cap <= start) or (start,)

    def worst(self, provider: Provider, price: Price, bound: Tokens) -> float:
        """`bound` is the most tokens that the request's text can make, and its cap."""
        known, seen = provider.uncapped, self.beyond
        most = Tokens(bound.input + max(known.input, seen.input), bound.output + max(known.output, seen.output))
        return price.at_most(most, provider.options.service_tier) * self.markup

    def learn(self, provider: Provider, price: Price | None, bound: Tokens, reply: Reply, cost: float | None) -> None:
        cap = bound.output
        if reply.finish == "stop":  # Without a count, a reply is taken to have needed half its cap.
            self.longest = max(self.longest, min(cap, reply.tokens.output) if reply.tokens else cap // 2)
        if (tokens := reply.tokens) is None:
            return
        self.beyond = Tokens(
            max(self.beyond.input, 2 * (tokens.input - bound.input)),
            max(self.beyond.output, 2 * tokens.output * (tokens.output > cap)),
        )
        if price and cost and (listed := max(price.of(tokens), price.of(tokens, provider.options.service_tier))):
            self.markup = max(self.markup, cost / listed)


def habits_of(provider: Provider, records_dir: Path) -> ModelStats:
    """They outlast a run, so that a server which opens one for each request learns only once."""
    return _habits(os.getpid(), records_dir, provider.identity, provider.options.service_tier)


@lru_cache(maxsize=256)
def _habits(*_: object) -> ModelStats:
    return ModelStats()


class CircuitBreaker:
    """A model's standing in one run. Few calls go to it until one is answered, and none once too many have failed."""

    def __init__(self) -> None:
        self._on_trial = self._good = self._failed_in_a_row = 0
        self._queue = asyncio.Lock()
        self._trial_ended = asyncio.Event()

    @asynccontextmanager
    async def turn(self, habits: ModelStats, at_once: float) -> AsyncIterator[None]:
        if not habits.answered:
            async with self._queue:
                while not habits.answered and self._on_trial >= at_once:
                    self._trial_ended.clear()
                    await self._trial_ended.wait()
        self._on_trial += 1
        try:
            yield
        finally:
            self._on_trial -= 1
            self._trial_ended.set()

    def succeeded(self) -> None:
        self._good, self._failed_in_a_row = self._good + 1, 0

    def failed(self) -> int | None:
        """How many have failed in a row, if that is too many. A long job is allowed a tenth of its good replies."""
        self._failed_in_a_row += 1
        return self._failed_in_a_row if self._failed_in_a_row >= FAILURES_TO_STOP + self._good // 10 else None
