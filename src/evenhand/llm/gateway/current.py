"""Which run a call belongs to."""

import asyncio
import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from evenhand.core import host
from evenhand.core.arguments import check_arguments
from evenhand.core.carrying import carried, carry_runs, run_finders
from evenhand.core.errors import JudgeError
from evenhand.core.settings import load_settings
from evenhand.llm.gateway.outer import exported
from evenhand.llm.gateway.runs import Run, joined

_whole_program_runs: list[Run] = []
"""Open on the main thread and outside any task, so that all else in the process works for them."""
_process_run: Run | None = None
_opening = threading.RLock()


def current_run() -> Run:
    global _process_run
    with _opening:
        left = carried.get()
        if isinstance(left, Run) and left.ended and (left.budget or left.settings.offline or left.dry_run):
            raise JudgeError(
                "This thread or task was started inside a run that has ended, so that run's limits cannot be kept. "
                "Wait for it inside the block, or give it an evenhand.run() of its own."
            )
        if found := _surrounding_run():
            return found
        if _process_run is None:
            _process_run = Run(load_settings())
            atexit.register(_process_run.close)
        return _process_run.in_this_process()


def open_run() -> Run | None:
    """The current run, unless one would have to be opened for it."""
    with _opening:
        return _surrounding_run() or (_process_run and _process_run.in_this_process())


def _surrounding_run() -> Run | None:
    """The command, test suite or explicit run that we are in. The implicit run of a process is not one."""
    with _opening:
        found: Run | bytes | None = carried.get()
        if isinstance(found, bytes):
            return joined(found)
        if found is None or found.ended:
            if _whole_program_runs and threading.current_thread() is not threading.main_thread():
                found = _whole_program_runs[-1]  # For a thread that is older than the run.
            else:
                found = host.run_openers[-1]() if host.run_openers else None
        return found and found.in_this_process()


@contextmanager
def use_run(opened: Run) -> Iterator[None]:
    token = carried.set(opened)
    try:
        yield
    finally:
        carried.reset(token)


@contextmanager
def enter_run(opened: Run, ray: str | None = None) -> Iterator[Run]:
    """Make a run the current one, and close it afterwards."""
    status = "failed"
    try:
        with _opening:
            carry_runs()
        if ray and not opened.dry_run:
            opened.spread_over_ray(None if ray == "local" else ray)
        with use_run(opened), ExitStack() as stack:
            if threading.current_thread() is threading.main_thread() and not _in_task():
                _whole_program_runs.append(opened)
                stack.callback(_whole_program_runs.remove, opened)
                stack.enter_context(exported(opened.lineage))
            yield opened
        status = "done"
    except KeyboardInterrupt:
        status = "interrupted"
        raise
    finally:
        opened.close(status)


@check_arguments
@contextmanager
def run(
    budget: float | None = None, *, profile: str | None = None, ray: str | None = None, **settings: Any
) -> Iterator[Run]:
    """Open a run with a record of its own. Any setting can be given. The budgets of the runs around it still hold.

    `ray` is the address of a Ray cluster to spread the calls over, or "local" to start one.
    """
    outer = _surrounding_run()
    # Offline, or inside an estimate, nothing may be sent, whatever runs the code opens.
    if outer and outer.settings.offline:
        settings = {"offline": True} | settings
    own = load_settings(profile, budget=budget, **settings)
    if outer:
        own = own.model_copy(update={"prices": outer.settings.prices | own.prices})
    with enter_run(Run(own, estimate=outer.estimate, outer=outer.lineage) if outer else Run(own), ray) as opened:
        yield opened


def _in_task() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False


def _after_fork() -> None:
    global _opening
    _opening = threading.RLock()  # Another thread may have held it.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
run_finders.append(_surrounding_run)
if host.run_openers:
    carry_runs()
