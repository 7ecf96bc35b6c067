"""The rate limiter of one model: the user's limits, those in its server's headers, and the pace that it bears."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from evenhand.core.calls import LimitUnit, RateLimit
from evenhand.llm.gateway.pace import Bucket, Pace

# Groq's requests are a day's. Calls beyond such a limit are better refused, with the cause, than held in silence.
LONGEST_PERIOD = 60.0
CHECK_SECONDS = 1.0  # How often a waiting call checks that it is still wanted.

Amounts = Mapping[LimitUnit, float]


@dataclass(slots=True)
class Permit:
    """Permission to send one request, granted by the rate limiter."""

    at: float
    number: int
    totals: Amounts
    """What all permits have taken, up to and with this one."""
    used: bool = False


class Throttle:
    """Makes one model's calls wait for its rate limits."""

    def __init__(self, requests_per_minute: float | None, tokens_per_minute: float | None) -> None:
        now = time.monotonic()
        limits: dict[LimitUnit, float | None] = {"requests": requests_per_minute, "tokens": tokens_per_minute}
        # Bursts of at most a second's worth: a full minute's at once would let twice the limit into the first.
        rates = {unit: limit / 60 for unit, limit in limits.items() if limit}
        self._own = {unit: Bucket(size=rate, rate=rate, level=rate, at=now) for unit, rate in rates.items()}
        self._told: dict[LimitUnit, Bucket] = {}
        self._pace = Pace(now)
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
        now = time.monotonic()
        permit = Permit(at=now, number=self._pace.take(now), totals=self._totals)
        try:
            yield permit
        finally:
            slots.release()
            self._landed.set()
            if not permit.used:  # Or the rows that a spent budget turns away would each wait for a turn.
                self._take(needs, -1)
                self._pace.give_back(permit.number)

    def succeeded(self, permit: Permit, limits: Iterable[RateLimit]) -> None:
        """Take in a reply, with the limits that its headers state."""
        self.last_success = time.monotonic()
        self._pace.succeeded()
        for unit, size, remaining, until_full in limits:
            # The longest that it has needed to fill is nearest to the limit's period, which no header gives.
            rate = size / min(until_full, LONGEST_PERIOD)
            known = self._told.get(unit)
            if known and known.size == size:
                rate = min(rate, known.rate)
            taken_since = self._totals[unit] - permit.totals[unit]
            self._told[unit] = Bucket(size=size, rate=rate, level=remaining - taken_since, at=permit.at)

    def refused(self, permit: Permit) -> None:
        """Take in a refusal for going too fast."""
        self._pace.refused(permit.number)

    async def _wait_in_line(self, needs: Amounts, slots: asyncio.Semaphore, check: Callable[[], None]) -> None:
        """Wait for the limits, and take a slot. Only the first in line holds one, so other models have the rest."""
        async with self._queue:
            await slots.acquire()
            try:
                while (seconds := self._wait(needs)) > 0:
                    check()
                    self._landed.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout(min(seconds + 0.001, CHECK_SECONDS)):
                            await self._landed.wait()
            except BaseException:
                slots.release()
                raise

    def _wait(self, needs: Amounts) -> float:
        now = time.monotonic()
        return max([self._pace.wait(now), *(bucket.wait(needs[unit], now) for unit, bucket in self._buckets())])

    def _take(self, needs: Amounts, sign: int) -> None:
        for unit, bucket in self._buckets():
            bucket.level -= sign * needs[unit]
        self._totals = {unit: self._totals.get(unit, 0) + sign * amount for unit, amount in needs.items()}

    def _buckets(self) -> Iterable[tuple[LimitUnit, Bucket]]:
        return *self._own.items(), *self._told.items()
