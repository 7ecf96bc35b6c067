"""Arguments as users give them. A value of the wrong type is bad input, and its error names the argument."""

import inspect
from collections import abc
from functools import cache, wraps
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, TypeVar, Union, Unpack, cast, get_args, get_origin, get_type_hints

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import listed, shorten

F = TypeVar("F", bound=abc.Callable[..., Any])
_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "PathLike": "a path",
    "Callable": "a function",
    "Mapping": "a dictionary",
    "NoneType": "None",
    "tuple": "two numbers",
} | dict.fromkeys(("Sequence", "Iterable", "list"), "a list")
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


def as_sequence(given: Any) -> list[Any]:
    return list(given) if isinstance(given, abc.Sequence) and not isinstance(given, str) else [given]


def check_arguments(function: F) -> F:
    """Hold a public function's arguments to its annotations."""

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
    positional, hints, open_ended = _parameters(function)
    for name, value in (*zip(positional, args, strict=False), *kwargs.items()):
        if name not in hints and not open_ended:
            raise InputError(_unknown_argument(name, hints.keys() - {"self", "cls"}))
        if not _fits(value, hints.get(name, Any)):
            shown = (
                shorten(repr(value), 40)
                if isinstance(value, str | Real | list | tuple | None)
                else type(value).__name__
            )
            raise InputError(f"`{name}` must be {' or '.join(dict.fromkeys(_words(hints[name])))}, not {shown}.")


def _unknown_argument(name: str, known: abc.Iterable[str]) -> str:
    if name in _RUN_OPTIONS:
        return f"`{name}` is an option of the run. Put this call inside `with evenhand.run({_RUN_OPTIONS[name]}):`."
    return unknown_name("argument", name, known)


@cache
def _parameters(function: Any) -> tuple[list[str], dict[str, Any], bool]:
    """The names that can be given by position, every name's annotation, and whether any other name is taken."""
    annotations, open_ended = get_type_hints(function), False
    hints: dict[str, Any] = {}
    parameters = inspect.signature(function).parameters.values()
    for each in parameters:
        hint = annotations.get(each.name, Any)
        if get_origin(hint) is Unpack:
            hints |= get_type_hints(get_args(hint)[0])
        elif each.kind is each.VAR_KEYWORD:
            open_ended = True
        else:
            hints[each.name] = hint
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD], hints, open_ended


def _fits(value: Any, hint: Any) -> bool:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return isinstance(value, str)  # The function itself says which name is nearest.
    if kind in (int, float):
        return isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if kind is tuple:
        return isinstance(value, list | tuple) and len(value) == len(parts) and all(map(_fits, value, parts))
    if kind in (abc.Sequence, abc.Iterable):
        if isinstance(value, str | bytes) or not isinstance(value, abc.Collection if kind is abc.Sequence else kind):
            return False
        return parts[0] is Any or not isinstance(value, list | tuple) or all(_fits(each, parts[0]) for each in value)
    if kind is abc.Mapping and isinstance(value, kind):
        return all(_fits(key, parts[0]) and _fits(each, parts[1]) for key, each in value.items())
    return kind is Any or not isinstance(kind, type) or isinstance(value, kind)


def _words(hint: Any) -> list[str]:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return [word for part in parts for word in _words(part)]
    if kind is Literal:
        return [f"one of {listed(map(repr, parts))}"]
    held = " of texts" if kind in (abc.Sequence, abc.Mapping) and parts[-1] is str else ""
    return [_WORDS.get(kind.__name__, f"a {kind.__name__}") + held]
