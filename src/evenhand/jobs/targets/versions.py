"""Telling whether a user's function has changed, so that its stored outputs are resumed only if it has not."""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import Path, PurePath
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

MOST_PARTS = 1_000_000
_PLAIN = (str, bytes, int, float, type(None), PurePath, Enum, re.Pattern)
_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))


def is_users(file: str | None) -> bool:
    """Whether code is the user's own, rather than Python's, a package's or ours."""
    return not (file is None or file.startswith((*_LIBRARIES, "<frozen")) or "site-packages" in file)


def version_of(function: Callable[..., Any]) -> str:
    """A hash of its code, and of the user's own code and data that it refers to, however deep.

    It cannot see what the function reads or imports only once it is called.
    """
    digest, waiting = hashlib.sha256(), list[Any]([function])
    seen: dict[int, object] = {}  # Holds each one, so that its id is not used again.
    while waiting and len(seen) < MOST_PARTS:
        value = waiting.pop()
        with suppress(Exception):  # An object that resists being looked into must not stop the job.
            if issubclass(type(value), _PLAIN):
                digest.update(ascii(value).encode())
            elif id(value) not in seen:
                seen[id(value)] = value
                digest.update(type(value).__name__.encode())
                waiting += _parts(value)
    return digest.hexdigest()


def _parts(value: Any) -> Iterable[Any]:
    kind = type(value)  # Not isinstance, which a lazy proxy would answer by loading what it stands for.
    if issubclass(kind, dict):
        return [*value, *value.values()]
    if issubclass(kind, list | tuple):
        return value  # type: ignore[no-any-return]
    if issubclass(kind, set | frozenset):
        return sorted(each for each in value if type(each) is str)
    if kind is partial:
        return value.func, value.args, value.keywords
    if kind in (MethodType, staticmethod, classmethod):
        return value.__func__, getattr(value, "__self__", None)
    if kind is CodeType:
        return value.co_code, value.co_consts, value.co_names
    if kind is FunctionType:
        closed = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        if not is_users(value.__code__.co_filename):
            return [each for each in closed if callable(each)]  # A decorator's wrapper.
        named = [value.__globals__.get(name) for name in _names(value.__code__)]
        return value.__code__, value.__defaults__, value.__kwdefaults__, closed, named
    if kind is ModuleType:
        return _attributes(value) if is_users(vars(value).get("__file__")) else ()
    if issubclass(kind, type):
        return [*_attributes(value), *value.__bases__] if _is_users_class(value) else ()
    if _is_users_class(kind):
        return [kind, *_attributes(value)]
    # A library's object. Its plain settings tell a model or a template apart, and `__wrapped__` is what it decorates.
    own = getattr(value, "__dict__", {})
    return [each for name, each in own.items() if type(each) in (str, bool) or name == "__wrapped__"]


def _attributes(value: Any) -> list[Any]:
    own = getattr(value, "__dict__", {})
    return [each for name, each in own.items() if not name.startswith("__") or name in ("__init__", "__call__")]


def _is_users_class(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return kind.__module__ == "__main__" or is_users(getattr(module, "__file__", None))


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for each in code.co_consts if type(each) is CodeType for name in _names(each))]
