"""The version of a metric that is a function: its source, and the values that it was made with."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from typing import Any

from pydantic import BaseModel

from evenhand.core.text import fingerprint
from evenhand.judging.metrics.base import Metric

MAX_DEPTH = 5
MAX_ITEMS = 1000  # Each check asks for the version, so a larger collection counts only by its size.
_USED = re.compile(r"self\.(\w+)")
# A value that the function itself changes is a cache or a log, which would give every run a version of its own.
_CHANGED = re.compile(
    r"(\w+)(?:\.(?:append|extend|insert|add|update|setdefault|pop\w*|remove|clear)\(|\[.*\] *[-+]?=(?!=))"
    r"|self\.(\w+) *[-+]?=(?!=)|nonlocal ([\w, ]+)"
)


def function_version(function: Callable[..., Any], name: str) -> str:
    """As in "source-values", or only "source" for a function that holds no values."""
    source, held = fingerprint(_source(function) or name), _held(function)
    return f"{source}-{fingerprint(_steady(held, 0))}" if held else source


def same_metric(then: str, now: str) -> bool:
    """A baseline may know a function by its source alone."""
    return then in (now, now.partition("-")[0])


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""


def _held(function: Any) -> dict[str, Any]:
    """What a closure, a partial, a method or a callable object carries. A module's globals could be anything."""
    if isinstance(function, partial):
        return {"function": function.func, "arguments": function.args, "keywords": function.keywords}
    held: dict[str, Any] = {}
    if inspect.isfunction(function):
        source = _source(function)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # Not yet assigned.
                held[name] = cell.cell_contents
        if "<locals>" in function.__qualname__:  # As in `lambda output, limit=limit: ...`.
            parameters = inspect.signature(function).parameters.values()
            held |= {each.name: each.default for each in parameters if each.default is not each.empty}
    else:
        owner = function.__self__ if inspect.ismethod(function) else function
        source = _source_on(owner, function if inspect.ismethod(function) else type(owner).__call__)
        held = {name: value for name, value in _attributes(owner).items() if name in _USED.findall(source)}
        held |= {"__call__": source} if owner is function and source else {}
    changed = set(re.findall(r"\w+", " ".join(map(" ".join, _CHANGED.findall(source)))))
    return {name: value for name, value in held.items() if name not in changed}


def _source_on(owner: Any, method: Any) -> str:
    """Of a method, and of the others that it names."""
    source = _source(method)
    others = (getattr(type(owner), name, None) for name in sorted(set(_USED.findall(source))))
    return source + "".join(_source(each) for each in others if inspect.isfunction(each))


def _attributes(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    return dict(getattr(value, "__dict__", {}))


def _steady(value: Any, depth: int) -> str:
    """Text that is the same in every process. Any other object, such as a client, counts only by its type."""
    if value is None or isinstance(value, str | bytes | Number | Enum | date | timedelta):
        return repr(value)
    if isinstance(value, re.Pattern):  # Its repr is cut short.
        return repr((value.pattern, value.flags))
    if isinstance(value, Metric) and not hasattr(value, "function"):
        return value.version
    if depth < MAX_DEPTH:
        if inspect.isroutine(value) or isinstance(value, partial):
            return (_source(value) or getattr(value, "__name__", "")) + _steady(_held(value), depth + 1)
        if isinstance(value, BaseModel) or (is_dataclass(value) and not isinstance(value, type)):
            value = _attributes(value)
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            if len(value) > MAX_ITEMS:
                return f"{len(value)} items"
            parts = [_steady(each, depth + 1) for each in (value.items() if isinstance(value, Mapping) else value)]
            return f"[{', '.join(parts if isinstance(value, list | tuple) else sorted(parts))}]"
    return type(value).__name__
