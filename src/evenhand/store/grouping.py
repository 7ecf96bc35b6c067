"""Making the writes that wait at the same moment as one, because a transaction costs more CPU than its rows."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

RowT = TypeVar("RowT")
T = TypeVar("T")


class GroupCommit(Generic[RowT, T]):
    """Awaiting this with a row writes it, together with any others that are waiting. Use it from one event loop.

    Args:
        write: Takes several rows in order, and returns a result for each.
    """

    def __init__(self, write: Callable[[list[RowT]], Awaitable[Sequence[T]]]) -> None:
        self._write = write
        self._waiting: list[tuple[RowT, asyncio.Future[T]]] = []
        self._writing: asyncio.Task[None] | None = None

    async def __call__(self, row: RowT) -> T:
        written: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((row, written))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._drain())
        return await written

    async def _drain(self) -> None:
        while group := self._waiting:
            self._waiting = []
            try:
                results = await self._write([row for row, _ in group])
            except Exception as error:
                for _, written in group:
                    if not written.done():
                        written.set_exception(error)
            else:
                for (_, written), result in zip(group, results, strict=True):
                    if not written.done():
                        written.set_result(result)
