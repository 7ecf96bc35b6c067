"""Calling users' own functions from the event loop."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any


async def call_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. A plain one gets a thread, so that it may block, even on evenhand itself."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    returned = await asyncio.to_thread(function, *args, **kwargs)
    return await returned if inspect.isawaitable(returned) else returned
