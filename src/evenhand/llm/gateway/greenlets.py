"""Running an asyncio loop under gevent, where a thread is only a greenlet in the one real thread."""

import asyncio
import sys
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary


def threads_are_greenlets() -> bool:
    """Return whether gevent has patched `threading`."""
    monkey = sys.modules.get("gevent.monkey")
    return monkey is not None and bool(monkey.is_module_patched("threading"))


def keep_running_loops_apart() -> None:
    """Give each greenlet its own running loop, by greenlet's hook for switches. An earlier hook is still called.

    asyncio keeps the running loop for the real thread. Every greenlet would therefore seem to be inside ours, where
    `asyncio.run`, Django's database layer and our own blocking calls all refuse to work.
    """
    running: WeakKeyDictionary[Any, asyncio.AbstractEventLoop | None] = WeakKeyDictionary()

    def on_switch(event: str, greenlets: tuple[Any, Any]) -> None:
        origin, target = greenlets
        running[origin] = asyncio._get_running_loop()
        asyncio._set_running_loop(running.get(target))
        if earlier_hook is not None:
            earlier_hook(event, greenlets)

    earlier_hook = import_module("greenlet").settrace(on_switch)
