"""SQLite's connections must not cross a fork: the child would believe that it holds its parent's locks."""

import os
import threading
from collections.abc import Callable

LONGEST_WAIT = 60.0


class ForkGuard:
    """A fork waits until no thread is within `with guard:`, and then calls `before_fork`."""

    def __init__(self, before_fork: Callable[[], object]) -> None:
        self._before_fork = before_fork
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._quiet, after_in_parent=lambda: self._idle.release(), after_in_child=self._reset
            )

    def __enter__(self) -> None:
        with self._idle:
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._idle:
            self._users -= 1
            self._idle.notify_all()

    def _quiet(self) -> None:
        self._idle.acquire()
        if self._idle.wait_for(lambda: not self._users, LONGEST_WAIT):
            self._before_fork()

    def _reset(self) -> None:
        self._idle, self._users = threading.Condition(), 0
