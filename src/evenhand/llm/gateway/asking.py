"""Before a request is sent: the cache, the call already in flight, and the modes that send nothing."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from evenhand.core.calls import Provider, Reply, Request, UnusableReply
from evenhand.core.errors import SettingsError
from evenhand.core.outcomes import PLANNED, Answered, Cost, Outcome, Unscored
from evenhand.core.usage import Account
from evenhand.llm.gateway.caps import Caps, caps_for
from evenhand.llm.gateway.current import current_run
from evenhand.llm.gateway.estimate import Estimate
from evenhand.llm.gateway.loop import on_loop
from evenhand.llm.gateway.replies import recall, request_key
from evenhand.llm.gateway.runs import PendingCall, Run
from evenhand.llm.gateway.sending import Call
from evenhand.llm.prices import find_price, how_to_price
from evenhand.store.records import RunStore

T = TypeVar("T")

MAX_REQUEST_CHARACTERS = 8_000_000  # About two million tokens, more than any model reads.


def admit(provider: Provider) -> None:
    """Raise now, before any money is spent, if calls to this provider could not be made."""
    run = current_run()
    if run.dry_run or run.settings.offline:
        return
    provider.check()
    if run.budget and find_price(provider, run.settings.prices) is None:
        raise SettingsError(
            f"{provider.name} has no known price, so a budget cannot be kept. Add its price:\n\n"
            + how_to_price(provider)
        )


async def ask(provider: Provider, request: Request, read: Callable[[Reply], T]) -> Outcome[T]:
    """Get a reply and read it. `read` raises `UnusableReply` for one that must not be kept or trusted."""
    return await on_loop(_ask(current_run(), provider, request, read))


async def _ask(run: Run, provider: Provider, request: Request, read: Callable[[Reply], T]) -> Outcome[T]:
    if sum(len(message.content) for message in request.messages) > MAX_REQUEST_CHARACTERS:
        return Unscored(f"The prompt is over the limit of {MAX_REQUEST_CHARACTERS:,} characters.")
    caps, key = caps_for(provider, request, run.settings), request_key(provider, request)
    account = Account(provider.account, request.purpose)

    fault = None
    if run.cache and (stored := recall(run.cache, key, request, caps)):
        try:
            value = read(stored.value)
        except UnusableReply as error:
            fault = str(error)
        else:
            run.probations[provider.identity].succeeded()
            return Answered(value, _reuse(run, account, key, stored.cost), (stored.value.model,))
    if run.estimate:
        _count(run, run.estimate, provider, request, caps, key)
        return PLANNED
    if run.prefetched is not None and provider.hosted:
        return _lost_in_batch(run, key, fault)
    if run.settings.offline:
        return Unscored("Offline, and this reply is not in the cache.")

    flight = run.flights.get(route := (key, caps[0]))
    follower = flight is not None
    if flight is None:
        admit(provider)
        flight = run.flights[route] = PendingCall()
        flight.task = asyncio.create_task(Call(run, provider, request, caps, key, read, flight).make())
        flight.task.add_done_callback(lambda _: _land(run, route, flight))
    flight.waiters += 1
    try:
        # Shielded, so that a reply which is paid for is stored even if nobody waits for it any more.
        outcome = await asyncio.shield(flight.task)
    finally:
        flight.waiters -= 1
        if not flight.waiters and not flight.sent:
            flight.task.cancel()
            _land(run, route, flight)

    if isinstance(outcome, Unscored):
        return Unscored(outcome.reason) if follower else outcome
    if follower:
        run.journal.book(account, cached=1, saved=outcome.cost or 0.0)
    cost = 0.0 if follower else outcome.cost
    try:
        return Answered(read(outcome.value), cost, (outcome.value.model,))
    except UnusableReply as error:  # Only for a follower that reads more strictly than the first caller.
        return Unscored(str(error), cost)


def _land(run: Run, route: tuple[str, int], flight: PendingCall | None) -> None:
    if route in run.flights and run.flights[route] is flight:
        del run.flights[route]


def _reuse(run: Run, account: Account, key: str, price: Cost) -> Cost:
    """Book a reply from the cache, and return what it cost this run."""
    if run.estimate:
        run.estimate.add_cached(account)
    elif run.prefetched and (batched := run.prefetched.pop(key, None)):
        return batched.cost
    else:
        run.journal.book(account, cached=1, saved=price or 0.0)
    return 0.0


def _lost_in_batch(run: Run, key: str, fault: str | None) -> Unscored:
    batched = (run.prefetched or {}).get(key)
    if isinstance(batched, Unscored):
        return batched
    return Unscored(run.stopped or fault or "The batch has no reply for this.", batched.cost if batched else 0.0)


def _count(run: Run, estimate: Estimate, provider: Provider, request: Request, caps: Caps, key: str) -> None:
    account = Account(provider.account, request.purpose)
    if run.cache and key in estimate.seen:
        estimate.add_cached(account)
        return
    estimate.seen.add(key)
    if account not in estimate.history:
        estimate.history[account] = RunStore(run.records).history(account)
    estimate.add_call(provider, key, request, caps, find_price(provider, run.settings.prices), run.settings.max_retries)
