"""How fast one model is called: the user's rate limits, and concurrency that finds the server's."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiolimiter import AsyncLimiter

BACK_OFF = 0.7
SPEED_UP = 0.95
FIRST_PAUSE, LONGEST_PAUSE = 0.025, 0.25
LONGEST_GAP = 1.0


class Throttle:
    """Additive increase and multiplicative decrease of the calls in flight, as in TCP.

    Where even one call at a time is too fast, a gap between calls grows and shrinks in its place.
    """

    def __init__(self, requests_per_minute: float | None, tokens_per_minute: float | None) -> None:
        self._requests = _steady(requests_per_minute)
        self._tokens = _steady(tokens_per_minute)
        self._window = math.inf
        self._gap = self._pause = 0.0
        self._in_flight = 0
        self._queue = asyncio.Lock()
        self._landed = asyncio.Event()
        self._next_send = self._cut_at = self._refused_at = self.last_success = -math.inf
        self._recovered = True

    @asynccontextmanager
    async def turn(self, tokens: float) -> AsyncIterator[None]:
        async with self._queue:
            while self._in_flight >= self._window:
                self._landed.clear()
                await self._landed.wait()
            while (rest := self._next_send - time.monotonic()) > 0:
                await asyncio.sleep(rest)
            await _take(self._requests, 1)
            await _take(self._tokens, tokens)
            self._in_flight += 1
            self._next_send = time.monotonic() + self._gap
        try:
            yield
        finally:
            self._in_flight -= 1
            self._landed.set()

    def succeeded(self, sent: float) -> None:
        self.last_success = time.monotonic()
        self._recovered |= sent > self._cut_at
        if self._gap:
            self._gap = self._gap * SPEED_UP if self._gap > FIRST_PAUSE / 2 else 0.0
        elif self._in_flight + 1 >= self._window:  # A window that is not in use proves nothing.
            self._window += 1 / self._window

    def refused(self, sent: float) -> None:
        """One spell of 429s slows the calls once. While it lasts, ever longer pauses keep the refusals few."""
        if sent < self._refused_at:
            return
        self._refused_at = time.monotonic()
        self._pause = FIRST_PAUSE if self._recovered else min(LONGEST_PAUSE, 2 * self._pause)
        self._next_send = max(self._next_send, self._refused_at + self._pause)
        if self._recovered:
            self._window = max(1.0, min(self._window, self._in_flight) * BACK_OFF)
            if self._window < 2:
                self._gap = min(LONGEST_GAP, max(FIRST_PAUSE, self._gap / BACK_OFF))
            self._cut_at, self._recovered = self._refused_at, False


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
