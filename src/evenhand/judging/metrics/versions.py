"""The version of a metric that is a function: one hash of its code and of the values that it holds."""

import inspect
import re
import sysconfig
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from datetime import date, timedelta
from enum import Enum
from functools import partial
from numbers import Number
from typing import Any

from pydantic import BaseModel

from evenhand.core.text import fingerprint
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.revisions import unrevised
from evenhand.judging.metrics.source_code import SourceCode, as_parsed, as_written, definitions_used

MAX_DEPTH = 5
MAX_ITEMS = 1000  # Each check asks for the version, so a larger collection counts only by its size.
_USED_ATTRIBUTE = re.compile(r"self\.(\w+)")
# A value that the function itself changes is a cache or a log, which would give every run a version of its own.
_CHANGED_NAME = re.compile(
    r"(\w+)(?:\.(?:append|extend|insert|add|update|setdefault|pop\w*|remove|clear)\(|\[.*\] *[-+]?=(?!=))"
    r"|self\.(\w+) *[-+]?=(?!=)|nonlocal ([\w, ]+)"
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_SOURCE_AND_VALUES = re.compile(r"([0-9a-f]{8})-[0-9a-f]{8}")


def function_version(function: Callable[..., Any], name: str) -> str:
    """Return a version that changes with a function's code, helpers and held values, but not with comments."""
    describer = _Describer(_syntax_of)
    held = describer.describe(describer.held_by(function))
    return fingerprint(_syntax_of(function).identity or name, held)


def source_version(function: Callable[..., Any], name: str) -> str:
    """Return the version that 0.2.0 gave a function, by which the baselines of that release know it.

    It is a hash of the source as it is written, then a hyphen and a hash of the held values if there are any.
    """
    describer = _Describer(as_written)
    source = fingerprint(as_written(function).identity or name)
    held = describer.held_by(function)
    return f"{source}-{fingerprint(describer.describe(held))}" if held else source


def same_metric(then: str, version: str, source: str | None) -> bool:
    """Return whether the metric with this version and `source_version` is the one that a baseline knows as `then`."""
    current = unrevised(version)
    if unrevised(then) in (current, source):
        return True
    # A baseline from 0.1.0 knows a function by its source alone.
    with_values = _SOURCE_AND_VALUES.fullmatch(source or current)
    return with_values is not None and with_values[1] == then


def _syntax_of(function: Any) -> SourceCode:
    """A function of the standard library counts by its name alone, because its code changes with Python's version."""
    file = getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", "")
    if file.startswith((_STANDARD_LIBRARY, "<frozen ")) and "-packages" not in file:
        return SourceCode()
    own = as_parsed(function)
    return SourceCode(text=own.text, identity=own.identity + definitions_used(function, own))


@dataclass(frozen=True)
class _Describer:
    """Describes the values that a function holds, in text that is the same in every process.

    Baselines hold hashes of this text, so any change to it makes them not comparable.
    """

    code_of: Callable[[Any], SourceCode]

    def held_by(self, function: Any) -> dict[str, Any]:
        """Return what a closure, partial, method or callable object carries. A module's globals are left out."""
        if isinstance(function, partial):
            return {"function": function.func, "arguments": function.args, "keywords": function.keywords}
        if inspect.isfunction(function):
            code, held = self.code_of(function), _closed_over(function)
        elif inspect.ismethod(function):
            code = self._with_its_helpers(function, function.__self__)
            held = _attributes_used(function.__self__, code)
        else:
            code = self._with_its_helpers(type(function).__call__, function)
            held = _attributes_used(function, code)
            if code.identity:
                held["__call__"] = code.identity
        changed = {name for match in _CHANGED_NAME.findall(code.text) for name in re.findall(r"\w+", " ".join(match))}
        return {name: value for name, value in held.items() if name not in changed}

    def describe(self, value: Any, depth: int = 0) -> str:
        """Return plain values in full. Any other object, such as a client, counts only by its type."""
        if value is None or isinstance(value, str | bytes | Number | Enum | date | timedelta):
            return repr(value)
        if isinstance(value, re.Pattern):  # Its repr is cut short.
            return repr((value.pattern, value.flags))
        if isinstance(value, Metric) and not hasattr(value, "function"):
            return value.version
        if depth >= MAX_DEPTH:
            return type(value).__name__
        if isinstance(value, Metric):  # A function metric's own version may need this one's, as when it holds itself.
            attributes = vars(value)
            return self.describe(attributes.get("stated_version") or attributes.get("function"), depth + 1)
        if inspect.isroutine(value) or isinstance(value, partial):
            code = self.code_of(value).identity or getattr(value, "__name__", "")
            return code + self.describe(self.held_by(value), depth + 1)
        if isinstance(value, BaseModel) or (is_dataclass(value) and not isinstance(value, type)):
            value = _attributes(value)
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            return self._describe_collection(value, depth)
        return type(value).__name__

    def _describe_collection(self, values: Any, depth: int) -> str:
        if len(values) > MAX_ITEMS:
            return f"{len(values)} items"
        items = values.items() if isinstance(values, Mapping) else values
        parts = [self.describe(item, depth + 1) for item in items]
        if not isinstance(values, list | tuple):
            parts.sort()
        return f"[{', '.join(parts)}]"

    def _with_its_helpers(self, method: Any, owner: Any) -> SourceCode:
        """Return the code of a method, followed by that of the other methods which it names."""
        own = self.code_of(method)
        named = (getattr(type(owner), name, None) for name in sorted(set(_USED_ATTRIBUTE.findall(own.text))))
        parts = [own, *(self.code_of(each) for each in named if inspect.isfunction(each))]
        return SourceCode(
            text="\n".join(part.text for part in parts), identity="".join(part.identity for part in parts)
        )


def _closed_over(function: Any) -> dict[str, Any]:
    held = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not yet assigned.
            held[name] = cell.cell_contents
    if "<locals>" in function.__qualname__:  # As in `lambda output, limit=limit: ...`.
        parameters = inspect.signature(function).parameters.values()
        held |= {each.name: each.default for each in parameters if each.default is not each.empty}
    return held


def _attributes_used(owner: Any, code: SourceCode) -> dict[str, Any]:
    used = _USED_ATTRIBUTE.findall(code.text)
    return {name: value for name, value in _attributes(owner).items() if name in used}


def _attributes(value: Any) -> dict[str, Any]:
    if is_dataclass(value):
        return {each.name: getattr(value, each.name, None) for each in fields(value)}
    return dict(getattr(value, "__dict__", {}))
