"""The blocking twin of an async operation. Each operation is written once, as the async one."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from evenhand.core.errors import EvenhandError
from evenhand.core.signatures import spell_out_options
from evenhand.llm.gateway import loop
from evenhand.llm.gateway.current import current_run, use_run

P = ParamSpec("P")
T = TypeVar("T")


def blocking(operation: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """Return a function that runs `operation` on a job loop and waits for it.

    The twin has the operation's name without its leading "a". Assign it to that name, beside the operation, because
    that is where `pickle` looks for it.
    """
    spell_out_options(operation)

    @wraps(operation)
    def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        __tracebackhide__ = True
        if loop.is_on_own_loop():
            raise EvenhandError(
                f"An async function that evenhand awaits cannot block. Use `await {operation.__name__}(...)`."
            )
        with use_run(current_run()):
            future = loop.submit_job(operation(*args, **kwargs))
        try:
            error = future.exception()
        finally:
            future.cancel()  # After Ctrl-C, nothing more is sent.
        if error is not None:
            raise error  # From here rather than from `result`, which would add its own frames to the traceback.
        return future.result()

    twin.__name__ = operation.__name__.removeprefix("a")
    twin.__qualname__ = operation.__qualname__.removesuffix(operation.__name__) + twin.__name__
    return twin
