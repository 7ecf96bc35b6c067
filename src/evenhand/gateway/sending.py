"""One call, attempt by attempt: reserve, send, check, store, settle."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass

from evenhand.config.prices import find_price
from evenhand.core.calls import CallFailed, Provider, Remedy, Reply, Request, UnusableReply
from evenhand.core.errors import StoreError
from evenhand.core.outcomes import Answered, Cost, Unscored, total_cost
from evenhand.core.text import counted, shorten
from evenhand.core.usage import Account
from evenhand.gateway.budget import request_bytes, token_bound
from evenhand.gateway.estimate import BYTES_A_TOKEN
from evenhand.gateway.runs import Flight, Run

FIRST_WAIT = 0.5
LONGEST_WAIT = 120.0
MAX_RESENDS = 5  # More than there are optional parameters to drop.
REST_SECONDS = 60.0  # How long a server or notebook leaves an unusable provider alone before trying again.

own_slots: ContextVar[asyncio.Semaphore | None] = ContextVar("evenhand_slots", default=None)
"""Set by a job that was given its own `max_concurrency`."""


@dataclass(slots=True)
class CallLimit:
    """The most attempts that a job may send, retries included."""

    most: int
    sent: int = 0
    refused: str | None = None

    def take(self) -> None:
        if self.sent >= self.most:
            self.refused = "It reached max_calls."
            raise _NotSent(self.refused)
        self.sent += 1


call_limit: ContextVar[CallLimit | None] = ContextVar("evenhand_call_limit", default=None)


class _NotSent(Exception):
    pass


class Call:
    def __init__(
        self, run: Run, provider: Provider, request: Request, key: str, read: Callable[[Reply], object], flight: Flight
    ) -> None:
        self.run = run
        self.provider = provider
        self.request = request
        self.key = key
        self.read = read
        self.flight = flight
        self.price = find_price(provider, run.settings.prices)
        self.throttle = run.throttle(provider)
        self.costs: list[Cost] = []
        self.sent_at = time.monotonic()

    async def make(self) -> Answered[Reply] | Unscored:
        try:
            return Answered(await self._persist(), total_cost(self.costs))
        except (_NotSent, UnusableReply) as error:
            return Unscored(str(error), total_cost(self.costs))
        except CallFailed as failure:
            tries = f" (after {counted(len(self.costs), 'attempt')})" if len(self.costs) > 1 else ""
            return Unscored(failure.reason + tries, total_cost(self.costs))
        finally:
            if self.run.flights.get(self.key) is self.flight:
                del self.run.flights[self.key]
            if self.run.saves_at_once:
                await self.run.journal.saved()

    async def _persist(self) -> Reply:
        """At most `max_retries` + 1 attempts can cost money, which is what an estimate's upper bound rests on."""
        retries = resends = 0
        asked_afresh = False
        while True:
            previous = self.sent_at
            try:
                return await self._attempt()
            except _Hopeless:
                raise
            except UnusableReply:
                if asked_afresh or retries == self.run.settings.max_retries or not self.provider.hosted:
                    raise
                asked_afresh = True
                retries += 1
            except CallFailed as failure:
                if failure.remedy is Remedy.RESEND and resends < MAX_RESENDS:
                    resends += 1
                    continue
                # A rate limit that lets other calls through is a queue, not a fault, and uses up no retry.
                queued = failure.remedy is Remedy.SLOW_DOWN and self.throttle.last_success > previous
                wait = _wait(failure, retries)
                if wait is None or (retries == self.run.settings.max_retries and not queued):
                    self._stop_if_unusable(failure)
                    raise
                retries += not queued
                self._may_send()
                await asyncio.sleep(wait)

    async def _attempt(self) -> Reply:
        self._may_send()
        if not self.provider.hosted:  # Free, and it batches whatever waits for it.
            return await self._exchange(worst=0.0)
        self.provider.prepare()
        bound = token_bound(self.request)
        async with self.throttle.turn(bound.input / BYTES_A_TOKEN + bound.output), own_slots.get() or self.run.slots:
            self._may_send()
            self.flight.sent = True
            try:
                return await self._within_budget(self.price.at_most(bound) if self.price else None)
            finally:
                self.flight.sent = False

    async def _within_budget(self, worst: Cost) -> Reply:
        budget = self.run.budget
        if budget is None or not worst:
            return await self._exchange(worst)
        if await budget.hold([worst], self.run.settings.timeout + 5) is None:
            raise _NotSent(budget.refused)
        before = len(self.costs)
        try:
            self._may_send()
            return await self._exchange(worst)
        finally:
            await budget.settle(worst, total_cost(self.costs[before:]) or 0.0)

    async def _exchange(self, worst: Cost) -> Reply:
        if limit := call_limit.get():
            limit.take()
        timeout = self.run.settings.timeout
        self.sent_at = time.monotonic()
        try:
            async with asyncio.timeout(timeout) if self.provider.hosted else nullcontext():
                reply = await self.run.transport(self.provider, self.request)
        except TimeoutError:
            self._charge(worst)
            reason = f"{self.provider.name} sent no reply in {timeout:g} s (the setting is timeout)."
            raise CallFailed(reason, Remedy.RETRY, maybe_billed=True) from None
        except CallFailed as failure:
            # An attempt whose outcome is unknown stays charged in full.
            self._charge(worst if failure.maybe_billed else 0.0)
            if failure.remedy is Remedy.SLOW_DOWN:
                self.throttle.refused(self.sent_at)
            raise
        except Exception:
            self._charge(worst)
            raise

        self.throttle.succeeded(self.sent_at)
        cost = self.price.of(reply.tokens) if self.price and reply.tokens else worst
        self._charge(cost, reply)
        check_finish(self.request, reply)
        self.read(reply)
        if self.run.cache:
            try:
                await self.run.cache.put(self.key, reply, self.provider.name, cost, self.request.owner)
            except StoreError as error:  # Go no further, or more would be paid for and lost.
                self.run.stopped = self.run.stopped or str(error)
        return reply

    def _charge(self, cost: Cost, reply: Reply | None = None) -> None:
        self.costs.append(cost)
        book(self.run, self.provider, self.request, cost, reply)

    def _may_send(self) -> None:
        if self.run.stopped:
            raise _NotSent(self.run.stopped)
        until, cause = self.run.unusable.get(self.provider, (0.0, ""))
        if time.monotonic() < until:
            raise _NotSent(cause)
        if not self.flight.waiters:
            raise _NotSent("Cancelled.")

    def _stop_if_unusable(self, failure: CallFailed) -> None:
        silence = time.monotonic() - self.throttle.last_success
        never_reached = failure.remedy is Remedy.RECONNECT and silence == math.inf
        # Otherwise a command would take each of its rows in turn through every retry.
        shut_out = failure.remedy is Remedy.SLOW_DOWN and silence > REST_SECONDS and self.run.fail_fast
        if failure.remedy is Remedy.STOP or never_reached or shut_out:
            self.run.unusable[self.provider] = (time.monotonic() + REST_SECONDS, failure.reason)
            if self.run.fail_fast:
                self.run.stopped = self.run.stopped or failure.reason


class _Hopeless(UnusableReply):
    """Asking again would only buy the same."""


def check_finish(request: Request, reply: Reply) -> None:
    match reply.finish:
        case "refusal":
            raise _Hopeless(f"The model refused: {shorten(reply.text, 300)}")
        case "broken":
            raise UnusableReply(f"The model gave no answer: {shorten(reply.text, 300)}")
        case "length" if request.schema and not request.keep_cut:
            raise _Hopeless(cut_off(request))


def cut_off(request: Request) -> str:
    return f"The reply was cut off at {request.max_tokens:,} tokens. Raise max_output_tokens."


def book(run: Run, provider: Provider, request: Request, cost: Cost, reply: Reply | None) -> None:
    amounts: dict[str, float] = {"calls": 1, "spent": cost or 0.0, "unpriced": cost is None}
    if reply and reply.tokens:
        amounts |= {
            "replies": 1,
            "request_bytes": request_bytes(request),
            "input_tokens": reply.tokens.input,
            "cached_tokens": reply.tokens.cache_read,
            "output_tokens": reply.tokens.output,
        }
    run.journal.book(Account(provider.name, request.purpose), **amounts)


def _wait(failure: CallFailed, retries: int) -> float | None:
    """Seconds until the next attempt, or None if there should be none."""
    if failure.remedy not in (Remedy.RETRY, Remedy.RECONNECT, Remedy.SLOW_DOWN):
        return None
    if failure.retry_after is None:
        return float(min(LONGEST_WAIT, FIRST_WAIT * 2**retries * _jitter.uniform(1, 1.5)))
    return max(0.0, failure.retry_after) * _jitter.uniform(1, 1.1) if failure.retry_after <= LONGEST_WAIT else None


_jitter = random.Random()  # Its own generator, so that retries leave users' seeded sequences alone.
