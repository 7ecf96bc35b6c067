"""Getting a job's replies through batch APIs, ahead of the job.

The job is first run dry, to learn its requests. Their replies go into the cache, where the real run finds them.
"""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from evenhand.core.calls import CallFailed, Remedy, Request, UnusableReply
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.outcomes import Answered, Cost, Unscored, total_cost
from evenhand.core.text import counted, dollars
from evenhand.llm.gateway.asking import check_callable
from evenhand.llm.gateway.blocking import blocking
from evenhand.llm.gateway.caps import REASONING_ROOM, caps_for, token_bound
from evenhand.llm.gateway.estimate import Estimate
from evenhand.llm.gateway.first_release import first_release_cap, first_release_key, is_from_first_release
from evenhand.llm.gateway.loop import on_shared_loop
from evenhand.llm.gateway.planned import PlannedRequests
from evenhand.llm.gateway.replies import book_call, check_reply, store_reply
from evenhand.llm.gateway.runs import Run
from evenhand.llm.gateway.sending import MAX_RESENDS
from evenhand.llm.prices import find_price
from evenhand.llm.providers.batches import DAY, QUEUE_FULL, ItemError, batch_api
from evenhand.llm.providers.failures import complaint_in
from evenhand.llm.providers.hosted import HostedProvider
from evenhand.report.progress import Progress
from evenhand.store.batches import Batch, BatchItem, BatchStore

T = TypeVar("T")
BatchOutcomes = dict[str, Answered[None] | Unscored]
"""For each request's key, the cost of the reply that is now in the cache, or why there is none."""

FIRST_POLL, LAST_POLL = 1.0, 60.0
HEADROOM = 0.9  # The SDK adds its own framing to what is measured here.
UPLOAD_SECONDS = 1800
PART_WITH_IMAGES = 30_000_000  # Bytes. An SDK holds several copies of a batch while it sends it.


def prefetch(run: Run, job: Callable[[], object], tell: Callable[[str], None]) -> None:
    """Fetch the replies that a job will need into the cache, by batch. In a dry run, only price them as a batch's.

    Args:
        run: The current run. If the batches cannot be finished, its `stopped` says why.
        job: Runs the job. It is called dry, once or more.
        tell: Shows a line of progress to the user.
    """
    if run.cache is None or run.settings.offline:
        raise InputError("--batch collects its replies into the cache, so it cannot go with --no-cache or --offline.")
    if run.estimate is not None:
        run.estimate.batched = True
        return
    outcomes: BatchOutcomes = {}
    run.prefetched = outcomes
    # A batch learns only afterwards that the model refuses an optional parameter. Those items are free, and go again.
    for _ in range(MAX_RESENDS):
        with closing(PlannedRequests()) as planned:
            run.estimate = Estimate(planned)
            try:
                job()
            finally:
                run.estimate, run.progress = None, Progress()
            queues = [_ModelBatches(run, provider, planned, outcomes, tell) for provider in planned.keys]
            try:
                blocking(on_shared_loop)(_fetch(run, queues))
            except CallFailed as failure:
                run.stopped = f"{failure.reason} Batches already sent are kept: run the same command again."
            except JudgeError as error:
                run.stopped = str(error)
        if run.stopped or not any(queue.adapted for queue in queues):
            return


async def _fetch(run: Run, queues: list["_ModelBatches"]) -> None:
    """Resume or send every model's batches and collect them, with their worst case held against the budget."""
    for queue in queues:
        check_callable(run, queue.provider)
        await queue.resume()
    # A second try would take another day, so the default cap starts as large as the budget allows.
    steps = range(len(REASONING_ROOM) if run.budget else 0)
    worsts = [total_cost(queue.worst(step) for queue in queues) or 0.0 for step in steps]
    step = await run.budget.hold(worsts, DAY) if run.budget else 0
    if step is None:
        raise JudgeError(
            f"The batch could cost up to {dollars(worsts[-1])}, and all of that must fit in the budget. "
            "Raise the budget, or lower max_output_tokens."
        )
    before = run.journal.usage.spent
    try:
        for queue in queues:
            await queue.submit(step)
        for queue in queues:
            await queue.collect(step)
    finally:
        if run.budget:
            still_open = total_cost(queue.owed for queue in queues) or 0.0
            await run.budget.settle(worsts[step], run.journal.usage.spent - before + still_open)


class _ModelBatches:
    """One model's batches. Its methods' `step` chooses among a request's caps: 0 is the largest, 1 the next."""

    def __init__(
        self,
        run: Run,
        provider: HostedProvider,
        planned: PlannedRequests,
        outcomes: BatchOutcomes,
        tell: Callable[[str], None],
    ) -> None:
        self.run = run
        self.provider = provider
        self.as_sent = provider.snapshot()
        """The provider before any refusal in this round. A later part's refusals are of what it sent then."""
        self.planned = planned
        self.outcomes = outcomes
        self.tell = tell
        self.api = batch_api(provider)
        self.store = BatchStore(run.records, provider)
        self.price = find_price(provider, run.settings.prices)
        self.batches: list[Batch] = []
        self.unsent = dict.fromkeys(key for key in planned.keys[provider] if key not in outcomes)
        self.most_requests = self.api.max_requests
        self.in_turn = False
        """Whether each part waits for the one before, as it does once the provider's queue has been full."""
        self.adapted = False
        """Whether the provider has dropped a parameter that was refused, so that some requests should go again."""
        self.keys_now: dict[str, str] = {}
        """Today's key for each request that evenhand 0.1.0 sent, by the key that it had then."""

    @property
    def owed(self) -> Cost:
        """The most that the open batches can cost."""
        return total_cost(item.worst for batch in self.batches for item in batch.items.values())

    async def resume(self) -> None:
        """Take over the open batches of earlier runs that hold any of the unsent requests."""
        wanted = {key for keys in self.planned.keys.values() for key in keys}
        for batch in self.store.open():
            if is_from_first_release(batch):
                await self._upgrade(batch)
            if self.unsent.keys().isdisjoint(batch.items):
                if batch.remote and wanted.isdisjoint(batch.items):
                    self.tell(
                        f"The batch {batch.remote} at {self.provider.name} was never collected, and holds none of "
                        "these requests. Only the command and release of evenhand that sent it can collect it."
                    )
                continue
            batch.remote = batch.remote or await self._with_retries(
                self.api.find, batch.token, batch.created, len(batch.items)
            )
            if batch.remote is None:
                await self.store.remove(batch)
                continue
            self.tell(f"Resuming the batch {batch.remote} at {self.provider.name}.")
            self.batches.append(batch)
            self.unsent = {key: None for key in self.unsent if key not in batch.items}

    async def _upgrade(self, batch: Batch) -> None:
        """Give the requests in a batch of 0.1.0's their keys of today, so that it is collected like any other.

        A request whose prompt has been reworded since has no such key. Only 0.1.0 can use its reply, so the job stops
        once, before it pays for those rows again, and says how to collect them.
        """
        items, purposes = dict(batch.items), set()
        for key in self.planned.keys[self.provider]:
            request = self.planned.read(self.provider, key)
            purposes.add(request.purpose)
            cap = first_release_cap(self.provider, request, self.run.settings)
            old_key = first_release_key(self.provider, request, cap)
            if old_key in items:
                items[key] = items.pop(old_key)._replace(cap=cap)
                self.keys_now[old_key] = key
        unusable = sum(item.cap is None and item.purpose in purposes for item in items.values())
        if unusable and await self.store.copy_for_first_release(batch):
            raise JudgeError(
                f"evenhand 0.1.0 left an open batch at {self.provider.name}, with {counted(unusable, 'request')} that "
                "this command does not make, perhaps because the prompt has been reworded since. Nothing was sent. "
                "To collect it, run its command with 0.1.0 and "
                f"EVENHAND_RECORDS_DIR={self.store.first_release_folder}. "
                "To go on without those replies, run this command again."
            )
        batch.items = items

    def worst(self, step: int) -> Cost:
        """Return the most that the open batches and the unsent requests can cost."""
        return total_cost([self.owed, *(self._item(self._request(key, step)).worst for key in self.unsent)])

    async def submit(self, step: int) -> None:
        """Send the unsent requests, in as many batches as the provider's limits need."""
        while self.unsent and not (self.in_turn and self.batches):
            lines, items = self._next_part(step)
            batch = Batch(token=f"evenhand-{secrets.token_hex(8)}", created=time.time(), items=items)
            await self.store.save(batch)  # First, so that no crash can leave a batch that we know nothing of.
            self.batches.append(batch)
            try:
                batch.remote = await self._once(self.api.submit, lines, batch.token)
            except CallFailed as failure:
                if not failure.maybe_billed and failure.remedy is not Remedy.RETRY:
                    await self._close(batch)
                if QUEUE_FULL not in failure.reason:
                    raise
                self._split_again(batch, failure.reason)
                continue
            await self.store.save(batch)
            self.tell(f"Sent {counted(len(lines), 'request')} to {self.provider.name} as the batch {batch.remote}.")

    async def collect(self, step: int) -> None:
        """Wait for each open batch, store its replies, and send any part that was waiting for its turn."""
        while self.batches:
            await self._collect(self.batches[0], step)
            await self.submit(step)

    async def _collect(self, batch: Batch, step: int) -> None:
        assert batch.remote is not None
        sent: set[str] = set(batch.items)
        returned: set[str] = set()
        try:
            ending = await self._wait(batch.remote)
        except CallFailed as failure:
            if failure.status != 404:
                raise
            ending = "gone from the provider"
        else:
            returned = await self._with_retries(self._download, batch, step)
        await self.run.journal.saved()
        await self._close(batch)  # Before its files go, so that no later run looks for them.
        if self.api.has_labels or returned == sent:  # One that was found by its size alone may be somebody else's.
            await self._discard(batch.remote)
        cause = self.provider.redact(ending)
        if QUEUE_FULL in ending:
            self._split_again(batch, cause)
        else:
            missing = Unscored(f"The batch ({cause}) has no result for this. Run again to retry it.")
            self.outcomes.update(dict.fromkeys(batch.items, missing))

    async def _discard(self, remote: str) -> None:
        try:
            await self._with_retries(self.api.discard, remote)
        except CallFailed as failure:
            if failure.status != 404:
                self.tell(f"The batch {remote} could not be deleted from the server: {failure.reason}")

    async def _close(self, batch: Batch) -> None:
        self.batches.remove(batch)
        await self.store.remove(batch)

    def _split_again(self, batch: Batch, cause: str) -> None:
        """Take back a batch that did not fit in the provider's queue, to send it in smaller parts."""
        if len(batch.items) == 1 and self.in_turn and not self.batches:
            raise JudgeError(f"The batch queue of {self.provider.name} has no room for even one request: {cause}")
        self.tell(f"The batch queue of {self.provider.name} is full, so the rest go in smaller parts, one at a time.")
        self.unsent |= dict.fromkeys(key for key in batch.items if key in self.planned.keys[self.provider])
        self.most_requests, self.in_turn = min(self.most_requests, (len(batch.items) + 1) // 2), True

    def _request(self, key: str, step: int) -> Request:
        request = self.planned.read(self.provider, key)
        caps = caps_for(self.provider, request, self.run.settings)
        return replace(request, max_tokens=caps[min(step, len(caps) - 1)])

    def _item(self, request: Request) -> BatchItem:
        bound = token_bound(self.provider, request, request.max_tokens or 0)
        worst = self.price.at_most(bound, self.provider.terms) * self.provider.batch_rate if self.price else None
        return BatchItem(purpose=request.purpose, worst=worst, cap=request.max_tokens)

    def _next_part(self, step: int) -> tuple[list[bytes], dict[str, BatchItem]]:
        """Take as many unsent requests as one batch can hold, and return their lines and their items."""
        lines: list[bytes] = []
        items, size = {}, 0
        most_bytes = self.api.max_bytes * HEADROOM
        for key in islice(self.unsent, self.most_requests):
            request = self._request(key, step)
            line = json.dumps(self.api.line(key, request)).encode()
            size += len(line) + 1
            if request.images:
                most_bytes = min(most_bytes, PART_WITH_IMAGES)
            if lines and size > most_bytes:
                break
            lines.append(line)
            items[key] = self._item(request)
        for key in items:
            del self.unsent[key]
        return lines, items

    async def _wait(self, remote: str) -> str:
        """Wait for a batch to end, and return how it ended."""
        pause = FIRST_POLL
        while (ending := await self._with_retries(self.api.ending, remote)) is None:
            if pause == FIRST_POLL:
                self.tell(f"Waiting for {remote}, which can take a day. Ctrl-C is safe: the same command resumes.")
            await asyncio.sleep(pause)
            pause = min(LAST_POLL, pause * 2)
        return ending

    async def _download(self, batch: Batch, step: int) -> set[str]:
        """Download a batch's results, and return their keys. Each is booked and leaves `batch.items` as it is read."""
        assert batch.remote is not None
        own = self.planned.keys[self.provider]
        example = self._request(next(iter(own)), step)
        keys = set()
        async for sent_key, data in self.api.results(batch.remote):
            key = self.keys_now.get(sent_key, sent_key)
            keys.add(key)
            if (item := batch.items.get(key)) is None:
                continue
            # An earlier run may have sent requests that this one does not make. Their replies are kept too.
            request = self._request(key, step) if key in own else replace(example, messages=(), purpose=item.purpose)
            request = replace(request, max_tokens=item.cap or request.max_tokens)
            if not isinstance(data, ItemError):
                self.outcomes[key] = await self._store_result(key, request, data, item)
            elif self.provider.adapt(complaint_in(data.details), request, self.as_sent.body(request)):
                self.adapted = True
            else:
                cause = self.provider.redact(complaint_in(data.details))
                self.outcomes[key] = Unscored(f"The batch item failed: {cause}. Run again to retry it.")
                book_call(self.run.journal, self.provider, request, 0.0, None)
            del batch.items[key]  # So that a download which is retried books nothing twice.
        return keys

    async def _store_result(
        self, key: str, request: Request, data: object, item: BatchItem
    ) -> Answered[None] | Unscored:
        assert self.run.cache is not None
        cost, reply = item.worst, None
        try:
            with self.provider.explained():
                reply = self.provider.read(data)
            if self.price and reply.tokens:
                cost = self.price.of(reply.tokens, self.provider.terms.tier, reply.surcharge) * self.provider.batch_rate
            check_reply(self.provider, request, reply)
            await store_reply(self.run.cache, key, self.provider, request, reply, cost)
            self.run.collected.add(key)
            return Answered(None, cost)
        except UnusableReply as error:
            return Unscored(str(error), cost)
        except CallFailed as failure:
            return Unscored(failure.reason, cost)
        finally:
            book_call(self.run.journal, self.provider, request, cost, reply if request.messages else None)

    async def _with_retries(self, call: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """Make a call to the batch API that is safe to repeat, and retry it if it fails."""
        for retry in range(self.run.settings.max_retries):
            try:
                return await self._once(call, *arguments)
            except CallFailed as failure:
                if failure.remedy in (Remedy.STOP, Remedy.GIVE_UP):
                    raise
                await asyncio.sleep(FIRST_POLL * 2**retry)
        return await self._once(call, *arguments)

    async def _once(self, call: Callable[..., Awaitable[T]], *arguments: object) -> T:
        with self.provider.explained():
            async with asyncio.timeout(UPLOAD_SECONDS):
                return await call(*arguments)
