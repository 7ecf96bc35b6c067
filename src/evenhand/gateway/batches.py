"""Getting a job's replies through batch APIs, ahead of the job.

The job is first run dry, to learn its requests. Their replies go into the cache, where the real run finds them.
"""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import TypeVar

from evenhand.config.prices import find_price
from evenhand.core.calls import CallFailed, Remedy, Request, UnusableReply
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.outcomes import Answered, Unscored, total_cost
from evenhand.core.text import counted, dollars
from evenhand.display.progress import Progress
from evenhand.gateway.asking import admit
from evenhand.gateway.blocking import blocking
from evenhand.gateway.budget import token_bound
from evenhand.gateway.estimate import Estimate
from evenhand.gateway.planned import PlannedRequests
from evenhand.gateway.runs import Run
from evenhand.gateway.sending import MAX_RESENDS, book, check_finish
from evenhand.providers.batches import ItemError, batch_api
from evenhand.providers.hosted import HostedProvider, complaint_in
from evenhand.store.batches import Batch, Batches, Item

T = TypeVar("T")
Outcomes = dict[str, Answered[None] | Unscored]

FIRST_POLL, LAST_POLL = 1.0, 60.0
HEADROOM = 0.9  # The SDK adds its own framing to what is measured here.
UPLOAD_SECONDS = 1800
DAY = 86400.0


def prefetch(run: Run, job: Callable[[], object], tell: Callable[[str], None]) -> None:
    if run.cache is None or run.settings.offline:
        raise InputError("--batch collects its replies into the cache, so it cannot go with --no-cache or --offline.")
    if run.estimate is not None:
        run.estimate.batched = True
        return
    outcomes: Outcomes = {}
    run.prefetched = outcomes
    # A batch learns only afterwards that the model refuses an optional parameter. Those items are free, and go again.
    for _ in range(MAX_RESENDS):
        with closing(PlannedRequests()) as planned:
            run.estimate = Estimate(planned)
            try:
                job()
            finally:
                run.estimate, run.progress = None, Progress()
            queues = [_Queue(run, provider, planned, outcomes, tell) for provider in planned.providers]
            try:
                blocking(_fetch)(run, queues)
            except CallFailed as failure:
                run.stopped = f"{failure.reason} Batches already sent are kept: run the same command again."
            except JudgeError as error:
                run.stopped = str(error)
        if run.stopped or not any(queue.adapted for queue in queues):
            return


async def _fetch(run: Run, queues: list["_Queue"]) -> None:
    for queue in queues:
        admit(queue.provider)
    worst = total_cost([await queue.plan() for queue in queues]) or 0.0
    if run.budget and await run.budget.hold([worst], DAY) is None:
        raise JudgeError(
            f"The batch could cost up to {dollars(worst)}, and all of that must fit in the budget of "
            f"{dollars(run.settings.budget)}. Raise the budget, or lower max_output_tokens."
        )
    before = run.usage.spent
    for queue in queues:
        await queue.submit()
    for queue in queues:
        await queue.collect()
    if run.budget:
        await run.budget.settle(worst, run.usage.spent - before)


class _Queue:
    """One model's batches."""

    def __init__(
        self,
        run: Run,
        provider: HostedProvider,
        planned: PlannedRequests,
        outcomes: Outcomes,
        tell: Callable[[str], None],
    ) -> None:
        self.run = run
        self.provider = provider
        self.planned = planned
        self.outcomes = outcomes
        self.tell = tell
        _, self.example = next(planned.of(provider))
        self.api = batch_api(provider)
        self.store = Batches(run.records, provider)
        self.price = find_price(provider, run.settings.prices)
        self.batches: list[Batch] = []
        self.unsent: dict[str, Item] = {}
        self.adapted = False

    async def plan(self) -> float | None:
        """Find what earlier runs already sent. Returns the most that it and the rest can cost."""
        for key, request in self.planned.of(self.provider):
            if key not in self.outcomes:
                worst = self.price.at_most(token_bound(request)) * self.provider.batch_rate if self.price else None
                self.unsent[key] = Item(request.purpose, worst)
        for batch in self.store.open():
            if self.unsent.keys().isdisjoint(batch.items):
                continue
            batch.remote = batch.remote or await self._ask(self.api.find, batch.token, batch.created, len(batch.items))
            if batch.remote is None:
                await self.store.remove(batch)
                continue
            self.tell(f"Resuming the batch {batch.remote} at {self.provider.name}.")
            self.batches.append(batch)
            self.unsent = {key: item for key, item in self.unsent.items() if key not in batch.items}
        groups = [self.unsent, *(batch.items for batch in self.batches)]
        return total_cost(item.worst for group in groups for item in group.values())

    async def submit(self) -> None:
        for lines in self._split():
            batch = Batch(f"evenhand-{secrets.token_hex(8)}", time.time(), {key: self.unsent[key] for key in lines})
            await self.store.save(batch)  # First, so that no crash can leave a batch that we know nothing of.
            try:
                batch.remote = await self._once(self.api.submit, list(lines.values()), batch.token)
            except CallFailed as failure:
                if not failure.maybe_billed and failure.remedy is not Remedy.RETRY:
                    await self.store.remove(batch)
                raise
            await self.store.save(batch)
            self.batches.append(batch)
            self.tell(f"Sent {counted(len(lines), 'request')} to {self.provider.name} as the batch {batch.remote}.")

    async def collect(self) -> None:
        sent_body = self.provider.body(self.example)
        for batch in self.batches:
            assert batch.remote is not None
            try:
                ending = await self._wait(batch.remote)
            except CallFailed as failure:
                if not failure.reason.startswith("HTTP 404"):
                    raise
                ending = "gone from the provider"
            else:
                await self._ask(self._take, batch, sent_body)
            self._note_missing(batch, ending)
            await self.run.journal.saved()
            await self.store.remove(batch)

    def _split(self) -> Iterator[dict[str, bytes]]:
        lines: dict[str, bytes] = {}
        size = 0
        for key, request in self.planned.of(self.provider):
            if key not in self.unsent or key in lines:
                continue
            line = json.dumps(self.api.line(key, request)).encode()
            if lines and (len(lines) == self.api.max_requests or size + len(line) > self.api.max_bytes * HEADROOM):
                yield lines
                lines, size = {}, 0
            lines[key] = line
            size += len(line) + 1
        if lines:
            yield lines

    async def _wait(self, remote: str) -> str:
        pause = FIRST_POLL
        while (ending := await self._ask(self.api.ending, remote)) is None:
            if pause == FIRST_POLL:
                self.tell(f"Waiting for {remote}, which can take a day. Ctrl-C is safe: the same command resumes.")
            await asyncio.sleep(pause)
            pause = min(LAST_POLL, pause * 2)
        return ending

    async def _take(self, batch: Batch, sent_body: dict[str, object]) -> None:
        assert batch.remote is not None
        async for key, data in self.api.results(batch.remote):
            if (item := batch.items.get(key)) is None:
                continue
            request = replace(self.example, purpose=item.purpose)
            if not isinstance(data, ItemError):
                self.outcomes[key] = await self._keep(key, request, data, item)
            elif self.provider.adapt(complaint_in(data.details), sent_body):
                self.adapted = True
            else:
                cause = self.provider.redact(complaint_in(data.details))
                self.outcomes[key] = Unscored(f"The batch item failed: {cause}. Run again to retry it.")
                book(self.run, self.provider, request, 0.0, None)
            del batch.items[key]  # So that a download which is retried books nothing twice.

    async def _keep(self, key: str, request: Request, data: object, item: Item) -> Answered[None] | Unscored:
        assert self.run.cache is not None
        cost = item.worst
        try:
            reply = self.provider.read(data)
            if self.price and reply.tokens:
                cost = self.price.of(reply.tokens) * self.provider.batch_rate
            check_finish(request, reply)
            await self.run.cache.put(key, reply, self.provider.name, cost, None)
            return Answered(None, cost)
        except UnusableReply as error:
            return Unscored(str(error), cost)
        except CallFailed as failure:
            return Unscored(failure.reason, cost)
        finally:
            book(self.run, self.provider, request, cost, None)

    def _note_missing(self, batch: Batch, ending: str) -> None:
        cause = self.provider.redact(ending)
        for key in batch.items:
            self.outcomes[key] = Unscored(f"The batch ({cause}) has no result for this. Run again to retry it.")

    async def _ask(self, call: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """A call that is safe to repeat."""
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
