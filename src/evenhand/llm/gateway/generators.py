"""Refusing a `with evenhand.run()` that would cover nothing.

FastAPI and Starlette run each step of a plain generator in a thread, in a copy of the request's context that they then
throw away. A run that such a generator holds open across a `yield` reaches neither the handler nor its own next step.
"""

import ast
import inspect
import linecache
from contextlib import suppress
from functools import lru_cache
from types import FrameType

from evenhand.core.carrying import SPLIT_BLOCK
from evenhand.core.errors import EvenhandError


def check_block_is_whole(caller: FrameType) -> None:
    """Raise if the block that `caller` is entering is known to end in another context."""
    generators = []
    entering = False
    frame: FrameType | None = caller
    while frame is not None and (_is_generator(frame) or frame.f_code.co_name in ("__enter__", "enter_context")):
        entering = not _is_generator(frame)
        if not entering:
            generators.append(frame)
        frame = frame.f_back
    driver = "" if frame is None else frame.f_globals.get("__name__", "")
    takes_one_step = driver == "starlette.concurrency" or (entering and driver.startswith("anyio."))
    if takes_one_step and all(map(_yields_in_this_statement, generators)):
        raise EvenhandError(SPLIT_BLOCK)


def _is_generator(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & inspect.CO_GENERATOR)


def _yields_in_this_statement(frame: FrameType) -> bool:
    """Return whether the statement that a generator has reached has a `yield` in it. With no source, it is False."""
    source = "".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))
    return frame.f_lineno in _lines_that_yield(source)


@lru_cache(maxsize=16)
def _lines_that_yield(source: str) -> frozenset[int]:
    """Return the lines of each `yield from`, and of the head of each `with` that has a `yield` in it."""
    lines: set[int] = set()
    with suppress(SyntaxError):  # The file has been edited since it was imported.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.YieldFrom):
                lines.add(node.lineno)
            elif isinstance(node, ast.With) and _has_yield(node):
                lines.update((node.lineno, *range(node.lineno, node.body[0].lineno)))
    return frozenset(lines)


def _has_yield(block: ast.With) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(block))
