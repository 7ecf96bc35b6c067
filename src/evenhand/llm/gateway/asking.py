"""What comes before a request is sent: the cache, the same call already in flight, and the modes that send nothing."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from evenhand.core.calls import Provider, Reply, Request, UnusableReply
from evenhand.core.errors import InputError, SettingsError
from evenhand.core.images import digests_in
from evenhand.core.outcomes import PLANNED, Answered, Cost, Outcome, Unscored
from evenhand.core.target_calls import current_call, start_request
from evenhand.core.usage import Account
from evenhand.llm.gateway.caps import caps_for
from evenhand.llm.gateway.current import current_run
from evenhand.llm.gateway.estimate import Estimate
from evenhand.llm.gateway.loop import is_on_job_loop, on_shared_loop
from evenhand.llm.gateway.replies import cached_reply, request_key
from evenhand.llm.gateway.runs import PendingCall, Run
from evenhand.llm.gateway.sending import Call
from evenhand.llm.gateway.user_functions import set_up_provider
from evenhand.llm.prices import find_price, how_to_price
from evenhand.store.records import RunStore

T = TypeVar("T")

MAX_REQUEST_CHARACTERS = 8_000_000  # About two million tokens, more than any model reads.


def check_callable(run: Run, provider: Provider) -> None:
    """Raise now, before any money is spent, if the run could make no call to this provider."""
    if run.dry_run or run.settings.offline:
        return
    set_up_provider(provider, provider.check)
    if run.budget and provider.listing and (fields := provider.options.unbounded_fields):
        raise SettingsError(
            f"{provider.name} has {fields[0]} in its extra_body, whose cost has no bound, so a budget cannot be kept."
        )
    if run.budget and find_price(provider, run.settings.prices) is None:
        raise SettingsError(
            f"{provider.name} has no known price, so a budget cannot be kept. Add its price:\n\n"
            + how_to_price(provider)
        )


async def ask(provider: Provider, request: Request, read: Callable[[Reply], T]) -> Outcome[T]:
    """Get a reply and read it. `read` raises `UnusableReply` for one that must not be kept or trusted."""
    run = current_run()
    if sum(len(message.content) for message in request.messages) > MAX_REQUEST_CHARACTERS:
        return Unscored(f"The prompt is over the limit of {MAX_REQUEST_CHARACTERS:,} characters.")
    if fault := _fault_in_images(provider, request):
        return Unscored(fault)
    inquiry = _Inquiry(run, provider, request, read)
    if current_call():
        await asyncio.sleep(0)  # So that requests which are made together all start before a stored reply ends one.
    # The trip to the shared loop costs more than a stored reply does, so a job looks in the cache first.
    if is_on_job_loop() and not run.dry_run and (stored := inquiry.from_cache()):
        return stored
    return await on_shared_loop(inquiry.outcome())


def may_reuse_reply(run: Run, request: Request) -> bool:
    """Return whether an earlier reply may answer a request.

    The picture at a URL can change unseen. So a reply about one is reused only if the user has asked for stored
    replies, or has said how long they last.
    """
    has_url = any(image.url for image in request.images)
    return not has_url or run.settings.offline or run.settings.cache_ttl is not None


def _fault_in_images(provider: Provider, request: Request) -> str | None:
    """Return why a request's images cannot be sent, if they cannot. No model is asked without one of them."""
    digests = request.digests
    if not digests:
        return None
    if digests != [image.digest for image in request.images]:
        return "The prompt refers to an image that was not given with it."
    if any(message.role != "user" and digests_in(message.content) for message in request.messages):
        return "A model takes an image only in a message from the user."
    try:
        provider.check_images(request.images)
    except InputError as error:
        return f"The images cannot be sent: {error}"
    return None


class _Inquiry(Generic[T]):
    """One caller's request for a reply. Callers that ask the same thing at once share one call."""

    def __init__(self, run: Run, provider: Provider, request: Request, read: Callable[[Reply], T]) -> None:
        self.run = run
        self.provider = provider
        self.request = request
        self.read = read
        self.caps = caps_for(provider, request, run.settings)
        self.key = request_key(provider, request)
        self.account = Account(provider.account, request.purpose)
        self.fault_in_cache: str | None = None
        """Why the stored reply, if there is one, could not be used."""
        self.count_reuse = start_request()

    async def outcome(self) -> Outcome[T]:
        """Answer from the cache if possible, and otherwise as the run's mode says. It runs on the shared loop."""
        run = self.run
        if stored := self.from_cache():
            return stored
        if run.estimate is not None:
            self._count(run.estimate)
            return PLANNED
        if run.prefetched is not None and self.provider.hosted:
            return self._missing_from_batch(run.prefetched.get(self.key))
        if run.settings.offline:
            return Unscored("Offline, and this reply is not in the cache.")
        return await self._from_model()

    def from_cache(self) -> Answered[T] | None:
        """Return the stored reply, read and booked, if there is a usable one."""
        cache = self.run.cache if may_reuse_reply(self.run, self.request) or self.key in self.run.collected else None
        stored = cached_reply(cache, self.key, self.request, self.caps) if cache else None
        if stored is None or not self._is_from_this_model(stored.value):
            return None
        try:
            value = self.read(stored.value)
        except UnusableReply as error:
            self.fault_in_cache = str(error)
            return None
        self.run.breakers[self.provider.identity].succeeded()
        self.count_reuse(stored.value.seconds)
        return Answered(value, self._book_reuse(stored.cost), (stored.value.model,))

    def _is_from_this_model(self, reply: Reply) -> bool:
        """Return whether a stored reply came from the weights that would answer now."""
        is_current = self.provider.is_current(reply)
        if is_current is None:  # They would be downloaded, and may be new, unless this run loads no model here.
            return self.run.settings.offline or self.run.is_spread
        return is_current

    def _book_reuse(self, first_cost: Cost) -> Cost:
        """Book a reply from the cache, and return what it cost this run: nothing, unless its own batch fetched it."""
        run = self.run
        if run.estimate is not None:
            run.estimate.add_cached(self.account)
        elif run.prefetched and (batched := run.prefetched.pop(self.key, None)):
            return batched.cost
        else:
            run.journal.book(self.account, cached=1, saved=first_cost or 0.0)
        return 0.0

    def _count(self, estimate: Estimate) -> None:
        run = self.run
        is_sent_once = may_reuse_reply(run, self.request) or estimate.batched or estimate.planned is not None
        if run.cache and is_sent_once and self.key in estimate.seen:
            estimate.add_cached(self.account)
            return
        estimate.seen.add(self.key)
        if self.account not in estimate.history:
            estimate.history[self.account] = RunStore(run.records).history(self.account)
        price = find_price(self.provider, run.settings.prices)
        estimate.add_call(self.provider, self.key, self.request, self.caps, price, run.settings.max_retries)

    def _missing_from_batch(self, batched: Answered[None] | Unscored | None) -> Unscored:
        if isinstance(batched, Unscored):
            return batched
        reason = self.run.stopped or self.fault_in_cache or "The batch has no reply for this."
        return Unscored(reason, batched.cost if batched else 0.0)

    async def _from_model(self) -> Answered[T] | Unscored:
        """Make the call, or join the same one in flight. Only the caller who started it is charged."""
        joined = self.run.flights.get(self._call_key)
        outcome = await self._wait_for(joined or self._start_call())
        if isinstance(outcome, Unscored):
            return Unscored(outcome.reason, refused=outcome.refused) if joined else outcome
        cost = outcome.cost
        if joined:
            self.run.journal.book(self.account, cached=1, saved=cost or 0.0)
            self.count_reuse(outcome.value.seconds)
            cost = 0.0
        try:
            return Answered(self.read(outcome.value), cost, (outcome.value.model,))
        except UnusableReply as error:  # Only for a caller who joined, and reads more strictly than the first.
            return Unscored(str(error), cost)

    @property
    def _call_key(self) -> str:
        return f"{self.key} {self.caps[0]}"

    def _start_call(self) -> PendingCall:
        check_callable(self.run, self.provider)
        pending = PendingCall()
        call = Call(self.run, self.provider, self.request, self.caps, self.key, self.read, pending)
        pending.task = asyncio.create_task(call.make())
        pending.task.add_done_callback(lambda _: self._forget(pending))
        self.run.flights[self._call_key] = pending
        return pending

    async def _wait_for(self, pending: PendingCall) -> Answered[Reply] | Unscored:
        pending.waiters += 1
        try:
            # Shielded, so that a reply which is paid for is stored even if nobody waits for it any more.
            return await asyncio.shield(pending.task)
        finally:
            pending.waiters -= 1
            if not pending.waiters and not pending.sent:
                pending.task.cancel()
                self._forget(pending)

    def _forget(self, pending: PendingCall) -> None:
        if self.run.flights.get(self._call_key) is pending:
            del self.run.flights[self._call_key]
