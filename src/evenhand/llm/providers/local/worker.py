"""The one thread that runs every local model, on whatever requests are waiting."""

import atexit
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from evenhand.core.calls import CallFailed, Remedy, Reply, Request
from evenhand.core.text import shorten
from evenhand.llm.providers.local.revisions import snapshot_on_disk

if TYPE_CHECKING:
    from evenhand.llm.providers.local.engine import Engine

GATHER_SECONDS = 0.01  # Requests come in bursts, and the first should not run alone.


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """Which weights to load and how. Providers with equal checkpoints share one loaded model."""

    source: str
    """A hub id or a folder."""
    version: str
    """The fingerprint of a folder's files, or "" for a hub id."""
    device: str | None
    dtype: str | None


class _Abandoned(Exception):
    """Nobody is waiting for the running batch any more."""


class _Submission(NamedTuple):
    """A request in the worker's queue."""

    checkpoint: Checkpoint
    request: Request
    future: Future[Reply]


class LocalWorker:
    """Loads local models and runs their requests in batches, on one thread that starts with the first request."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[_Submission] = SimpleQueue()
        self._engines: dict[Checkpoint, Engine[Any]] = {}
        self._snapshots: dict[Checkpoint, str] = {}
        self._running: list[Future[Reply]] = []
        self._thread = threading.Thread(target=self._serve, name="evenhand-local", daemon=True)
        self._starting = threading.Lock()
        self._busy = threading.Lock()
        self._exiting = False

    def submit(self, checkpoint: Checkpoint, request: Request) -> Future[Reply]:
        """Queue a request, and return a future that stays pending while it runs, so it can be cancelled mid-batch."""
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()
                atexit.register(self._stop_at_exit)
        future: Future[Reply] = Future()
        self._queue.put(_Submission(checkpoint, request, future))
        return future

    def cases_in_flight(self, checkpoint: Checkpoint) -> int:
        """Return how many cases at once keep a model's batches full, or 0 if its device is not known yet."""
        engine = self._engines.get(checkpoint)
        return engine.limits.cases_in_flight if engine else 0

    def snapshot(self, checkpoint: Checkpoint) -> str | None:
        """Return the name of the weights that answer: those in memory, or else those that would be loaded."""
        if checkpoint.version:  # A folder's fingerprint is in the cache's key. It differs between machines.
            return checkpoint.source
        return self._snapshots.get(checkpoint) or snapshot_on_disk(checkpoint.source)

    def _serve(self) -> None:
        while True:
            for checkpoint, requests in self._take_waiting().items():
                with self._busy:
                    try:
                        self._answer(self._engine(checkpoint), requests)
                    except Exception as error:
                        reason = f"Cannot load the model {checkpoint.source}: {_cause(error)}"
                        for future in requests:
                            _settle(future, CallFailed(reason, Remedy.STOP))

    def _take_waiting(self) -> dict[Checkpoint, dict[Future[Reply], Request]]:
        """Wait for a request, and return it with all the others that are waiting, grouped by model."""
        waiting = [self._queue.get()]
        time.sleep(GATHER_SECONDS)
        waiting += [self._queue.get() for _ in range(self._queue.qsize())]
        groups: dict[Checkpoint, dict[Future[Reply], Request]] = defaultdict(dict)
        for submission in waiting:
            if not submission.future.cancelled():
                groups[submission.checkpoint][submission.future] = submission.request
        return groups

    def _engine(self, checkpoint: Checkpoint) -> "Engine[Any]":
        if checkpoint not in self._engines:
            print(f"Loading {checkpoint.source}.", file=sys.stderr)  # Before torch, which alone takes seconds.
            from evenhand.llm.providers.local.loading import load

            engine = load(checkpoint.source, checkpoint.device, checkpoint.dtype)
            engine.before_each_layer(self._stop_if_abandoned)
            self._snapshots[checkpoint] = self.snapshot(checkpoint) or checkpoint.source
            self._engines[checkpoint] = engine
        return self._engines[checkpoint]

    def _answer(self, engine: "Engine[Any]", requests: dict[Future[Reply], Request]) -> None:
        futures: dict[object, Future[Reply]] = {}
        for future, request in requests.items():
            try:
                futures[engine.encode(request)] = future
            except Exception as error:
                _settle(future, _failure(error))
        for batch in engine.batches(list(futures)):
            self._run(engine, {job: futures[job] for job in batch})

    def _run(self, engine: "Engine[Any]", batch: dict[object, Future[Reply]]) -> None:
        """Run one batch and settle its futures. If it fails, run each half of it in turn."""
        self._running = list(batch.values())
        try:
            for future, reply in zip(batch.values(), engine.run(list(batch)), strict=True):
                _settle(future, reply)
            return
        except _Abandoned:
            return
        except Exception as error:
            failure = _failure(error)
        if len(batch) == 1:
            [future] = batch.values()
            _settle(future, failure)
            return
        # The batch may have run out of memory, or hold one bad request.
        jobs, middle = list(batch.items()), len(batch) // 2
        self._run(engine, dict(jobs[:middle]))
        self._run(engine, dict(jobs[middle:]))

    def _stop_if_abandoned(self) -> None:
        if self._exiting or all(future.cancelled() for future in self._running):
            raise _Abandoned

    def _stop_at_exit(self) -> None:
        """Stop the running batch and wait for it, because Python aborts if it exits while a thread is inside torch.

        The time-out is for a download, which cannot be stopped.
        """
        self._exiting = True
        self._busy.acquire(timeout=3)


def _settle(future: Future[Reply], outcome: Reply | CallFailed) -> None:
    with suppress(InvalidStateError):  # It was cancelled.
        if isinstance(outcome, Reply):
            future.set_result(outcome)
        else:
            future.set_exception(outcome)


def _failure(error: Exception) -> CallFailed:
    if isinstance(error, CallFailed):
        return error
    return CallFailed(f"The local model failed: {_cause(error)}", Remedy.GIVE_UP)


def _cause(error: Exception) -> str:
    return shorten(str(error), 300) or type(error).__name__


WORKER = LocalWorker()
