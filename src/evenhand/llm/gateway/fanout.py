"""Running many judgments at once, in bounded memory."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Sized
from contextvars import copy_context
from typing import Any, TypeVar

from evenhand.core.advice import option
from evenhand.core.errors import InputError
from evenhand.llm.gateway.current import current_run
from evenhand.llm.gateway.sending import own_slots
from evenhand.report.progress import Progress

ItemT = TypeVar("ItemT")
T = TypeVar("T")

BACKLOG = 20_000  # Finished results that may wait behind one slow row before new rows do too.


async def stream(
    items: Iterable[ItemT],
    work: Callable[[ItemT], Coroutine[Any, Any, T]],
    max_concurrency: int | None = None,
    progress: Progress | None = None,
) -> AsyncIterator[T]:
    """Yield `work(item)` for each item, in order. Each one advances `progress`, which by default is the run's."""
    run = current_run()
    context = copy_context()
    if max_concurrency is not None:
        if max_concurrency < 1:
            raise InputError(f"{option('max_concurrency')} must be at least 1, not {max_concurrency}.")
        context.run(own_slots.set, asyncio.Semaphore(max_concurrency))
    places = max_concurrency or run.cases_in_flight
    room = asyncio.Semaphore(places)

    def finished(_: object) -> None:
        room.release()
        (progress or run.progress).done += 1

    pending: deque[asyncio.Task[T]] = deque()
    try:
        for item in items:
            await run.journal.keep_up()
            while max_concurrency is None and places < run.cases_in_flight:  # A model on a GPU has asked for more.
                places += 1
                room.release()
            await room.acquire()
            pending.append(asyncio.create_task(work(item), context=context.copy()))
            pending[-1].add_done_callback(finished)
            while pending and (pending[0].done() or len(pending) > BACKLOG):
                yield await pending.popleft()
        while pending:
            yield await pending.popleft()
    finally:
        await _cancel(pending)


async def gather(
    items: Iterable[ItemT], work: Callable[[ItemT], Coroutine[Any, Any, T]], max_concurrency: int | None = None
) -> list[T]:
    """Return the results of `stream` as a list, and tell the progress bar how many are coming."""
    if isinstance(items, Sized):
        current_run().progress.expect(len(items))
    return [result async for result in stream(items, work, max_concurrency)]


async def together(parts: Iterable[Awaitable[T]]) -> list[T]:
    """Await the few parts of one judgment at once, and return their results. If one raises, the rest are cancelled."""
    waiting = list(parts)
    if len(waiting) == 1:
        return [await waiting[0]]
    tasks = [asyncio.ensure_future(part) for part in waiting]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await _cancel(tasks)
        raise


async def _cancel(tasks: Iterable[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
