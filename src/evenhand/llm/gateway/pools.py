"""Recognising the pools of `concurrent.futures`, `multiprocessing` and joblib's loky from the outside.

Python has no public way to ask whether a thread or process serves a pool, or whether any pool has work left. So this
module reads a few private names, and changes nothing. tests/llm/gateway/test_pools.py fails if one of them goes.
"""

import asyncio
import gc
import multiprocessing
import sys
from threading import Thread
from typing import Any

from evenhand.core.carrying import EXECUTOR_MODULES

_POOL_MODULES = (
    *EXECUTOR_MODULES,
    "multiprocessing.pool",
    "multiprocessing.queues",
    "loky.backend.queues",
    "joblib.externals.loky.backend.queues",
)


def entry_point(worker: Thread | multiprocessing.process.BaseProcess) -> Any:
    """Return the function that a thread or this process was started to run."""
    return getattr(worker, "_target", None) or type(worker).run


def serves_a_pool(worker: Thread | multiprocessing.process.BaseProcess) -> bool:
    """Return whether a thread, or this process, is a pool's worker or does a pool's housekeeping."""
    return getattr(entry_point(worker), "__module__", None) in _POOL_MODULES


def any_pool_has_work() -> bool:
    """Return whether a task of any pool in this process is waiting or running. It scans the heap, which is slow."""
    from multiprocessing import pool

    work_items = [sys.modules[name]._WorkItem for name in EXECUTOR_MODULES if name in sys.modules]
    single_results = (pool.ApplyResult, pool.MapResult)
    iterators = (pool.IMapIterator, pool.IMapUnorderedIterator)
    # An instance refers to its class, so this finds every task of every pool.
    for each in gc.get_referrers(*work_items, *single_results, *iterators):
        try:
            if type(each) in work_items and not each.future.done():
                return True
            if type(each) in single_results and not each.ready():
                return True
            if type(each) in iterators and each._index != each._length:
                return True
        except AttributeError:  # Another thread is still making it.
            return True
    return False


def is_root_task(task: asyncio.Task[Any] | None) -> bool:
    """Return whether a loop is running until this task is done, as under `asyncio.run`, on asyncio's loop or uvloop."""
    return any(
        getattr(callback, "__name__", None) == "_run_until_complete_cb"
        or getattr(callback, "__module__", None) == "uvloop.loop"
        for callback, _ in getattr(task, "_callbacks", None) or ()
    )


def unstarted_processes() -> list[multiprocessing.process.BaseProcess]:
    """Return the `Process` objects that have been made and not yet started."""
    made = list(multiprocessing.process._dangling)  # type: ignore[attr-defined]
    return [each for each in made if each._popen is None and each is not multiprocessing.current_process()]
