"""How fast one model is called: the user's rate limits, and concurrency that finds the server's."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiolimiter import AsyncLimiter

BACK_OFF = 0.7


class Throttle:
    """Additive increase and multiplicative decrease of the calls in flight, as in TCP."""

    def __init__(self, requests_per_minute: float | None, tokens_per_minute: float | None) -> None:
        self._requests = _steady(requests_per_minute)
        self._tokens = _steady(tokens_per_minute)
        self._window = math.inf
        self._in_flight = 0
        self._queue = asyncio.Lock()
        self._landed = asyncio.Event()
        self._cut_at = -math.inf
        self._recovered = True
        self.last_success = -math.inf

    @asynccontextmanager
    async def turn(self, tokens: float) -> AsyncIterator[None]:
        async with self._queue:
            while self._in_flight >= self._window:
                self._landed.clear()
                await self._landed.wait()
            await _take(self._requests, 1)
            await _take(self._tokens, tokens)
            self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self._landed.set()

    def succeeded(self, sent: float) -> None:
        self.last_success = time.monotonic()
        self._recovered |= sent > self._cut_at
        if self._in_flight + 1 >= self._window:  # A window that is not in use proves nothing.
            self._window += 1 / self._window

    def refused(self, sent: float) -> None:
        """One spell of 429s is one signal, however many calls it catches."""
        if self._recovered and sent > self._cut_at:
            self._window = max(1.0, min(self._window, self._in_flight) * BACK_OFF)
            self._cut_at = time.monotonic()
            self._recovered = False


def _steady(per_minute: float | None) -> AsyncLimiter | None:
    """Bursts of at most a second's worth: a full minute's at once would let twice the limit into the first."""
    if per_minute is None:
        return None
    burst = max(1.0, per_minute / 60)
    return AsyncLimiter(burst, 60 * burst / per_minute)


async def _take(limiter: AsyncLimiter | None, amount: float) -> None:
    while limiter and amount > 0:
        await limiter.acquire(min(amount, limiter.max_rate))
        amount -= limiter.max_rate
