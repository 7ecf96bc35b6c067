"""Seeing whether the standard library has been changed, and undoing evenhand's wrappers between tests."""

import asyncio
import queue
import subprocess
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.pool import Pool
from multiprocessing.process import BaseProcess

CLASSES = (
    threading.Thread,
    threading.Timer,
    BaseProcess,
    subprocess.Popen,
    ThreadPoolExecutor,
    ProcessPoolExecutor,
    Future,
    Pool,
    *(getattr(module, name) for module in (queue, asyncio) for name in ("Queue", "LifoQueue", "PriorityQueue")),
)


def methods():
    return {(owner, name): value for owner in CLASSES for name, value in vars(owner).items() if callable(value)}


_AT_IMPORT = methods()


def changed_methods():
    """The names of the methods that have been replaced since this module was imported."""
    now = methods()
    return [
        f"{owner.__name__}.{name}" for (owner, name), value in now.items() if _AT_IMPORT.get((owner, name)) != value
    ]


@contextmanager
def unwrapped_afterwards():
    """The wrappers last as long as a process does, and would hide from later tests what works without them."""
    from evenhand.core import carrying
    from evenhand.llm.gateway import children, whole_process

    try:
        yield
    finally:
        if carrying.is_carrying():
            for (owner, name), value in methods().items():
                if (original := _AT_IMPORT.get((owner, name), value)) is not value:
                    setattr(owner, name, original)
            del Executor.__init_subclass__
            carrying._wrapped = False
            whole_process._left_behind.clear()
            whole_process._notice_is_final.clear()
            children.tell_pool_workers(carrying.NO_TICKET)
