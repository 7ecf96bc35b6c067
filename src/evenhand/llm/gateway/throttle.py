"""How fast one model is called: within the user's limits, those in its server's headers, and the pace that it bears."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from evenhand.core.calls import LimitUnit, RateLimit
from evenhand.llm.gateway.pace import LONGEST_GAP, Bucket, Pace

# Groq's requests are a day's. Calls beyond such a limit are better refused, with the cause, than held in silence.
LONGEST_PERIOD = 60.0

Amounts = Mapping[LimitUnit, float]


@dataclass(slots=True)
class Permit:
    """One attempt's leave to go."""

    at: float
    number: int
    totals: Amounts
    """What all turns have taken, up to and with this one."""
    used: bool = False


class Throttle:
    def __init__(self, requests_per_minute: float | None, tokens_per_minute: float | None) -> None:
        limits: dict[LimitUnit, float | None] = {"requests": requests_per_minute, "tokens": tokens_per_minute}
        # Bursts of at most a second's worth: a full minute's at once would let twice the limit into the first.
        rates = {unit: limit / 60 for unit, limit in limits.items() if limit}
        self._own = {unit: Bucket(rate, rate, rate, time.monotonic()) for unit, rate in rates.items()}
        self._told: dict[LimitUnit, Bucket] = {}
        self._pace = Pace()
        self._totals: Amounts = {}
        self._queue = asyncio.Lock()
        self._landed = asyncio.Event()
        self.last_success = -math.inf

    @asynccontextmanager
    async def turn(self, needs: Amounts, slots: asyncio.Semaphore, check: Callable[[], None]) -> AsyncIterator[Permit]:
        """Wait for a slot and for the limits. `check` raises if there is no longer any point in waiting."""
        await slots.acquire()
        if self._wait(needs) > 0:
            slots.release()
            await self._wait_in_line(needs, slots, check)
        self._take(needs, 1)
        pace = self._pace
        turn = Permit(time.monotonic(), pace.calls, self._totals)
        pace.calls, pace.in_flight = pace.calls + 1, pace.in_flight + 1
        try:
            yield turn
        finally:
            slots.release()
            pace.in_flight -= 1
            self._landed.set()
            if not turn.used:  # Or the rows that a spent budget turns away would each wait for a turn.
                self._take(needs, -1)
                pace.lost += 1

    def succeeded(self, turn: Permit, limits: Iterable[RateLimit]) -> None:
        self.last_success = time.monotonic()
        for unit, size, remaining, until_full in limits:
            # The longest that it has needed to fill is nearest to the limit's period, which no header gives.
            rate, known = size / min(until_full, LONGEST_PERIOD), self._told.get(unit)
            rate = min(rate, known.rate) if known and known.size == size else rate
            since = self._totals[unit] - turn.totals[unit]
            self._told[unit] = Bucket(size, rate, remaining - since, turn.at)

    def refused(self, turn: Permit) -> None:
        self._pace.refused(turn.at, turn.number)

    async def _wait_in_line(self, needs: Amounts, slots: asyncio.Semaphore, check: Callable[[], None]) -> None:
        """It ends with a slot. Only the first in line holds one, so that other models have the rest."""
        async with self._queue:
            await slots.acquire()
            try:
                while (seconds := self._wait(needs)) > 0:
                    check()
                    self._landed.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(min(seconds + 0.001, LONGEST_GAP)):
                            await self._landed.wait()
            except BaseException:
                slots.release()
                raise

    def _wait(self, needs: Amounts) -> float:
        now = time.monotonic()
        return max([self._pace.wait(now), *(bucket.wait(needs[unit], now) for unit, bucket in self._buckets())])

    def _take(self, needs: Amounts, sign: int) -> None:
        self._pace.bucket.level -= sign
        for unit, bucket in self._buckets():
            bucket.level -= sign * needs[unit]
        self._totals = {unit: self._totals.get(unit, 0) + sign * amount for unit, amount in needs.items()}

    def _buckets(self) -> Iterable[tuple[LimitUnit, Bucket]]:
        return *self._own.items(), *self._told.items()
