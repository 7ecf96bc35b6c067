"""Copies any result with its figures kept and its texts withheld.

A value is kept only if its field's declared type shows that it is a figure or one of a fixed set of words, or if the
caller names the field. Everything else, such as a field that is added later, is replaced by a placeholder.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeAlias, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from typing_extensions import is_typeddict

T = TypeVar("T")

PLACEHOLDER = re.compile(r"\(withheld \d+\)")

Kept: TypeAlias = Mapping[str, "Kept"]
"""The fields whose own text is kept, each with the same for the fields of any dataclasses that it holds."""


def kept(*names: str, **holders: Kept) -> Kept:
    """Name the fields to keep: some that hold only text, and some that hold dataclasses with fields to keep."""
    return {**dict.fromkeys(names, cast(Kept, {})), **holders}


@dataclass(frozen=True, slots=True)
class _Declared:
    """What a field's type says of the values in it, at any depth short of another dataclass."""

    words: frozenset[str]
    """The texts that are part of the type: the values of a `Literal` or an enum, and the keys of a `TypedDict`."""
    has_figures: bool
    """Whether a number in it is a figure. One that could as well be text, or anything, may be an id or metadata."""


class Withholder:
    """Withholds the texts of one report. Equal texts get equal placeholders, so what is derived from them holds.

    Args:
        aliases: Names to replace even inside a text that is kept, each with what to call it.

    Attributes:
        shown: Every text that has been kept, as it was given, with what it became.
    """

    def __init__(self, aliases: Mapping[str, str] = {}) -> None:
        self.shown: dict[str, str] = {}
        self._placeholders: dict[str, str] = {}
        self._aliases = dict(sorted(aliases.items(), key=lambda alias: -len(alias[0])))

    def copy(self, value: T, keep: Kept) -> T:
        """Return a copy of a dataclass or a named tuple. The fields that are not stored, such as cases, are empty."""
        kind: Any = type(value)
        if not is_dataclass(value):
            return cast(T, kind(*(self._field(value, name, keep) for name in kind._fields)))
        copy = object.__new__(kind)  # Its constructor might check or tidy the placeholders.
        for each in fields(value):
            is_stored = each.metadata.get("stored", True)
            object.__setattr__(copy, each.name, self._field(value, each.name, keep) if is_stored else each.default)
        return cast(T, copy)

    def placeholder(self, value: object) -> str:
        """Return what stands for a value."""
        return self._placeholders.setdefault(repr(value), f"(withheld {len(self._placeholders) + 1})")

    def _with_aliases(self, text: str) -> str:
        if text in self._aliases:
            return self._aliases[text]
        for name, alias in self._aliases.items():
            text = text.replace(name, alias)
        return text

    def _field(self, owner: Any, name: str, keep: Kept) -> Any:
        kind: Any = type(owner)
        return self._value(getattr(owner, name), _declared(kind, name), keep.get(name))

    def _value(self, value: Any, declared: _Declared, keep: Kept | None) -> Any:
        if value is None or (isinstance(value, str) and not value):
            return value
        if is_dataclass(value) or (isinstance(value, tuple) and hasattr(value, "_fields")):
            return self.copy(value, keep or {})
        if isinstance(value, Mapping):
            entries = {
                self._value(key, declared, keep): self._value(each, declared, keep) for key, each in value.items()
            }
            return Counter(entries) if isinstance(value, Counter) else entries
        if isinstance(value, list | tuple | set | frozenset):
            return type(value)(self._value(each, declared, keep) for each in value)
        if isinstance(value, str) and value in declared.words:
            return value
        if isinstance(value, str) and keep is not None:
            return self.shown.get(value) or self.shown.setdefault(value, self._with_aliases(value))
        if isinstance(value, int | float) and declared.has_figures:
            return value
        return self.placeholder(value)


@cache
def _declared(kind: type, name: str) -> _Declared:
    parts = list(_parts(get_type_hints(kind)[name]))
    words: set[object] = set()
    for part in parts:
        if get_origin(part) is Literal:
            words.update(get_args(part))
        elif is_typeddict(part):
            words.update(part.__annotations__)
        elif isinstance(part, type) and issubclass(part, Enum):
            words.update(part)
    texts = frozenset(word for word in words if isinstance(word, str))
    return _Declared(words=texts, has_figures=not any(map(_is_text_or_number, parts)))


def _is_text_or_number(hint: Any) -> bool:
    if get_origin(hint) in (Union, UnionType):
        return str in get_args(hint) and not {int, float}.isdisjoint(get_args(hint))
    return hint in (Any, object) or isinstance(hint, TypeVar)


def _parts(hint: Any) -> Iterator[Any]:
    """Yield a type, and all the types that it is made of."""
    yield hint
    if get_origin(hint) is not Literal:
        for part in get_type_hints(hint).values() if is_typeddict(hint) else get_args(hint):
            yield from _parts(part)
