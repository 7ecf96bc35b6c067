"""Which run a call belongs to.

The first of these that exists is the current run:

1. The run in the caller's context. For a queue's worker, that is the run that queued its item.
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
from contextlib import AbstractContextManager, contextmanager

from evenhand.core import carrying, host
from evenhand.core.carrying import UNKNOWN_RUN, Outside, carried
from evenhand.core.errors import JudgeError
from evenhand.core.notes import warn_all
from evenhand.core.settings import load_settings
from evenhand.llm.gateway import children, loop, whole_process
from evenhand.llm.gateway.runs import Run, joined

_WAYS_OUT = "give it an evenhand.run() of its own, or send it contextvars.copy_context().run with each piece of work."

_process_run: Run | None = None
_opening_locks: dict[int, threading.RLock] = {}  # By process id: a fork copies a lock that another thread may hold.


def current_run() -> Run:
    """Return the run that a call made here belongs to, and open the implicit one if there is no other."""
    global _process_run
    assigned = _assigned_run()
    if assigned == UNKNOWN_RUN:
        raise JudgeError(
            "This worker is in a dry run, and its item was queued from outside that run, so it is not known whether "
            f"the call is real. Start the worker outside the dry run, {_WAYS_OUT}"
        )
    if isinstance(assigned, Run) and assigned.ended:
        raise JudgeError(
            "This work was started or queued inside a run that has ended, so that run's limits cannot be kept. "
            f"Wait for it inside the block, {_WAYS_OUT}"
        )
    if found := _opened(assigned):
        if found.lease is not None and found.lease.has_ended:
            raise JudgeError(
                "This work was started inside a dry run that has ended, so it can have neither a stand-in nor a real "
                "result. Wait for it inside the block, or start it again outside."
            )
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
    if assigned == UNKNOWN_RUN or (isinstance(assigned, Run) and assigned.ended):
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


def _successor(run: Run) -> Run | None:
    """Return the run of a thread or task whose own run is over: a later one of the whole process with a budget."""
    assert run.closing_since is not None
    later = _whole_process_run()
    if later is not None and later.budget and later.opened_at > run.closing_since:
        return later
    return None if run.ended and not run.is_limited else run


def _run_of_item(item: carrying.QueuedWork, own: Run | bytes | None) -> Run | bytes | None:
    """Return the run in which a worker of the run `own` works on an item. As a rule, it is the run that queued it."""
    if item.run is own or (own is None and whole_process.is_main_flow()):  # That collects results, and is no worker.
        return own
    origin: Run | bytes | None = item.run
    if not isinstance(own, Run) or isinstance(origin, bytes):
        return origin or own
    if origin is not None and all(origin.id != each.info.id for each in own.lineage):
        left_by_earlier_run = origin.closing_since is not None and origin.closing_since < own.opened_at
        return own if left_by_earlier_run else origin
    # It comes from no run, or from one around the worker's. It may have been meant for the worker's, so stays capped.
    if own.closing_since is not None and item.queued_at > own.closing_since:
        return origin
    return UNKNOWN_RUN if own.dry_run and item.queued_at > own.opened_at else own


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
    carrying.carry_runs(_assigned_run, _run_of_item)


def use_run(opened: Run) -> AbstractContextManager[None]:
    """Make a run the current one in this context, and in the copies that are made of it."""
    return carrying.within(opened, opened_here=True)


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
