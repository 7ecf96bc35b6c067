"""No attempt is sent until its worst-case cost has been set aside."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from evenhand.core.text import dollars
from evenhand.store.ledger import Fit, Ledger

POLL_SECONDS = 0.05  # Other processes settle without telling this one.


class Budget:
    """A run's own cap and those of the runs around it, innermost first. A call must fit in them all."""

    def __init__(self, ledgers: Sequence[Ledger]) -> None:
        self.ledgers = ledgers
        self.ledger = ledgers[0]
        self.refused: str | None = None
        """Set once a call did not fit."""
        self._queue = asyncio.Lock()
        self._settled = asyncio.Event()

    async def hold(self, amounts: Sequence[float], seconds: float) -> int | None:
        """Set aside the first of these amounts that can fit, and return its place."""
        for place, amount in enumerate(amounts):
            fit, short = await self._hold_when_free(amount, seconds)
            if fit is Fit.HELD:
                return place
        self.refused = (
            f"The budget of {dollars(short.budget)} is spent, or too small for one more call, which could cost "
            f"{dollars(amounts[-1])}. Raise it and run again: stored replies cost nothing."
        )
        return None

    async def settle(self, held: float, spent: float) -> None:
        for ledger in self.ledgers:
            await ledger.settle(held, spent)
        self._settled.set()

    async def _hold_when_free(self, amount: float, seconds: float) -> tuple[Fit, Ledger]:
        """It waits if money is short only because other calls are in flight."""
        if not self._queue.locked() and (tried := await self._hold_in_all(amount, seconds))[0] is not Fit.LATER:
            return tried
        async with self._queue:
            while (tried := await self._hold_in_all(amount, seconds))[0] is Fit.LATER:
                self._settled.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._settled.wait(), POLL_SECONDS)
        return tried

    async def _hold_in_all(self, amount: float, seconds: float) -> tuple[Fit, Ledger]:
        for count, ledger in enumerate(self.ledgers):
            if (fit := await ledger.hold(amount, seconds)) is not Fit.HELD:
                for earlier in self.ledgers[:count]:
                    await earlier.settle(amount, 0)
                break
        return fit, ledger
