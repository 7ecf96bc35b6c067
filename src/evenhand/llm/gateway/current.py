"""Which run a call belongs to.

The first of these that exists is the current run:

1. The run in the caller's context.
2. For a thread other than the main one, the run that is the whole process's.
3. In a `multiprocessing` child, its parent's run.
4. The run that a host, such as pytest, offers.
5. The implicit run of the process, which is opened when it is first needed.
"""

import atexit
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from evenhand.core import carrying, host
from evenhand.core.carrying import Outside, carried
from evenhand.core.errors import JudgeError
from evenhand.core.notes import warn_all
from evenhand.core.settings import load_settings
from evenhand.llm.gateway import children, loop, whole_process
from evenhand.llm.gateway.runs import Run, joined

_process_run: Run | None = None
_opening_locks: dict[int, threading.RLock] = {}  # By process id: a fork copies a lock that another thread may hold.


def current_run() -> Run:
    """Return the run that a call made here belongs to, and open the implicit one if there is no other."""
    global _process_run
    assigned = _assigned_run()
    if isinstance(assigned, Run) and assigned.ended:
        raise JudgeError(
            "This thread or task was started inside a run that has ended, so that run's limits cannot be kept. "
            "Wait for it inside the block, give it an evenhand.run() of its own, or send it "
            "contextvars.copy_context().run with each piece of work."
        )
    if found := _opened(assigned):
        return found
    with _opening_lock():
        if _process_run is None:
            _process_run = Run(load_settings())
            loop.close_connections_at_exit()  # First, so that they stay open while the run waits for its last replies.
            atexit.register(_process_run.close)
        return _process_run.in_this_process()


def open_run() -> Run | None:
    """Return the current run, or None if the implicit one would have to be opened for it."""
    if found := surrounding_run():
        return found
    with _opening_lock():
        return _process_run.in_this_process() if _process_run else None


def surrounding_run() -> Run | None:
    """Return the command, test suite or explicit run that the caller is in. The implicit run is not one."""
    assigned = _assigned_run()
    if isinstance(assigned, Run) and assigned.ended:
        assigned = _whole_process_run()
    return _opened(assigned)


def _assigned_run() -> Run | bytes | None:
    """Return the run or ticket that this thread or task works for. It opens nothing, and so is quick and safe to call.

    A run that has ended is returned only if it had limits, which its work must not escape.
    """
    given = carried.get()
    if given is None:
        given = whole_process.run_that_left_this_thread()
    if isinstance(given, Run) and given.closing_since is not None:
        given = _successor(given)
    if isinstance(given, bytes) or (isinstance(given, Run) and not _is_copy_from_parent(given)):
        return given
    return _whole_process_run()


def _whole_process_run() -> Run | None:
    run = whole_process.run_for_this_thread()
    return None if run is None or _is_copy_from_parent(run) else run


def _is_copy_from_parent(run: Run) -> bool:
    """A forked pool worker has a copy of the run that was open at the fork, and must go by its ticket instead."""
    return run.pid != os.getpid() and children.is_child()


def _successor(run: Run) -> Run | bytes | None:
    """Return the run of a thread or task whose own run is over, as a queue's worker outlives the request that began it.

    It is the run of the item that the worker last took, or a later run of the whole process that has a budget.
    """
    taken = carrying.last_taken.get()
    if taken is not None and _is_other_work(taken, run):
        if not isinstance(taken.run, Run):
            return taken.run if isinstance(taken.run, bytes) else None
        run = taken.run
    if run.closing_since is None:
        return run
    later = _whole_process_run()
    if later is not None and later.budget and later.opened_at > run.closing_since:
        return later
    return None if run.ended and not run.is_limited else run


def _is_other_work(taken: carrying.QueuedWork, run: Run) -> bool:
    """Return whether an item was queued after `run`, or by a run beside it. Any other item was meant for `run`."""
    assert run.closing_since is not None
    if taken.queued_at > run.closing_since:
        return True
    return isinstance(taken.run, Run) and all(taken.run.id != each.info.id for each in run.lineage)


def _opened(assigned: Run | bytes | None) -> Run | None:
    """Return this process's part in the assigned run or, if there is none, in its parent's or its host's."""
    if isinstance(assigned, Run) and assigned.pid == os.getpid():
        return assigned
    with _opening_lock():
        if isinstance(assigned, Run):
            return assigned.in_this_process()
        ticket = children.ticket_from_parent() if assigned is None else assigned
        if ticket := ticket or children.ticket_on_offer():
            return joined(ticket)
        if host.run_openers:
            offered: Run = host.run_openers[-1]()
            return offered.in_this_process()
        return None


def _opening_lock() -> threading.RLock:
    return _opening_locks.setdefault(os.getpid(), threading.RLock())


def carry_runs() -> None:
    """Install the wrappers that carry each run into the threads, processes and pools that work for it."""
    carrying.carry_runs(_assigned_run)


@contextmanager
def use_run(opened: Run) -> Iterator[None]:
    """Make a run the current one in this context, and in the copies that are made of it."""
    token = carried.set(opened)
    try:
        yield
    finally:
        carried.reset(token)


@contextmanager
def covering_its_work(opened: Run) -> Iterator[None]:
    """Make a run the current one, here and in every thread, process and program that works for the block."""
    if not whole_process.is_main_program():
        carry_runs()
        with use_run(opened):
            yield
        return
    if carried.get() is None:
        # Contexts that are copied after the block must say so, as they may run on a thread that it left behind.
        carried.set(Outside.ANY_RUN)
    with use_run(opened), whole_process.covering_the_process(opened, carry_runs):
        yield


@contextmanager
def enter_run(opened: Run, ray: str | None = None) -> Iterator[Run]:
    """Make a run the current one, and close it afterwards.

    Closing waits for the calls in flight. Where that would freeze a loop's other tasks, it is done in the background.

    Args:
        opened: A run that is new.
        ray: The address of a Ray cluster to spread the calls over, or "local" to start one.
    """
    began_as_main_program = whole_process.is_main_program()
    error = None
    try:
        opened.spread_over_ray(ray)
        with covering_its_work(opened):
            yield opened
    except BaseException as raised:
        error = raised
        raise
    finally:
        is_main_program = began_as_main_program and whole_process.is_main_program()
        if opened.flights and loop.running_loop() and not is_main_program:
            opened.close_in_background(status_after(error)).add_done_callback(warn_if_failed)
        else:
            opened.close(status_after(error))


def status_after(error: BaseException | None) -> str:
    """Return the status to record for a run whose block ended with this error, or with none."""
    if error is None:
        return "done"
    return "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"


def warn_if_failed(closing: Future[None]) -> None:
    """Report the failure of a run's closing that nobody is waiting for."""
    if (error := closing.exception()) is not None:
        warn_all([f"A run could not be closed: {error}"])
