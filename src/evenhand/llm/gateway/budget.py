"""A run's budget. No attempt is sent until its worst-case cost has been set aside."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import ROUND_UP, Context

from evenhand.core.text import dollars
from evenhand.store.ledger import Fit, Ledger

POLL_SECONDS = 0.05  # Other processes settle without telling this one.


@dataclass(frozen=True, slots=True)
class _Shortfall:
    """The ledger in which an amount did not fit, and whether it may fit later."""

    ledger: Ledger
    may_pass: bool


class Budget:
    """A run's own cap and those of the runs around it, innermost first. A call must fit in them all."""

    def __init__(self, ledgers: Sequence[Ledger]) -> None:
        self.ledgers = ledgers
        self.refused: str | None = None
        """Why a call was refused, once one has been."""
        self._queue = asyncio.Lock()
        self._settled = asyncio.Event()

    async def hold(self, amounts: Sequence[float], seconds: float) -> int | None:
        """Set aside the first of these amounts that fits, and return its index, or None if none does.

        An amount that is not settled within `seconds` counts as spent.
        """
        for index, amount in enumerate(amounts):
            shortfall = await self._hold_when_free(amount, seconds)
            if shortfall is None:
                return index
        assert shortfall is not None
        # Rounded up to one digit, so that rows of nearly one size are listed under one cause.
        about = Context(prec=1, rounding=ROUND_UP).create_decimal(str(amounts[-1]))
        self.refused = (
            f"The budget of {dollars(shortfall.ledger.budget)} is spent, or too small for one more call, which could "
            f"cost about ${about:f}. Raise it and run again: cached replies cost nothing."
        )
        return None

    async def settle(self, held: float, spent: float) -> None:
        """Release an amount that was held, and record what was really spent."""
        for ledger in self.ledgers:
            await ledger.settle(held, spent)
        self._settled.set()

    def abandon(self, pid: int) -> None:
        """Count what a dead process was holding as spent, so that nobody waits for it."""
        for ledger in self.ledgers:
            ledger.abandon(pid)

    async def _hold_when_free(self, amount: float, seconds: float) -> _Shortfall | None:
        """Hold an amount, waiting in line if money is short only because other calls are in flight."""
        if not self._queue.locked():
            shortfall = await self._hold_in_all(amount, seconds)
            if shortfall is None or not shortfall.may_pass:
                return shortfall
        async with self._queue:
            while (shortfall := await self._hold_in_all(amount, seconds)) and shortfall.may_pass:
                self._settled.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._settled.wait(), POLL_SECONDS)
        return shortfall

    async def _hold_in_all(self, amount: float, seconds: float) -> _Shortfall | None:
        for index, ledger in enumerate(self.ledgers):
            fit = await ledger.hold(amount, seconds)
            if fit is not Fit.HELD:
                for earlier in self.ledgers[:index]:
                    await earlier.settle(amount, 0)
                return _Shortfall(ledger, may_pass=fit is Fit.LATER)
        return None
