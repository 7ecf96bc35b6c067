"""Which run a call belongs to."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from evenhand.config.settings import load_settings
from evenhand.core import host
from evenhand.core.arguments import checked
from evenhand.gateway.runs import Run

_current: ContextVar[Run | None] = ContextVar("evenhand_run", default=None)
_main_thread_runs: list[Run] = []
_process_run: Run | None = None
_opening = threading.RLock()


def current_run() -> Run:
    global _process_run
    with _opening:
        if found := _surrounding_run():
            return found.in_this_process()
        if _process_run is None:
            _process_run = Run(load_settings())
            atexit.register(_process_run.close)
        return _process_run.in_this_process()


def open_run() -> Run | None:
    """The current run, unless one would have to be opened for it."""
    with _opening:
        found = _surrounding_run() or _process_run
        return found and found.in_this_process()


def _surrounding_run() -> Run | None:
    if found := _current.get():
        return found
    # New threads start with an empty context. A pool inside `with run(budget=...)` must not escape the budget.
    if _main_thread_runs and threading.current_thread() is not threading.main_thread():
        return _main_thread_runs[-1]
    return host.run_openers[-1]() if host.run_openers else None


@contextmanager
def pinned(opened: Run) -> Iterator[None]:
    token = _current.set(opened)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def entered(opened: Run, ray: str | None = None) -> Iterator[Run]:
    """Make a run the current one, and close it afterwards."""
    if threading.current_thread() is threading.main_thread():
        _main_thread_runs.append(opened)
    status = "failed"
    try:
        if ray and not opened.dry_run:
            opened.spread_over_ray(None if ray == "local" else ray)
        with pinned(opened):
            yield opened
        status = "done"
    except KeyboardInterrupt:
        status = "interrupted"
        raise
    finally:
        if opened in _main_thread_runs:
            _main_thread_runs.remove(opened)
        opened.close(status)


@checked
@contextmanager
def run(
    budget: float | None = None, *, profile: str | None = None, ray: str | None = None, **settings: Any
) -> Iterator[Run]:
    """Open a separate run, with a budget and a record of its own. Any setting can be given.

    `ray` is the address of a Ray cluster to spread the calls over, or "local" to start one.
    """
    with _opening:
        outer = _surrounding_run()
    # Offline, or inside an estimate, nothing may be sent, whatever runs the code opens.
    if outer and outer.settings.offline:
        settings = {"offline": True} | settings
    opened = Run(load_settings(profile, budget=budget, **settings), estimate=outer.estimate if outer else None)
    with entered(opened, ray):
        yield opened
