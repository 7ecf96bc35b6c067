"""Checking the arguments of public functions against their annotations.

A value of the wrong type is bad input, and its error names the argument.
"""

import inspect
from collections import abc
from dataclasses import dataclass
from functools import cache, wraps
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, TypeVar, Union, Unpack, cast, get_args, get_origin, get_type_hints

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import listed, shorten

F = TypeVar("F", bound=abc.Callable[..., Any])
# How an error describes each type, by the type's name.
_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "PathLike": "a path",
    "Callable": "a function",
    "Mapping": "a dictionary",
    "NoneType": "None",
    "tuple": "two numbers",
    "Sequence": "a list",
    "Iterable": "a list",
    "list": "a list",
}
# A command takes these beside its job's own options, so users try them on the job's function too.
_RUN_OPTIONS = {
    "budget": "budget=...",
    "cache_enabled": "cache_enabled=...",
    "dry_run": "dry_run=True",
    "max_concurrency": "max_concurrency=...",
    "min_coverage": "min_coverage=...",
    "min_effect": "min_effect=...",
    "no_cache": "cache_enabled=False",
    "offline": "offline=True",
    "profile": "profile=...",
    "ray": "ray=...",
}


@dataclass(frozen=True, slots=True)
class _Parameters:
    """The parameters that a function takes."""

    positional: list[str]
    """The names that can be given by position, in order."""
    hints: dict[str, Any]
    """The annotation of every name, including those of an unpacked `TypedDict`."""
    takes_any_keyword: bool


def as_sequence(value: Any) -> list[Any]:
    """Return a sequence as a list, and any other value as a list of one. A string is one value."""
    if isinstance(value, abc.Sequence) and not isinstance(value, str):
        return list(value)
    return [value]


def check_arguments(function: F) -> F:
    """Decorate a public function, so that an argument that does not fit its annotation raises `InputError`."""

    @wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        _check(function, args, kwargs)
        return function(*args, **kwargs)

    @wraps(function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return await plain(*args, **kwargs)

    return cast(F, awaited if inspect.iscoroutinefunction(function) else plain)


def _check(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    __tracebackhide__ = True
    parameters = _parameters(function)
    hints = parameters.hints
    by_position = zip(parameters.positional, args, strict=False)
    for name, value in (*by_position, *kwargs.items()):
        if name not in hints and not parameters.takes_any_keyword:
            raise InputError(_unknown_argument(name, hints.keys() - {"self", "cls"}))
        if not _fits(value, hints.get(name, Any)):
            allowed = " or ".join(dict.fromkeys(_describe_hint(hints[name])))
            raise InputError(f"`{name}` must be {allowed}, not {_describe_value(value)}.")


def _unknown_argument(name: str, known: abc.Iterable[str]) -> str:
    if name in _RUN_OPTIONS:
        return f"`{name}` is an option of the run. Put this call inside `with evenhand.run({_RUN_OPTIONS[name]}):`."
    return unknown_name("argument", name, known)


@cache
def _parameters(function: Any) -> _Parameters:
    annotations = get_type_hints(function)
    positional = []
    hints: dict[str, Any] = {}
    takes_any_keyword = False
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            positional.append(parameter.name)
        hint = annotations.get(parameter.name, Any)
        if get_origin(hint) is Unpack:
            hints |= get_type_hints(get_args(hint)[0])
        elif parameter.kind is parameter.VAR_KEYWORD:
            takes_any_keyword = True
        else:
            hints[parameter.name] = hint
    return _Parameters(positional=positional, hints=hints, takes_any_keyword=takes_any_keyword)


def _fits(value: Any, hint: Any) -> bool:
    """Return whether a value fits an annotation. An annotation that cannot be checked takes any value."""
    if hint is Any:
        return True
    kind, parts = _taken_apart(hint)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return isinstance(value, str)  # The function itself says which name is nearest.
    if kind is int:
        return isinstance(value, Integral) and not isinstance(value, bool)
    if kind is float:
        return isinstance(value, Real) and not isinstance(value, bool)
    if kind is tuple:
        return isinstance(value, list | tuple) and len(value) == len(parts) and all(map(_fits, value, parts))
    if kind is abc.Sequence:
        return isinstance(value, abc.Collection) and _items_fit(value, parts[0])
    if kind is abc.Iterable:
        return isinstance(value, abc.Iterable) and _items_fit(value, parts[0])
    if kind is abc.Mapping and isinstance(value, kind):
        key_hint, item_hint = parts
        return all(_fits(key, key_hint) and _fits(item, item_hint) for key, item in value.items())
    return not isinstance(kind, type) or isinstance(value, kind)


@cache
def _taken_apart(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(hint) or hint, get_args(hint)


def _items_fit(items: abc.Iterable[Any], hint: Any) -> bool:
    if isinstance(items, str | bytes):
        return False
    if hint is Any or not isinstance(items, list | tuple):
        return True  # Looking into another iterable could use it up.
    return all(_fits(item, hint) for item in items)


def _describe_hint(hint: Any) -> list[str]:
    """Return a phrase for each kind of value that an annotation allows."""
    kind = get_origin(hint) or hint
    parts = get_args(hint)
    if kind in (Union, UnionType):
        return [phrase for part in parts for phrase in _describe_hint(part)]
    if kind is Literal:
        return [f"one of {listed(map(repr, parts))}"]
    phrase = _TYPE_WORDS.get(kind.__name__, f"a {kind.__name__}")
    if kind in (abc.Sequence, abc.Mapping) and parts[-1] is str:
        phrase += " of texts"
    return [phrase]


def _describe_value(value: object) -> str:
    if isinstance(value, str | Real | list | tuple | None):
        return shorten(repr(value), 40)
    return type(value).__name__
