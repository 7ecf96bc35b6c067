"""Writes that wait at the same moment go as one. A transaction costs more CPU than its rows."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Item = TypeVar("Item")
T = TypeVar("T")


class Grouped(Generic[Item, T]):
    """`write` takes several items in order, and returns a result for each. Use it from one event loop."""

    def __init__(self, write: Callable[[list[Item]], Awaitable[Sequence[T]]]) -> None:
        self._write = write
        self._waiting: list[tuple[Item, asyncio.Future[T]]] = []
        self._writing: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> T:
        written: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, written))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._drain())
        return await written

    async def _drain(self) -> None:
        while group := self._waiting:
            self._waiting = []
            try:
                results = await self._write([item for item, _ in group])
            except Exception as error:
                for _, written in group:
                    if not written.done():
                        written.set_exception(error)
            else:
                for (_, written), result in zip(group, results, strict=True):
                    if not written.done():
                        written.set_result(result)
