"""Python's cycle collector, which takes a quarter of a job's CPU if it runs as often as it does by default."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEW_OBJECTS = 100_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """For a job. Its calls in flight are many objects that are still in use, so a scan finds nothing."""
    before = gc.get_threshold()
    if not 0 < before[0] < NEW_OBJECTS:
        yield
        return
    gc.set_threshold(NEW_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def importing() -> Iterator[None]:
    """What an import makes is there to stay, so it joins the oldest generation without being scanned."""
    if not gc.isenabled() or gc.get_freeze_count():  # The program has its own plan.
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        gc.enable()


def skip_last_collection() -> None:
    """For a command, which owns its process. At exit, Python would take apart an SDK's thousands of classes."""
    atexit.register(gc.freeze)


def keep_last_collection() -> None:
    """Before a user's module is imported. It may leave a file open, which only that collection would flush."""
    atexit.unregister(gc.freeze)
