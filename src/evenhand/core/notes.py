"""Warnings for the user, which the job that raises them also keeps in its result's `notes`."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from evenhand.core.errors import EvenhandWarning
from evenhand.core.secrets import hide

_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("evenhand_notes", default=())


def warn_all(notes: Iterable[str], *, first: bool = False) -> tuple[str, ...]:
    """Raise each note as an `EvenhandWarning`, add it to the notes of any job that is running, and return them all.

    Notes that bear on every figure go `first` among the job's.
    """
    notes = hide(tuple(notes))  # A job's notes are stored and shown.
    for note in notes:
        for collected in _collectors.get():
            if note not in collected:
                collected.insert(0 if first else len(collected), note)
        warnings.warn(note, EvenhandWarning, stacklevel=3)
    return notes


@contextmanager
def collecting_notes() -> Iterator[list[str]]:
    """Collect each distinct note that `warn_all` raises in the block, and in the tasks that the block starts.

    `warnings.catch_warnings` would not do: it is the whole process's, so two jobs at once would mix their notes.
    """
    collected: list[str] = []
    token = _collectors.set((*_collectors.get(), collected))
    try:
        yield collected
    finally:
        _collectors.reset(token)
