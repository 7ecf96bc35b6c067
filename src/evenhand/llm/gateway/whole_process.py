"""A run that is the whole process's, as in a script, a command, a notebook or pytest.

Nothing has to be carried, because everything can find such a run. Threads look it up here, `multiprocessing` children
get its ticket, and other programs get it in their environment.
"""

import asyncio
import os
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from evenhand.core import carrying
from evenhand.core.threads import THREAD_PREFIX
from evenhand.llm.gateway import children, outer, pools
from evenhand.llm.gateway.loop import running_loop
from evenhand.llm.gateway.runs import Run

_open_runs: list[Run] = []  # The innermost is last.
_left_behind: WeakKeyDictionary[threading.Thread, Run] = WeakKeyDictionary()
_notice_is_final: set[int] = set()  # The ids of the processes whose pools still had work when a limited run ended.


def is_main_program() -> bool:
    """Return whether the caller is the program itself, rather than one of the requests that it serves.

    That is so on the main thread: outside any task, in the loop's only task, or in a notebook's cell.
    """
    if threading.current_thread() is not threading.main_thread():
        return False
    task = asyncio.current_task() if running_loop() else None
    return task is None or len(asyncio.all_tasks()) == 1 or _runs_a_notebook_cell(task)


def is_main_flow() -> bool:
    """Return whether the caller is the program itself, or the task that its main thread's loop was started for."""
    if threading.current_thread() is not threading.main_thread():
        return False
    return (running_loop() is not None and pools.is_root_task(asyncio.current_task())) or is_main_program()


def _runs_a_notebook_cell(task: asyncio.Task[Any]) -> bool:
    """Return whether IPython is among the callers, up to the running task's first coroutine."""
    outermost = getattr(task.get_coro(), "cr_frame", None)
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "IPython.core.interactiveshell":
            return True
        if frame is outermost:
            break
    return False


def run_for_this_thread() -> Run | None:
    """Return the whole process's run, for a thread that has none in its context.

    On the main thread, only a task or callback that is older than the run has none, and it is not in the run.
    """
    innermost = _open_runs[-1:]
    if not innermost or threading.current_thread() is threading.main_thread():
        return None
    return innermost[0]


def run_that_left_this_thread() -> Run | None:
    """Return the limited run that this thread was working for when that run's block ended."""
    return _left_behind.get(threading.current_thread()) if _left_behind else None


@contextmanager
def covering_the_process(run: Run, carry_runs: Callable[[], None]) -> Iterator[None]:
    """Put every thread, child process and program in `run`, and keep its limits on whatever outlives the block.

    Args:
        run: The run that is being entered.
        carry_runs: Installs the wrappers, for the cases that cannot be covered without them.
    """
    was_carrying = carrying.is_carrying()
    older_threads, older_tasks = set(threading.enumerate()), _tasks()
    _open_runs.append(run)
    with announced(run, carry_runs):
        try:
            yield
        finally:
            try:
                if run.is_limited and not was_carrying:
                    left_threads = _mark_threads(run, older_threads)
                    left_pool_work = _mark_busy_pools(run)
                    if left_threads or left_pool_work or _tasks() - older_tasks:
                        carry_runs()  # What is left over may start more, which must be told from later work.
            finally:
                _open_runs.remove(run)


@contextmanager
def announced(run: Run, carry_runs: Callable[[], None]) -> Iterator[None]:
    """Put child processes and programs in `run` until the block ends. The arguments are `covering_the_process`'s."""

    def tell_pool_workers(ticket: bytes) -> None:
        if os.getpid() not in _notice_is_final:
            try:
                children.tell_pool_workers(ticket)
            except OSError:  # With no notice to read, each task must bring its own run.
                carry_runs()

    earlier_variable = os.environ.get(outer.VARIABLE)
    earlier_handover, earlier_ticket = carrying.current_handover(), children.ticket_in_force()
    os.environ.update(run.environment)
    try:
        children.tell_new_children(carrying.Handover(pid=os.getpid(), ticket=run.ticket))
        tell_pool_workers(run.ticket)
        yield
    finally:
        os.environ.pop(outer.VARIABLE, None)
        if earlier_variable:
            os.environ[outer.VARIABLE] = earlier_variable
        children.tell_new_children(earlier_handover)
        tell_pool_workers(earlier_ticket)


def _tasks() -> set[asyncio.Task[Any]]:
    return asyncio.all_tasks() if running_loop() else set()


def _other_threads() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if not thread.name.startswith(THREAD_PREFIX)]


def _mark_threads(run: Run, older: set[threading.Thread]) -> bool:
    """Tie the threads that were started in the run to it, and return whether any of them could start more work."""
    left = [thread for thread in _other_threads() if thread not in older and not pools.serves_a_pool(thread)]
    for thread in left:
        _left_behind.setdefault(thread, run)  # One that an inner run left stays with that.
    return not all(_is_housekeeping(thread) for thread in left)


def _is_housekeeping(thread: threading.Thread) -> bool:
    """Return whether this is a daemon that an installed library keeps for itself, such as a progress bar's monitor."""
    code = getattr(pools.entry_point(thread), "__code__", None)
    if not thread.daemon or code is None:
        return False
    return any(Path(code.co_filename).is_relative_to(sysconfig.get_path(name)) for name in ("stdlib", "purelib"))


def _mark_busy_pools(run: Run) -> bool:
    """If any pool has work left, tie the pools' workers to the run, and return True.

    From then on each new task brings its own run, so only the tasks that were left are held to this one.
    """
    pool_threads = [thread for thread in _other_threads() if pools.serves_a_pool(thread)]
    if not pool_threads or not pools.any_pool_has_work():
        return False
    for thread in pool_threads:
        _left_behind.setdefault(thread, run)
    _notice_is_final.add(os.getpid())
    return True
