"""One call, attempt by attempt: reserve, send, check, store, settle."""

import asyncio
import math
import random
import time
from collections.abc import Callable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace

from evenhand.core.calls import CallFailed, Provider, Remedy, Reply, Request, Tokens, UnusableReply
from evenhand.core.errors import InputError, StoreError
from evenhand.core.outcomes import Answered, Cost, Unscored, total_cost
from evenhand.core.text import counted
from evenhand.llm.gateway.caps import BYTES_A_TOKEN, Caps, input_bound, request_bytes
from evenhand.llm.gateway.model_stats import FIRST_CALLS, stats_of
from evenhand.llm.gateway.prefixes import PrefixEnd, SharedPrefix, prefixes_to_mark
from evenhand.llm.gateway.replies import (
    CutOff,
    RefusedRequest,
    UnanswerableRequest,
    book_call,
    check_reply,
    cost_of,
    store_reply,
    with_sound_usage,
)
from evenhand.llm.gateway.runs import PendingCall, Run, Suspension
from evenhand.llm.gateway.throttle import Amounts, Permit
from evenhand.llm.gateway.user_functions import attempt, set_up_provider
from evenhand.llm.prices import find_price

FIRST_WAIT = 0.5
LONGEST_WAIT = 120.0
MAX_RESENDS = 10  # More than there are optional parameters to drop and caps to try.
REST_SECONDS = 60.0  # How long a server or notebook leaves an unusable provider alone before trying again.
TOKENS_A_TIMEOUT = 4096  # The default time-out allows for this much output.
FLEX_TIMEOUT = 900.0
FLEX_PATIENCE = 20  # The flex tier refuses calls while it is busy, which lasts far longer than a rate limit.

own_slots: ContextVar[asyncio.Semaphore | None] = ContextVar("evenhand_slots", default=None)
"""The slots of a job that was given its own `max_concurrency`, which it uses in place of the run's."""


@dataclass(slots=True)
class CallLimit:
    """The most attempts that a job may send, retries included."""

    most: int
    sent: int = 0
    refused: str | None = None

    def take(self) -> None:
        """Count an attempt that is about to be sent, or refuse it."""
        if self.sent >= self.most:
            self.refused = "It reached max_calls."
            raise _NotSent(self.refused)
        self.sent += 1


call_limit: ContextVar[CallLimit | None] = ContextVar("evenhand_call_limit", default=None)


class _NotSent(Exception):
    """The next attempt may not be sent, for the reason in the message."""


class Call:
    """One request to a model, with all its attempts. It runs on the shared loop."""

    def __init__(
        self,
        run: Run,
        provider: Provider,
        request: Request,
        caps: Caps,
        key: str,
        read: Callable[[Reply], object],
        pending: PendingCall,
    ) -> None:
        self.run = run
        self.provider = provider
        self.request = request
        self.caps = caps
        self.key = key
        self.read = read
        self.pending = pending
        self.price = find_price(provider, run.settings.prices)
        self.throttle = run.throttle(provider)
        self.breaker = run.breakers[provider.identity]
        self.stats = stats_of(provider, run.settings.records_dir)
        self.flex = provider.options.service_tier == "flex"
        self.costs: list[Cost] = []
        """The cost of each attempt so far."""
        self.sent_at = time.monotonic()
        self.size = request_bytes(provider, request)
        self.most_input = input_bound(provider, request)
        self.permit = Permit(self.sent_at, 0, {})
        """The rate limiter's permit for the latest attempt."""
        self.cap = 0
        """The output cap of the latest attempt."""
        self.cut_at = 0
        """The cap at which a reply was cut off, if one was."""
        self.refused_cap = math.inf
        """The lowest cap that the server has refused."""
        self.repeated_prefixes: dict[PrefixEnd, SharedPrefix] = {}

    async def make(self) -> Answered[Reply] | Unscored:
        """Make the call, and return its reply or the reason that there is none, with the cost of all attempts."""
        try:
            async with self.breaker.admitted(self.stats, self._first_calls()):
                return await self._outcome()
        finally:
            if self.run.saves_at_once:
                await self.run.journal.saved()

    def _first_calls(self) -> float:
        """Return how many calls may be in flight before the model's first reply.

        Only a reply shows whether a model bills more than was set aside, or needs a larger cap.
        """
        if self.run.budget and self.provider.hosted and not self.provider.free:
            return 1
        return FIRST_CALLS if len(self.caps) > 1 else math.inf

    async def _outcome(self) -> Answered[Reply] | Unscored:
        if self.provider.marks_shared_text:
            self.repeated_prefixes = self.stats.prefixes.repeated_in(self.request)
        try:
            reply = await self._attempt_until_answered()
        except (_NotSent, UnanswerableRequest) as error:
            return Unscored(str(error), total_cost(self.costs), refused=isinstance(error, RefusedRequest))
        except (UnusableReply, CallFailed) as error:
            reason = error.reason if isinstance(error, CallFailed) else str(error)
            if isinstance(error, CallFailed) and len(self.costs) > 1:
                reason += f" (after {counted(len(self.costs), 'attempt')})"
            refused = isinstance(error, CallFailed) and error.remedy is Remedy.GIVE_UP and not error.maybe_billed
            will_be_asked_apart = refused and self.request.mixed
            if self._counts_against_model(error) and not will_be_asked_apart and (count := self.breaker.failed()):
                self._give_up(
                    f"{count:,} calls in a row to {self.provider.name} got no usable reply. The last: {reason}"
                )
            return Unscored(reason, total_cost(self.costs), refused=refused)
        self.stats.answered = True
        self.breaker.succeeded()
        self.run.keep_busy(self.provider)
        return Answered(reply, total_cost(self.costs))

    def _counts_against_model(self, error: UnusableReply | CallFailed) -> bool:
        """Return whether a failed call was paid for, or was rejected by a model that has yet to answer any.

        Once it has answered, rejections are the rows' own. They come back faster than replies, so many come in a row.
        """
        if isinstance(error, UnusableReply):
            return self.provider.hosted
        return self.provider.hosted and (error.maybe_billed or (error.may_recur and not self.stats.answered))

    async def _attempt_until_answered(self) -> Reply:
        """Make attempts until one gives a usable reply, and raise the last failure if none does.

        At most `max_retries` + 1 attempts can cost money, and one more if the cap grows. Estimates rest on that.
        """
        retries = resends = 0
        asked_afresh = False
        while True:
            previous = self.sent_at
            try:
                return await self._attempt()
            except UnanswerableRequest:
                raise
            except CutOff:
                if not self._may_grow():
                    raise
                self.cut_at = self.cap
            except (UnusableReply, CallFailed) as failure:
                if isinstance(failure, UnusableReply) or failure.remedy is Remedy.ASK_AFRESH:
                    if asked_afresh or retries == self.run.settings.max_retries or not self.provider.hosted:
                        raise
                    asked_afresh = True
                    retries += 1
                elif resends < MAX_RESENDS and (failure.remedy is Remedy.RESEND or self._lowered_cap(failure)):
                    resends += 1
                else:
                    # A rate limit that lets other calls through is a queue, not a fault, and uses up no retry.
                    queued = failure.remedy is Remedy.SLOW_DOWN and self.throttle.last_success > previous
                    wait = _retry_delay(failure, retries, FLEX_PATIENCE if self.flex else 1)
                    if wait is None or (retries == self.run.settings.max_retries and not queued):
                        self._stop_if_unusable(failure)
                        raise
                    if not queued:
                        retries += 1
                    self._check_may_send()
                    await asyncio.sleep(wait)

    def _may_grow(self) -> bool:
        return not self.cut_at and any(self.cap < cap < self.refused_cap for cap in self.caps)

    def _lowered_cap(self, failure: CallFailed) -> bool:
        """Return whether the failure refuses a cap that we raised, and if so keep later attempts below it.

        Such a cap may be more than the model can write, or than its context has left.
        """
        refused = failure.remedy is Remedy.GIVE_UP and not failure.maybe_billed and "token" in failure.reason.lower()
        if refused and self.cap > self.caps[-1]:
            self.refused_cap = self.cap
        return self.refused_cap == self.cap

    def _caps_to_try(self) -> Caps:
        """Return the caps for the next attempt, in order of preference. The first that the budget allows is used."""
        allowed = tuple(cap for cap in self.caps if self.cut_at < cap < self.refused_cap)
        if not allowed:
            raise CutOff(self.cut_at)
        return allowed if self.cut_at else self.stats.first_caps(allowed)

    async def _attempt(self) -> Reply:
        self._check_may_send()
        if not self.provider.hosted:  # Free, and it batches whatever waits for it.
            return await self._exchange(self.caps[0], worst=0.0)
        set_up_provider(self.provider, self.provider.prepare)
        tokens = self.size / BYTES_A_TOKEN
        needs: Amounts = {"requests": 1, "input tokens": tokens, "tokens": tokens + self._caps_to_try()[0]}
        async with self.throttle.turn(needs, own_slots.get() or self.run.slots, self._check_may_send) as self.permit:
            self._check_may_send()
            self.pending.sent = True
            try:
                return await self._within_budget(self._caps_to_try())
            finally:
                self.pending.sent = False

    async def _within_budget(self, caps: Caps) -> Reply:
        if self.price is None:
            return await self._exchange(caps[0], None)
        budget = self.run.budget
        worsts = [self.stats.worst_cost(self.provider, self.price, self._bound(cap)) for cap in caps]
        if budget is None or not worsts[0]:
            return await self._exchange(caps[0], worsts[0])
        if (chosen := await budget.hold(worsts, self._timeout(caps[0]) + 5)) is None:
            raise _NotSent(budget.refused)
        before = len(self.costs)
        try:
            self._check_may_send()
            return await self._exchange(caps[chosen], worsts[chosen])
        finally:
            await budget.settle(worsts[chosen], total_cost(self.costs[before:]) or 0.0)

    async def _exchange(self, cap: int, worst: Cost) -> Reply:
        """Send one attempt, book its cost, and check and store its reply."""
        if limit := call_limit.get():
            limit.take()
        self.cap, self.permit.used = cap, True
        with prefixes_to_mark(self.repeated_prefixes) as shared:
            request = replace(self.request, max_tokens=cap, shared=shared)
            reply = await self._send(request, worst)
        if self.provider.hosted:
            reply = with_sound_usage(reply)
        self.throttle.succeeded(self.permit, reply.limits)
        cost = cost_of(reply, self.price, worst)
        reply = replace(reply, seconds=time.monotonic() - self.sent_at, cost=cost)
        self._charge(cost, reply)
        self.stats.learn(self.provider, self.price, self._bound(cap), reply, cost)
        check_reply(self.provider, request, reply)
        if reply.finish == "length" and self._may_grow():
            raise CutOff(cap)
        try:
            self.read(reply)
        except UnusableReply as error:
            if reply.finish == "length" and len(self.caps) > 1:
                raise CutOff(cap) from error
            raise
        if self.run.cache:
            try:
                await store_reply(self.run.cache, self.key, self.provider, request, reply, cost)
            except StoreError as error:  # Go no further, or more would be paid for and lost.
                self.run.stopped = self.run.stopped or str(error)
        return reply

    async def _send(self, request: Request, worst: Cost) -> Reply:
        timeout = self._timeout(self.cap)
        self.sent_at = time.monotonic()
        try:
            async with asyncio.timeout(timeout) if self.provider.hosted else nullcontext():
                return await attempt(self.provider, lambda: self.run.transport(self.provider, request))
        except TimeoutError:
            self._charge(worst)
            reason = f"{self.provider.name} sent no reply in {timeout:g} s (the setting is timeout)."
            raise CallFailed(reason, Remedy.RETRY, maybe_billed=True) from None
        except CallFailed as failure:
            # An attempt whose outcome is unknown stays charged in full.
            self._charge(worst if failure.maybe_billed else 0.0)
            if failure.remedy is Remedy.SLOW_DOWN:
                self.throttle.refused(self.permit)
            raise
        except InputError as error:  # An image's file has changed since it was checked, so nothing was sent.
            raise _NotSent(str(error)) from None
        except Exception:
            self._charge(worst)
            raise

    def _bound(self, cap: int) -> Tokens:
        return Tokens(input=self.most_input, output=cap)

    def _timeout(self, cap: int) -> float:
        """Return the seconds allowed for an attempt. The default grows with the cap, and a user's own does not."""
        settings = self.run.settings
        if "timeout" in settings.model_fields_set:
            return settings.timeout
        grown = settings.timeout * max(1, cap / TOKENS_A_TIMEOUT)
        return max(grown, FLEX_TIMEOUT) if self.flex else grown

    def _charge(self, cost: Cost, reply: Reply | None = None) -> None:
        self.costs.append(cost)
        book_call(self.run.journal, self.provider, self.request, cost, reply)

    def _check_may_send(self) -> None:
        """Raise `_NotSent` if the run has stopped, the provider is suspended, or nobody waits for the reply."""
        if self.run.stopped:
            culprits = [
                each for each, suspension in self.run.suspensions.items() if suspension.cause == self.run.stopped
            ]
            if culprits and all(each.identity != self.provider.identity for each in culprits):
                raise _NotSent(f"Not asked, because {culprits[0].name} stopped the run. {self.run.stopped}")
            raise _NotSent(self.run.stopped)
        suspension = self.run.suspensions.get(self.provider)
        if suspension and time.monotonic() < suspension.until:
            raise _NotSent(suspension.cause)
        if not self.pending.waiters:
            raise _NotSent("Cancelled.")

    def _stop_if_unusable(self, failure: CallFailed) -> None:
        silence = time.monotonic() - self.throttle.last_success
        never_reached = failure.remedy is Remedy.RECONNECT and silence == math.inf
        # Otherwise a command would take each of its rows in turn through every retry.
        shut_out = failure.remedy is Remedy.SLOW_DOWN and silence > REST_SECONDS and self.run.fail_fast
        if failure.remedy is Remedy.STOP or never_reached or shut_out:
            self._give_up(failure.reason)

    def _give_up(self, cause: str) -> None:
        self.run.suspensions[self.provider] = Suspension(until=time.monotonic() + REST_SECONDS, cause=cause)
        if self.run.fail_fast:
            self.run.stopped = self.run.stopped or cause


def _retry_delay(failure: CallFailed, retries: int, patience: float) -> float | None:
    """Return the seconds until the next attempt, or None if there should be none."""
    if failure.remedy not in (Remedy.RETRY, Remedy.RECONNECT, Remedy.SLOW_DOWN):
        return None
    if failure.retry_after is None:
        return float(min(LONGEST_WAIT, FIRST_WAIT * patience * 2**retries * _jitter.uniform(1, 1.5)))
    bearable = failure.retry_after <= LONGEST_WAIT * patience
    return max(0.0, failure.retry_after) * _jitter.uniform(1, 1.1) if bearable else None


_jitter = random.Random()  # Its own generator, so that retries leave users' seeded sequences alone.
