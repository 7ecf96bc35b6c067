"""No attempt is sent until its worst-case cost has been set aside."""

import asyncio
import json
from contextlib import suppress

from evenhand.core.calls import Request, Tokens
from evenhand.core.text import dollars
from evenhand.store.ledger import Fit, Ledger

# Tokens that a provider adds: around each message, and in the instructions that it writes for a schema.
TOKENS_A_MESSAGE = 16
TOKENS_A_REQUEST = 512
POLL_SECONDS = 0.05  # Other processes settle without telling this one.


def request_bytes(request: Request) -> int:
    texts = [message.content for message in request.messages]
    if request.schema:
        texts.append(json.dumps(request.schema))
    return sum(len(text.encode(errors="replace")) for text in texts)


def token_bound(request: Request) -> Tokens:
    """No tokeniser makes more than one token of a byte, and the output is always capped."""
    added = TOKENS_A_REQUEST + TOKENS_A_MESSAGE * len(request.messages)
    return Tokens(request_bytes(request) + added, request.max_tokens or 0)


class Budget:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.refused: str | None = None
        """Set once a call did not fit."""
        self._queue = asyncio.Lock()
        self._settled = asyncio.Event()

    async def hold(self, amount: float, seconds: float) -> bool:
        """Set money aside, waiting if it is short only because other calls are in flight."""
        fit = Fit.LATER if self._queue.locked() else await self.ledger.hold(amount, seconds)
        if fit is Fit.LATER:
            async with self._queue:
                while (fit := await self.ledger.hold(amount, seconds)) is Fit.LATER:
                    self._settled.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._settled.wait(), POLL_SECONDS)
        if fit is Fit.NEVER:
            self.refused = (
                f"The budget of {dollars(self.ledger.budget)} is spent, or too small for one more call. "
                "Raise it and run again: stored replies cost nothing."
            )
        return fit is Fit.HELD

    async def settle(self, held: float, spent: float) -> None:
        await self.ledger.settle(held, spent)
        self._settled.set()
