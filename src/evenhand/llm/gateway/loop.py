"""The background event loop on which every call to a model is made.

One loop means that connections, locks and calls in flight are shared by all threads and all users' loops,
and that blocking calls work in Jupyter and async tests without patching asyncio.
"""

import asyncio
import atexit
import os
import threading
from collections import defaultdict
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from evenhand.llm.providers.hosted import close_clients

T = TypeVar("T")

_loops: dict[int, asyncio.AbstractEventLoop] = {}  # By process: a forked child has no thread to run its parent's.
_starting: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    with _starting[os.getpid()]:
        if os.getpid() not in _loops:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="evenhand-loop", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, _loops[os.getpid()])


def is_current() -> bool:
    try:
        return asyncio.get_running_loop() is _loops.get(os.getpid())
    except RuntimeError:
        return False


async def on_loop(work: Coroutine[Any, Any, T]) -> T:
    return await (work if is_current() else asyncio.wrap_future(submit(work)))


@atexit.register
def _close_connections() -> None:
    if os.getpid() in _loops:
        with suppress(TimeoutError):
            submit(close_clients()).result(timeout=2)
