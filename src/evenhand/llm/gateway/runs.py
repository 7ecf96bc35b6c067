"""A run: one set of settings, one budget and one record."""

import asyncio
import os
import pickle
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evenhand.core.calls import Provider, Reply, Request
from evenhand.core.errors import require_extra
from evenhand.core.outcomes import Answered, Unscored
from evenhand.core.settings import Settings
from evenhand.core.text import dollars
from evenhand.core.threads import call_in_thread
from evenhand.core.usage import Usage
from evenhand.llm.gateway import loop
from evenhand.llm.gateway.budget import Budget
from evenhand.llm.gateway.dry_runs import DryRunLease
from evenhand.llm.gateway.estimate import Estimate
from evenhand.llm.gateway.journal import EvaluationRecorder, Journal
from evenhand.llm.gateway.model_stats import CircuitBreaker
from evenhand.llm.gateway.outer import OuterRun, environment_for, inherited
from evenhand.llm.gateway.throttle import Throttle
from evenhand.report.progress import Progress, progress_bar
from evenhand.store.cache import Cache
from evenhand.store.conversations import ConversationStore
from evenhand.store.ledger import Ledger
from evenhand.store.names import WHOLE_RUN, NamedWork, clean_name
from evenhand.store.records import RunInfo, RunStore, open_records, read_records

Transport = Callable[[Provider, Request], Awaitable[Reply]]
"""Makes one attempt at a request, in this process or on Ray."""

GRACE_SECONDS = 15  # How long anyone is kept waiting for the replies that an ending run has already paid for.
MOST_JOINED = 16  # A pool's worker may serve one run after another, and keeps this many open.


@dataclass(slots=True)
class PendingCall:
    """A call under way, shared by everyone who asks the same thing meanwhile."""

    task: asyncio.Task[Answered[Reply] | Unscored] = field(init=False)
    waiters: int = 0
    sent: bool = False
    """While true, money is at stake, and the call is seen through even if nobody waits for it."""


@dataclass(frozen=True, slots=True)
class Suspension:
    """A period in which a provider that could not be used is left alone."""

    until: float
    """By `time.monotonic`."""
    cause: str


@dataclass(slots=True)
class RunningTest:
    """The test that pytest is running now."""

    name: str
    attempt: int = field(default_factory=time.time_ns)
    judgments: Counter[str] = field(default_factory=Counter)
    """How many judgments it has made with each metric."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RunTicket:
    """What a child process needs to join a run. It travels as bytes, which a child can hold without importing this."""

    settings: Settings
    info: RunInfo
    outer: tuple[OuterRun, ...]
    dry_run: bool
    lease: DryRunLease | None = None

    def to_bytes(self) -> bytes:
        return pickle.dumps(self)


def new_run_id() -> str:
    """Return a new id, which sorts by time."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


class Run:
    """One process's part in a run. Processes that give the same `id` share the budget and the record.

    Args:
        settings: The settings for all its calls.
        kind: What opened it, such as "score" or "tests".
        title: What `evenhand runs` shows beside the kind.
        name: What `evenhand history` knows it by. A run with a name is recorded even if it comes to nothing.
        id: The id of a run that several processes share. By default it is a new one.
        estimate: Makes it a dry run, which sends and writes nothing. Requests are counted here, and come back as
            `Planned`.
        lease: That of the dry run which it is inside, or has joined. By default a dry run has its own.
        fail_fast: A provider that cannot be used stops all calls, and not only its own.
        outer: The runs around it, innermost first. By default they are those that the program was started in.
    """

    def __init__(
        self,
        settings: Settings,
        kind: str = "python",
        title: str = "",
        *,
        name: str | None = None,
        id: str | None = None,
        estimate: Estimate | None = None,
        lease: DryRunLease | None = None,
        fail_fast: bool = False,
        outer: tuple[OuterRun, ...] | None = None,
    ) -> None:
        if outer is None:
            surroundings = inherited()
            outer = surroundings.runs
            if surroundings.offline:
                settings = settings.model_copy(update={"offline": True})
        self.settings = settings
        self.name = None if name is None else clean_name(name)
        self.id = id or new_run_id()
        self.pid = os.getpid()
        self.info = RunInfo(
            id=self.id,
            kind=kind,
            title=title,
            started=time.time(),
            budget=settings.budget,
            min_coverage=settings.min_coverage,
        )
        self.outer = tuple(each for each in outer if each.info.id != self.id)
        self.estimate = estimate
        """In a dry run, the calls that would be made and their cost. Otherwise None."""
        self.fail_fast = fail_fast
        self.saves_at_once = bool(self.outer)
        """Whether each call's spending is written at once, for another run or process that reads it."""

        self.opened_at = time.perf_counter()
        self.closing_since: float | None = None
        """When its block ended, by the same clock as `opened_at`. It may still be waiting for replies."""
        self.ended = False
        self.stopped: str | None = None
        """Why nothing more is sent."""
        self.suspensions: dict[Provider, Suspension] = {}
        self.collected: set[str] = set()
        """The keys of the replies that this run's batches have put in the cache."""
        self.is_spread = False
        """Whether its calls are sent from Ray's actors."""
        self.prefetched: dict[str, Answered[None] | Unscored] | None = None
        """With a batch, each request's cost or failure. Nothing is then sent to a hosted model one by one."""
        self.test: RunningTest | None = None
        self.progress = Progress()
        self.judges: dict[str, Any] = {}
        """Judges made from names, kept so that they remember what their endpoint accepts."""

        self.transport: Transport = lambda provider, request: provider.send(request)
        self.slots = asyncio.Semaphore(settings.max_concurrency)
        self.cases_in_flight = 2 * settings.max_concurrency
        """How many cases a job works on at once. The spare ones keep the slots full while others wait to retry."""
        self.flights: dict[str, PendingCall] = {}
        """The calls under way, each by its request's key and largest cap."""
        self._keepers: set[object] = set()
        self.breakers: defaultdict[str, CircuitBreaker] = defaultdict(CircuitBreaker)
        self._throttles: dict[tuple[str, str], Throttle] = {}

        self._owns_id = id is None
        self._tickets: dict[bool, bytes] = {}
        self._final_usage: Usage | None = None
        self._copied_conversations: ConversationStore | None = None
        self._copying = threading.Lock()
        self._open_stores()
        self._own_lease = DryRunLease() if self.dry_run and lease is None else None
        self.lease = lease or self._own_lease
        if self.name and not self.dry_run:
            self.journal.name(NamedWork(run=self.id, job=WHOLE_RUN, name=self.name, started=self.info.started))
            self.journal.wait()

    def _open_stores(self) -> None:
        """Open the cache, and the records of this run and those around it. A dry run only reads them."""
        settings = self.settings
        open_folder = read_records if self.dry_run else open_records
        with ExitStack() as stack:
            folders = {each.records_dir for each in self.lineage}
            records = {folder: stack.enter_context(closing(open_folder(folder))) for folder in folders}
            self.cache: Cache | None = None
            if settings.cache_enabled:
                cache = Cache(settings.cache_dir, settings.cache_ttl, read_only=self.dry_run)
                self.cache = stack.enter_context(closing(cache))
            self._resources = stack.pop_all()
        self.records = records[settings.records_dir]
        outer_journals = [Journal(RunStore(records[each.records_dir]), each.info) for each in self.outer]
        self.journal = Journal(RunStore(self.records), self.info, outer_journals)
        ledgers = [
            Ledger(records[each.records_dir], each.info.id, each.info.budget)
            for each in self.lineage
            if each.info.budget is not None
        ]
        self.budget = Budget(ledgers) if ledgers else None

    def keep_busy(self, provider: Provider) -> None:
        """Let jobs work on as many cases at once as a model needs, unless the user has set `max_concurrency`."""
        if "max_concurrency" not in self.settings.model_fields_set:
            self.cases_in_flight = max(self.cases_in_flight, provider.cases_in_flight)

    @property
    def lineage(self) -> tuple[OuterRun, ...]:
        """This run and those around it, innermost first. It is the `outer` of a run inside this one."""
        return (OuterRun(self.info, self.settings.records_dir), *self.outer)

    @property
    def usage(self) -> Usage:
        """The calls and cost so far, with those of its child processes and of the runs inside it.

        A process that only joined the run has just its own.
        """
        if self._final_usage is not None:
            return self._final_usage
        if self._owns_id and self.pid == os.getpid():
            return self.journal.whole_usage()
        return self.journal.usage

    @property
    def dry_run(self) -> bool:
        """Whether requests are counted instead of sent."""
        return self.estimate is not None

    @property
    def is_limited(self) -> bool:
        """Whether it limits spending at all: by a budget, by being offline, or by being a dry run."""
        return self.budget is not None or self.settings.offline or self.dry_run

    @property
    def ticket(self) -> bytes:
        """The `RunTicket` with which a child process joins this run."""
        dry_run = self.dry_run  # It can change, because a batch is first run dry, and then for real.
        if dry_run not in self._tickets:
            ticket = RunTicket(
                settings=self.settings, info=self.info, outer=self.outer, dry_run=dry_run, lease=self.lease
            )
            self._tickets[dry_run] = ticket.to_bytes()
        return self._tickets[dry_run]

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables that put another program inside this run."""
        if self.dry_run:  # The program's calls cannot be counted, and must leave no record of this run.
            return environment_for((), offline=True)
        return environment_for(self.lineage, offline=False)

    def halted(self, *, or_resting: bool = False) -> str | None:
        """Return why calls are no longer made. With `or_resting`, one suspended provider counts too."""
        if self.stopped:
            return self.stopped
        if self.budget and self.budget.refused:
            return self.budget.refused
        if or_resting:
            now = time.monotonic()
            return next((each.cause for each in list(self.suspensions.values()) if now < each.until), None)
        return None

    @contextmanager
    def unbatched(self) -> Iterator[None]:
        """Keep the block's calls out of a batch, because the batch's requests quote their replies.

        In a batch's first, dry pass they are therefore made for real.
        """
        estimate = self.estimate
        if estimate is None:
            yield
            return
        prefetched, batched = self.prefetched, estimate.batched
        estimate.batched = False
        try:
            if estimate.planned is None:
                yield
            else:
                self.estimate = self.prefetched = None
                with progress_bar(self.progress, self.spend):
                    yield
        finally:
            self.estimate, self.prefetched, estimate.batched = estimate, prefetched, batched

    def in_this_process(self) -> "Run":
        """Return this run or, after a fork, the child's part in it, which has its own threads and connections."""
        return self if self.pid == os.getpid() else joined(self.ticket)

    def record(self, kind: str, *, shared: bool = False) -> EvaluationRecorder:
        """Start an evaluation. A run has one `shared` evaluation of each kind, which all its processes add to."""
        journal = None if self.dry_run else self.journal
        key = kind if shared else secrets.token_hex(6)
        return EvaluationRecorder(journal, key, kind)

    def enter_test(self, test: str | None) -> None:
        """Attribute the judgments that follow to this test."""
        self.test = None if test is None else RunningTest(test)

    def conversations(self, id: str) -> ConversationStore:
        """Return the store for a conversation. A dry run works on a copy, so it counts the same calls."""
        if not self.dry_run:
            return ConversationStore(self.records)
        with self._copying:
            if self._copied_conversations is None:
                folder = Path(self._resources.enter_context(TemporaryDirectory()))
                database = self._resources.enter_context(closing(open_records(folder)))
                self._copied_conversations = ConversationStore(database)
            self._copied_conversations.copy_from(ConversationStore(self.records), id)
            return self._copied_conversations

    def spend(self) -> str:
        """Return the spending so far, in the words of the progress bar."""
        cap = "" if self.settings.budget is None else f" of {dollars(self.settings.budget)}"
        return f"spent {dollars(self.usage.cost)}{cap}"

    def throttle(self, provider: Provider) -> Throttle:
        """Return the rate limiter for a provider's model."""
        key = (provider.endpoint, provider.model)
        if key not in self._throttles:
            self._throttles[key] = Throttle(self.settings.requests_per_minute, self.settings.tokens_per_minute)
        return self._throttles[key]

    def spread_over_ray(self, address: str | None) -> None:
        """Send the calls from a Ray cluster, or from a new one if `address` is "local". None changes nothing."""
        if not address or self.dry_run:
            return
        require_extra("ray", "ray")
        from evenhand.llm.providers.ray import RayTransport

        transport = RayTransport(None if address == "local" else address)
        self.transport = self._resources.enter_context(closing(transport))
        self.is_spread = True

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """Have the end of the run wait for a block, so that it can store what it has if it is cancelled."""
        self._keepers.add(keeper := object())
        try:
            yield
        finally:
            self._keepers.discard(keeper)

    def close(self, status: str | None = "done") -> None:
        """End this process's part, after waiting up to `GRACE_SECONDS` for the calls in flight.

        Args:
            status: What to record. None leaves that to another process of the run.
        """
        if self._begin_closing():
            self._finish(status, is_holding_up=lambda: True)

    def close_in_background(self, status: str | None) -> Future[None]:
        """Send nothing more from now on, and end the run in another thread once every call in flight is over.

        That thread keeps nobody waiting until the process exits, so the grace period starts only then.
        """
        if not self._begin_closing():
            done: Future[None] = Future()
            done.set_result(None)
            return done
        return call_in_thread(partial(self._finish, status, is_holding_up=_is_exiting), "closing")

    def _begin_closing(self) -> bool:
        if self.pid != os.getpid() or self.closing_since is not None:
            return False
        self.stopped = self.stopped or "The run has ended."
        self.closing_since = time.perf_counter()
        if self._own_lease is not None:
            self._own_lease.end()
        return True

    def _finish(self, status: str | None, is_holding_up: Callable[[], bool]) -> None:
        try:
            deadline = time.monotonic() + GRACE_SECONDS
            while (self._keepers or (self.flights and loop.calls_can_finish())) and time.monotonic() < deadline:
                time.sleep(0.02)
                if not is_holding_up():
                    deadline = time.monotonic() + GRACE_SECONDS
        finally:  # A second Ctrl-C ends the wait, but the record is still written.
            with self._resources:
                self._final_usage, self.ended = self.journal.usage, True
                self.journal.wait()
                if self._owns_id:
                    self._final_usage = self.journal.whole_usage()
                if status and not self.dry_run:
                    RunStore(self.records).finish(self.id, status)


def _is_exiting() -> bool:
    return not threading.main_thread().is_alive()


_joined: defaultdict[int, dict[bytes, Run]] = defaultdict(dict)  # By process id, with the most recently used last.


def joined(ticket: bytes) -> Run:
    """Return this process's part in a run that another process opened."""
    runs = _joined[os.getpid()]
    run = runs.pop(ticket, None) or _join(pickle.loads(ticket))
    runs[ticket] = run
    if len(runs) > MOST_JOINED:
        runs.pop(next(iter(runs))).close(None)
    return run


def _join(ticket: RunTicket) -> Run:
    info = ticket.info
    estimate = Estimate() if ticket.dry_run else None
    run = Run(
        ticket.settings, info.kind, info.title, id=info.id, estimate=estimate, lease=ticket.lease, outer=ticket.outer
    )
    run.saves_at_once = True
    return run
