"""What every job does around its own work: check its arguments, keep its name, notes and usage, store its result."""

import asyncio
import inspect
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

from evenhand.core.advice import is_command
from evenhand.core.arguments import check_arguments
from evenhand.core.host import inside_job
from evenhand.core.notes import collecting_notes, warn_all
from evenhand.core.selection import Selection
from evenhand.core.signatures import KeywordArgument, list_keywords, spell_out_options
from evenhand.core.usage import Usage
from evenhand.jobs.evaluation import Evaluation
from evenhand.llm.gateway import Run, current_run
from evenhand.llm.gateway.journal import EvaluationRecorder, metering
from evenhand.store.names import NamedWork, clean_name
from evenhand.store.stored import StoredItems

E = TypeVar("E", bound=Evaluation)
F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
T = TypeVar("T")

_NAME = KeywordArgument(
    name="name",
    annotation=str | None,
    description="Makes this job one entry in the history of that name, which `load_history` reads.",
    default=None,
)


@dataclass(frozen=True, slots=True)
class _RunningJob:
    notes: list[str]
    usage: Usage
    named: NamedWork | None
    has_name: bool
    selections: list[Selection] = field(default_factory=list)
    usage_elsewhere: Usage = field(default_factory=Usage)
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)


_running_job: ContextVar[_RunningJob] = ContextVar("evenhand_job")


def job(function: F) -> F:
    """Make a public function a job, which also takes `name=`.

    It ends with `finish`, or with `completed` and `store`. Those give its result its notes and usage, and record it.
    """
    checked = check_arguments(function)

    @wraps(function)
    def plain(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with _running(name):
            return checked(*args, **kwargs)

    @wraps(function)
    async def awaited(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with _running(name):
            async with _running_job.get().cleanup:
                return await checked(*args, **kwargs)

    wrapper = awaited if inspect.iscoroutinefunction(function) else plain
    spell_out_options(wrapper)
    list_keywords(wrapper, [_NAME])
    return cast(F, wrapper)


def record_start(name: str) -> NamedWork | None:
    """Record that a job with a name has begun, so that it is a gap in its history if it never ends."""
    name, run = clean_name(name), current_run()
    if run.dry_run or run.name == name:  # The run is an entry in that history already.
        return None
    work = NamedWork(run=run.id, job=secrets.token_hex(6), name=name, started=time.time())
    run.journal.name(work)
    run.journal.flush()
    return work


@contextmanager
def _running(name: str | None) -> Iterator[None]:
    named = None if name is None else record_start(name)
    with collecting_notes() as notes, metering() as usage:
        token = _running_job.set(_RunningJob(notes, usage, named, has_name=name is not None))
        outer = inside_job.set(True)
        try:
            yield
        finally:
            inside_job.reset(outer)
            _running_job.reset(token)


def enters_a_history() -> bool:
    """Return whether the running job or its run has a name. A dry run answers as the real one would."""
    return _running_job.get().has_name or current_run().name is not None


def job_usage() -> Usage:
    """Return what the running job has used so far."""
    running = _running_job.get()
    return running.usage + running.usage_elsewhere


def add_usage_elsewhere(amounts: Mapping[str, float]) -> None:
    """Count toward the running job what another process has used for it, and has already booked to the run."""
    if running := _running_job.get(None):
        running.usage_elsewhere.add(amounts)


def report_selection(selection: Selection) -> None:
    """Give the running job's result the part of its source that it reads.

    A command says so at once. A program asked for it, so it gets a note in the result and no warning.
    """
    sentence, running = str(selection), _running_job.get(None)
    if running and selection in running.selections:
        return
    if running:
        running.selections.append(selection)
        running.notes.append(sentence)
    if is_command():
        warn_all([sentence])


def at_job_end(close: Callable[[], Awaitable[object]]) -> None:
    """Have something awaited when the running job ends, however it does. The job must be async."""
    _running_job.get().cleanup.push_async_callback(close)


def completed(result: E, run: Run | None) -> E:
    """Return a result with its job's notes and usage, after raising any of its own notes that are not raised yet.

    A dry run judges stand-ins, and only the cases that are in the cache, so its figures are dropped.
    """
    notes, usage = _running_job.get().notes, job_usage()
    if run and run.dry_run:
        result = replace(result.without_figures(), cases=(), notes=(), dry_run=True)
    elif run and run.prefetched is not None:  # A batch is paid for before its job starts, in a run with no other job.
        usage = copy(run.usage)
    warn_all([note for note in result.notes if note not in notes])
    return replace(result, notes=tuple(notes), usage=usage, selection=next(iter(_running_job.get().selections), None))


async def finish(recording: EvaluationRecorder, result: E) -> E:
    """Complete a job's result, store it, and return it once it is on disk."""
    result = completed(result, current_run())
    store(recording, result)
    if recording.journal:
        await recording.journal.saved()
    return result


def store(recording: EvaluationRecorder, result: Evaluation) -> None:
    """Record a completed result as the running job's. It is on disk after the journal's next flush."""
    recording.finish(result)
    if recording.journal and (named := _running_job.get().named):
        recording.journal.name(replace(named, evaluation=recording.key))


async def amend(result: E) -> E:
    """Store a finished job's result again, in place of the one that it came from, and return it."""
    if isinstance(result.cases, StoredItems):
        await replace(current_run().record(result.kind), key=result.cases.key).finished(result)
    return result


def async_twin(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Make the async twin of a function that reads or computes and calls no model. It runs in a thread."""

    @wraps(function)
    async def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True
        return await asyncio.to_thread(function, *args, **kwargs)

    twin.__name__ = twin.__qualname__ = f"a{function.__name__}"
    return twin
