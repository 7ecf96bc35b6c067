"""A run: one set of settings, one budget, one record."""

import asyncio
import os
import pickle
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evenhand.core.calls import Provider, Reply, Request
from evenhand.core.errors import require_extra
from evenhand.core.outcomes import Answered, Unscored
from evenhand.core.settings import Settings
from evenhand.core.text import dollars
from evenhand.core.usage import Usage
from evenhand.llm.gateway import loop
from evenhand.llm.gateway.budget import Budget
from evenhand.llm.gateway.estimate import Estimate
from evenhand.llm.gateway.journal import EvaluationRecorder, Journal
from evenhand.llm.gateway.model_stats import CircuitBreaker
from evenhand.llm.gateway.outer import OuterRun, inherited
from evenhand.llm.gateway.throttle import Throttle
from evenhand.report.progress import Progress, progress_bar
from evenhand.store.cache import Cache
from evenhand.store.conversations import ConversationStore
from evenhand.store.ledger import Ledger
from evenhand.store.records import RunInfo, RunStore, open_records

Transport = Callable[[Provider, Request], Awaitable[Reply]]

GRACE_SECONDS = 15  # How long a run that is ending waits for replies that it has already paid for.
MOST_JOINED = 16  # A pool's worker may serve one run after another.


@dataclass(slots=True)
class PendingCall:
    """A call under way, shared by everyone who asks the same thing meanwhile."""

    task: asyncio.Task[Answered[Reply] | Unscored] = field(init=False)
    waiters: int = 0
    sent: bool = False
    """While true, money is at stake, and the call is seen through even if nobody waits for it."""


@dataclass(slots=True)
class RunningTest:
    name: str
    attempt: int = field(default_factory=time.time_ns)
    judgments: Counter[str] = field(default_factory=Counter)
    """How many it has made with each metric."""


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


class Run:
    """Processes that give the same `id` share the budget and the record.

    `outer` lists the runs around it, innermost first. By default they are those that the program was started in.
    A dry run sends nothing and records nothing: requests are counted in `estimate`, and come back `Planned`.
    With `fail_fast`, a provider that cannot be used stops all calls, not only its own.
    """

    def __init__(
        self,
        settings: Settings,
        kind: str = "python",
        title: str = "",
        *,
        id: str | None = None,
        estimate: Estimate | None = None,
        fail_fast: bool = False,
        outer: tuple[OuterRun, ...] | None = None,
    ) -> None:
        self.settings = settings
        self.id = id or new_run_id()
        self.pid = os.getpid()
        self.ended = False
        self._owns_id = id is None
        self._tickets: dict[bool, bytes] = {}
        self._final_usage: Usage | None = None
        self._rehearsal: ConversationStore | None = None
        self.info = RunInfo(self.id, kind, title, time.time(), settings.budget, settings.min_coverage)
        self.outer = tuple(each for each in (inherited() if outer is None else outer) if each.info.id != self.id)
        self.saves_at_once = bool(self.outer)
        """Another run or process reads its spending from the records."""
        self.estimate = estimate
        self.fail_fast = fail_fast
        self.prefetched: dict[str, Answered[None] | Unscored] | None = None
        """With --batch, each item's cost or failure. Nothing is then sent to a hosted model one by one."""
        self.stopped: str | None = None
        """Why nothing more is sent."""
        self.unusable: dict[Provider, tuple[float, str]] = {}
        """Providers that are left alone, until when and why."""
        self.test: RunningTest | None = None
        self.transport: Transport = lambda provider, request: provider.send(request)
        self.progress = Progress()
        self.slots = asyncio.Semaphore(settings.max_concurrency)
        self.flights: dict[tuple[str, int], PendingCall] = {}
        self.throttles: dict[tuple[str, str], Throttle] = {}
        self.probations: defaultdict[str, CircuitBreaker] = defaultdict(CircuitBreaker)
        self.judges: dict[str, Any] = {}
        """Judges made from names, kept so that they remember what their endpoint accepts."""

        with ExitStack() as stack:
            folders = {each.records_dir for each in self.lineage}
            records = {folder: stack.enter_context(closing(open_records(folder))) for folder in folders}
            self.cache: Cache | None = None
            if settings.cache_enabled:
                self.cache = stack.enter_context(closing(Cache(settings.cache_dir, settings.cache_ttl)))
            self._open = stack.pop_all()
        self.records = records[settings.records_dir]
        around = [Journal(RunStore(records[folder]), info) for info, folder in self.outer]
        self.journal = Journal(RunStore(self.records), self.info, around)
        ledgers = [
            Ledger(records[folder], info.id, info.budget) for info, folder in self.lineage if info.budget is not None
        ]
        self.budget = Budget(ledgers) if ledgers else None

    @property
    def lineage(self) -> tuple[OuterRun, ...]:
        """The `outer` of a run inside this one."""
        return (OuterRun(self.info, self.settings.records_dir), *self.outer)

    @property
    def usage(self) -> Usage:
        """With that of its child processes and of the runs inside it. One worker of several has only its own."""
        if self._final_usage is not None:
            return self._final_usage
        return self.journal.whole_usage() if self._owns_id and self.pid == os.getpid() else self.journal.usage

    @property
    def ticket(self) -> bytes:
        """What a child process needs to join this run."""
        if (dry := self.dry_run) not in self._tickets:  # A batch is first run dry, and then for real.
            self._tickets[dry] = pickle.dumps((self.settings, self.info, self.outer, dry))
        return self._tickets[dry]

    @property
    def dry_run(self) -> bool:
        return self.estimate is not None

    def halted(self, *, or_resting: bool = False) -> str | None:
        """Why calls are no longer made. With `or_resting`, one provider that is out of use counts too."""
        resting = (cause for until, cause in self.unusable.values() if or_resting and time.monotonic() < until)
        return self.stopped or (self.budget.refused if self.budget else None) or next(resting, None)

    @contextmanager
    def unbatched(self) -> Iterator[None]:
        """For calls whose replies a batch's requests quote. In its first, dry pass they are made for real."""
        if (estimate := self.estimate) is None:
            yield
            return
        prefetched, batched, first_pass = self.prefetched, estimate.batched, estimate.planned is not None
        estimate.batched = False
        if first_pass:
            self.estimate = self.prefetched = None
        try:
            with progress_bar(self.progress, self.spend) if first_pass else nullcontext():
                yield
        finally:
            self.estimate, self.prefetched, estimate.batched = estimate, prefetched, batched

    def in_this_process(self) -> "Run":
        """A forked child cannot use its parent's threads and connections, but it keeps to the same budget."""
        return self if self.pid == os.getpid() else joined(self.ticket)

    def record(self, kind: str, *, shared: bool = False) -> EvaluationRecorder:
        """Start an evaluation. A run has one `shared` evaluation of each kind, which all its processes add to."""
        return EvaluationRecorder(
            None if self.dry_run else self.journal, kind if shared else secrets.token_hex(6), kind
        )

    def enter_test(self, test: str | None) -> None:
        self.test = None if test is None else RunningTest(test)

    def conversations(self, id: str) -> ConversationStore:
        """Where a conversation is kept. A dry run works on a copy, so it counts the same calls and stores nothing."""
        if not self.dry_run:
            return ConversationStore(self.records)
        if self._rehearsal is None:
            folder = Path(self._open.enter_context(TemporaryDirectory()))
            self._rehearsal = ConversationStore(self._open.enter_context(closing(open_records(folder))))
        self._rehearsal.copy_from(ConversationStore(self.records), id)
        return self._rehearsal

    def spend(self) -> str:
        cap = "" if self.settings.budget is None else f" of {dollars(self.settings.budget)}"
        return f"spent {dollars(self.usage.cost)}{cap}"

    def throttle(self, provider: Provider) -> Throttle:
        key = (provider.endpoint, provider.model)
        if key not in self.throttles:
            self.throttles[key] = Throttle(self.settings.requests_per_minute, self.settings.tokens_per_minute)
        return self.throttles[key]

    def spread_over_ray(self, address: str | None) -> None:
        require_extra("ray", "ray")
        from evenhand.llm.providers.ray import RayTransport

        self.transport = self._open.enter_context(closing(RayTransport(address)))

    def close(self, status: str | None = "done") -> None:
        """End this process's part. A status of None leaves the ending to another process of the run."""
        if self.pid != os.getpid() or self.ended:
            return
        self.stopped = self.stopped or "The run has ended."
        try:
            deadline = time.monotonic() + GRACE_SECONDS
            while self.flights and time.monotonic() < deadline and not loop.is_current():
                time.sleep(0.02)
        finally:  # A second Ctrl-C ends the wait, not the record.
            with self._open:
                self._final_usage, self.ended = self.journal.usage, True
                self.journal.wait()
                if self._owns_id:
                    self._final_usage = self.journal.whole_usage()
                if status and not self.dry_run:
                    RunStore(self.records).finish(self.id, status)


_joined: defaultdict[int, dict[bytes, Run]] = defaultdict(dict)  # By process, the most recently used last.


def joined(ticket: bytes) -> Run:
    """This process's part in a run that another process opened."""
    runs = _joined[os.getpid()]
    if (run := runs.pop(ticket, None)) is None:
        settings, info, outer, dry = pickle.loads(ticket)
        run = Run(settings, info.kind, info.title, id=info.id, estimate=Estimate() if dry else None, outer=outer)
        run.saves_at_once = True
    runs[ticket] = run
    if len(runs) > MOST_JOINED:
        runs.pop(next(iter(runs))).close(None)
    return run
