"""Recognising the pools of `concurrent.futures` and `multiprocessing` from the outside.

Python has no public way to ask whether a thread or process serves a pool, or whether any pool has work left. So this
module reads a few private names, and changes nothing. tests/llm/gateway/test_pools.py fails if one of them goes.
"""

import gc
import multiprocessing
from threading import Thread
from typing import Any

_POOL_MODULES = (
    "concurrent.futures.thread",
    "concurrent.futures.process",
    "multiprocessing.pool",
    "multiprocessing.queues",
)


def entry_point(worker: Thread | multiprocessing.process.BaseProcess) -> Any:
    """Return the function that a thread or this process was started to run."""
    return getattr(worker, "_target", None) or type(worker).run


def serves_a_pool(worker: Thread | multiprocessing.process.BaseProcess) -> bool:
    """Return whether a thread, or this process, is a pool's worker or does a pool's housekeeping."""
    return getattr(entry_point(worker), "__module__", None) in _POOL_MODULES


def any_pool_has_work() -> bool:
    """Return whether a task of any pool in this process is waiting or running. It scans the heap, which is slow."""
    from concurrent.futures import process, thread
    from multiprocessing import pool

    work_items = (thread._WorkItem, process._WorkItem)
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


def unstarted_processes() -> list[multiprocessing.process.BaseProcess]:
    """Return the `Process` objects that have been made and not yet started."""
    made = list(multiprocessing.process._dangling)  # type: ignore[attr-defined]
    return [each for each in made if each._popen is None and each is not multiprocessing.current_process()]
