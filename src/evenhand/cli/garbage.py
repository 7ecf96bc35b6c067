"""Tunes Python's cycle collector. That changes the whole process, so only the command line may do it."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 100_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Raise the collector's first threshold, which saves a quarter of a job's CPU.

    A job's calls in flight are many objects that are still in use, so a frequent scan finds nothing.
    """
    before = gc.get_threshold()
    gc.set_threshold(NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def skip_last_collection() -> None:
    """Skip the collection at exit, in which Python would take apart an SDK's thousands of classes."""
    atexit.register(gc.freeze)


def keep_last_collection() -> None:
    """Undo `skip_last_collection`. A user's module may leave a file open, which only that collection would flush."""
    atexit.unregister(gc.freeze)
