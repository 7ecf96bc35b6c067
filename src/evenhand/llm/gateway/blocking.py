"""Each operation is written once, async. This makes its blocking twin."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from evenhand.core.errors import EvenhandError
from evenhand.llm.gateway import loop
from evenhand.llm.gateway.current import current_run, use_run

P = ParamSpec("P")
T = TypeVar("T")


def blocking(operation: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(operation)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True
        if loop.is_current():
            raise EvenhandError(
                f"An async function that evenhand awaits cannot block. Use `await {operation.__name__}(...)`."
            )
        with use_run(current_run()):
            future = loop.submit(operation(*args, **kwargs))
        try:
            error = future.exception()
        finally:
            future.cancel()  # After Ctrl-C, nothing more is sent.
        if error:
            raise error  # From here rather than from `result`, which would add its own frames to the traceback.
        return future.result()

    return twin
