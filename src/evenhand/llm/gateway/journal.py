"""A run's evaluations and spending, on their way to the records."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

from evenhand.core.usage import Account, Usage
from evenhand.store.database import await_write
from evenhand.store.evaluations import PendingRecords
from evenhand.store.names import NamedWork
from evenhand.store.records import RunInfo, RunStore
from evenhand.store.stored import StoredItems

T = TypeVar("T")
# One transaction for each row would double the cost of a rerun from the cache. Replies never wait here.
FLUSH_ROWS = 5000
FLUSH_SECONDS = 0.5


class _Meter:
    def __init__(self) -> None:
        self.usage = Usage()
        self.lock = threading.Lock()


_meters: ContextVar[tuple[_Meter, ...]] = ContextVar("evenhand_meters", default=())


@contextmanager
def metering() -> Iterator[Usage]:
    """Count what is booked in the block, and in the tasks that it starts, apart from the run's other work."""
    meter = _Meter()
    token = _meters.set((*_meters.get(), meter))
    try:
        yield meter.usage
    finally:
        _meters.reset(token)


class Journal:
    """Spending is also booked to the `outer` journals, of the runs around this one."""

    def __init__(self, runs: RunStore, info: RunInfo, outer: Sequence["Journal"] = ()) -> None:
        self._outer = outer
        self.runs = runs
        self.info = info
        self._lock = threading.Lock()
        self._additions = PendingRecords()
        self._spending: defaultdict[Account, Usage] = defaultdict(Usage)
        self._flushed = time.monotonic()
        self._last_write: Future[None] | None = None
        self.usage = Usage()
        """This process's total."""

    def record(self, key: str, kind: str, value: object, *, summary: bool) -> None:
        with self._lock:
            (self._additions.finish if summary else self._additions.add)(key, kind, value)
        self._flush_if_due()

    def name(self, work: NamedWork) -> None:
        """Record that the run, or one of its jobs, has a name. It is written with the next flush."""
        with self._lock:
            self._additions.name(work)

    def book(self, account: Account, **amounts: float) -> None:
        """Add to fields of `Usage`."""
        for journal in (*self._outer, self):
            journal._add(account, amounts)
        for meter in _meters.get():
            with meter.lock:
                meter.usage.add(amounts)
        self._flush_if_due()

    def whole_usage(self) -> Usage:
        """With what other processes and inner runs have booked to this run."""
        with self._lock:
            if self._last_write:
                self._last_write.result()
            whole = sum((*self.runs.spending(self.info.id).values(), *self._spending.values()), Usage())
            # Its own sum where it can, because another order of adding would round differently.
            return self.usage if (whole.calls, whole.cached) == (self.usage.calls, self.usage.cached) else whole

    def flush(self) -> list[Future[None]]:
        """The futures are done when all so far is on disk. Its own write is last, which makes it the last run."""
        return [write for journal in (*self._outer, self) if (write := journal._write())]

    def wait(self) -> None:
        """Until all so far is on disk. On the event loop, await `saved`."""
        for write in self.flush():
            write.result()

    async def saved(self) -> None:
        for write in self.flush():
            await await_write(write)

    async def keep_up(self) -> None:
        """Wait for the write that is under way. Results that came faster than the disk would pile up in memory."""
        if (write := self._last_write) and not write.done():
            await await_write(write)

    def _add(self, account: Account, amounts: Mapping[str, float]) -> None:
        with self._lock:
            self.usage.add(amounts)
            self._spending[account].add(amounts)

    def _write(self) -> Future[None] | None:
        with self._lock:
            if self._last_write and self._last_write.done():
                self._last_write.result()  # A full disk must not pass in silence.
            if self._additions.count or self._spending:
                self._last_write = self.runs.append(self.info, self._additions, self._spending)
                self._additions, self._spending = PendingRecords(), defaultdict(Usage)
            self._flushed = time.monotonic()
            return self._last_write

    def _flush_if_due(self) -> None:
        if self._additions.count >= FLUSH_ROWS or time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()


@dataclass(frozen=True, slots=True)
class EvaluationRecorder:
    """One evaluation as it is made. A dry run has no journal, and so records nothing."""

    journal: Journal | None
    key: str
    kind: str

    def add(self, item: object) -> None:
        if self.journal:
            self.journal.record(self.key, self.kind, item, summary=False)

    def finish(self, summary: T) -> T:
        if self.journal:
            self.journal.record(self.key, self.kind, summary, summary=True)
        return summary

    async def finished(self, summary: T) -> T:
        """`finish`, and wait until it is on disk."""
        self.finish(summary)
        if self.journal:
            await self.journal.saved()
        return summary

    def items(self, type: type[T]) -> Iterable[T]:
        if self.journal is None:
            return ()
        return StoredItems(self.journal.runs.database.path.parent, self.journal.info.id, self.key, type)
