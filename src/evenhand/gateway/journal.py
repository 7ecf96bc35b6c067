"""A run's findings and spending, on their way to the records."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from evenhand.core.usage import Account, Usage
from evenhand.store.records import RunInfo, Runs

# One transaction for each row would double the cost of a rerun from the cache. Replies never wait here.
FLUSH_ROWS = 500
FLUSH_SECONDS = 0.5


class Journal:
    def __init__(self, runs: Runs, info: RunInfo) -> None:
        self._runs = runs
        self._info = info
        self._lock = threading.Lock()
        self._entries: list[tuple[str, str]] = []
        self._spending: defaultdict[Account, Usage] = defaultdict(Usage)
        self._flushed = time.monotonic()
        self._last_write: Future[None] | None = None
        self.usage = Usage()
        """This process's total."""

    def record(self, kind: str, data: Mapping[str, Any]) -> None:
        entry = (kind, json.dumps(data, default=str))
        with self._lock:
            self._entries.append(entry)
        self._flush_if_due()

    def book(self, account: Account, **amounts: float) -> None:
        """Add to fields of `Usage`."""
        with self._lock:
            for usage in (self.usage, self._spending[account]):
                for name, amount in amounts.items():
                    setattr(usage, name, getattr(usage, name) + amount)
        self._flush_if_due()

    def flush(self) -> Future[None] | None:
        """The future is done when all so far is on disk. There is none while there is nothing to store."""
        with self._lock:
            if self._last_write and self._last_write.done():
                self._last_write.result()  # A full disk must not pass in silence.
            if self._entries or self._spending:
                self._last_write = self._runs.append(self._info, self._entries, self._spending)
                self._entries, self._spending = [], defaultdict(Usage)
            self._flushed = time.monotonic()
            return self._last_write

    def _flush_if_due(self) -> None:
        if len(self._entries) >= FLUSH_ROWS or time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()
