"""Keeping SQLite's connections from crossing a fork. The child would believe that it holds its parent's locks."""

import os
import threading
from collections.abc import Callable

LONGEST_WAIT = 60.0


class ForkGuard:
    """Makes a fork wait until no thread is within `with guard:`, and then call `before_fork`.

    Its hooks are registered when it is first entered, so a process that opens no database has none.
    """

    def __init__(self, before_fork: Callable[[], object]) -> None:
        self._before_fork = before_fork
        self._registered = not hasattr(os, "register_at_fork")
        self._reset()

    def __enter__(self) -> None:
        with self._idle:
            if not self._registered:
                self._registered = True
                os.register_at_fork(before=self._pause, after_in_parent=self._resume, after_in_child=self._reset)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._idle:
            self._users -= 1
            self._idle.notify_all()

    def _pause(self) -> None:
        self._idle.acquire()
        if self._idle.wait_for(lambda: not self._users, LONGEST_WAIT):
            self._before_fork()

    def _resume(self) -> None:
        self._idle.release()

    def _reset(self) -> None:
        self._idle, self._users = threading.Condition(), 0
