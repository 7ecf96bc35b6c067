"""What a conversation is graded on."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from os import PathLike
from typing import Any, TypeVar

from evenhand.conversation.checklist_files import read_checklist
from evenhand.core.arguments import checked
from evenhand.core.errors import InputError, unknown
from evenhand.core.messages import ROLES, role_named
from evenhand.core.text import shorten
from evenhand.datasets.columns import folded

MAX_ITEMS = 200
T = TypeVar("T", "Item", "Judged", "Checklist")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Item:
    id: str
    description: str = ""
    dimension: str = ""
    """May be left out when the checklist has only one."""
    weight: float = 1

    def __post_init__(self) -> None:
        for name in ("id", "description", "dimension"):
            object.__setattr__(self, name, _words(getattr(self, name), f"An item's {name}"))
        if not self.id:
            raise InputError("An item has no id.")
        object.__setattr__(self, "weight", positive(self.weight, f"The weight of item {self.id!r}"))


@dataclass(frozen=True)
class Judged:
    """A dimension with no single moment, which a judge scores from the whole conversation."""

    max: int
    rubric: str


@dataclass(frozen=True)
class Checklist:
    """Items and judged dimensions may be given as dicts, as they are in a file."""

    items: Sequence[Item]
    dimensions: Mapping[str, int] = field(default_factory=dict)
    judged: Mapping[str, Judged] = field(default_factory=dict)
    graded_role: str = "user"
    roles: Sequence[str] = ()
    """Speakers other than those of the chat APIs, such as agent and customer."""

    def __post_init__(self) -> None:
        dimensions = whole_points(_mapping(self.dimensions, "dimensions")) or {"coverage": 100}
        items = placed(self.items, dimensions)
        if len(items) > MAX_ITEMS:
            raise InputError(f"The checklist has {len(items):,} items, over the limit of {MAX_ITEMS}.")
        for item in items:
            if not item.description:
                raise InputError(f"Item {item.id!r} has no description.")
        judged = {name: _judged(name, each) for name, each in _mapping(self.judged, "judged").items()}
        if both := judged.keys() & dimensions.keys():
            raise InputError(f"{min(both)!r} is under both dimensions and judged. Rename one.")
        roles = tuple(_words(role, "A role").casefold() for role in _list(self.roles, "roles"))
        graded_role = role_named(_words(self.graded_role, "graded_role"), (*ROLES, *roles))
        for each, value in zip(fields(self), (items, dimensions, judged, graded_role, roles), strict=True):
            object.__setattr__(self, each.name, value)

    @classmethod
    @checked
    def load(cls, path: str | PathLike[str]) -> "Checklist":
        """From YAML, TOML, JSON or a table of items."""
        data = read_checklist(path)
        try:
            return cls.from_dict(data)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Checklist":
        return _built(cls, data, "The checklist", "items")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def questions(self) -> dict[str, str]:
        """A key for what is asked about each item. A fact counts only while its question is unchanged."""
        return {item.id: digest(self.graded_role, item.id, item.description) for item in self.items}

    @cached_property
    def version(self) -> str:
        """Changes with the items, their wording or the graded role, but not with weights or points."""
        return digest(self.questions)

    @cached_property
    def stored(self) -> tuple[str, str]:
        """A fingerprint that changes with anything that could change a grade, and the whole checklist as JSON."""
        return digest(self.to_dict()), json.dumps(self.to_dict())

    @property
    def points(self) -> dict[str, int]:
        """The most that each dimension can give."""
        return {**self.dimensions, **{name: each.max for name, each in self.judged.items()}}


def as_item(item: Item | Mapping[str, Any], place: int) -> Item:
    return _built(Item, item, f"Item {place}", "id")


def placed(given: Iterable[Item | Mapping[str, Any]], dimensions: Mapping[str, float]) -> tuple[Item, ...]:
    """The items, each in a known dimension, with no id twice and no dimension empty."""
    names = {name.casefold(): name for name in dimensions}
    default = next(iter(names)) if len(names) == 1 else "coverage"
    items = []
    for place, each in enumerate(_list(given, "items"), 1):
        item = as_item(each, place)
        if (dimension := names.get(item.dimension.casefold() or default)) is None:
            raise InputError(f"Item {item.id!r}: {unknown('dimension', item.dimension, dimensions)}")
        items.append(item if item.dimension == dimension else replace(item, dimension=dimension))
    if not items:
        raise InputError("The checklist has no items.")
    [(commonest, count)] = Counter(item.id for item in items).most_common(1)
    if count > 1:
        raise InputError(f"Duplicate item id {commonest!r}.")
    if empty := dimensions.keys() - {item.dimension for item in items}:
        raise InputError(f"The dimension {min(empty)!r} is empty, so its points could never be earned.")
    return tuple(items)


def positive(value: Any, what: str) -> float:
    try:
        if not isinstance(value, bool) and 0 < float(value) < 1e12:
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{what} must be a positive number, not {_shown(value)}.")


def whole_points(points: Mapping[str, Any]) -> dict[str, int]:
    """Points are rounded, so full marks could miss or pass a maximum that had a fraction."""
    for name, value in points.items():
        if not positive(value, f"The points of {name!r}").is_integer():
            raise InputError(f"The points of {name!r} must be a whole number, not {value}.")
    return {name: int(float(value)) for name, value in points.items()}


def _judged(name: str, given: Judged | Mapping[str, Any]) -> Judged:
    judged = _built(Judged, given, f"The judged dimension {name!r}", "max", "rubric")
    if not (rubric := _words(judged.rubric, f"The rubric of {name!r}")):
        raise InputError(f"The judged dimension {name!r} has no rubric.")
    return Judged(whole_points({name: judged.max})[name], rubric)


def _built(kind: type[T], given: Any, what: str, *required: str) -> T:
    if isinstance(given, kind):
        return given
    known = {folded(each.name): each.name for each in fields(kind)}
    values = {}
    for key, value in _mapping(given, what).items():
        if folded(key) not in known:
            raise InputError(f"{what}: {unknown('key', key, known.values())}")
        if value is not None and value != "":
            values[known[folded(key)]] = value
    for key in required:
        if key not in values:
            raise InputError(f"{what} has no {key}.")
    return kind(**values)


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be a mapping of names to values, not {_shown(value)}.")
    return {str(key).strip(): each for key, each in value.items()}


def _list(value: Any, what: str) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{what} must be a list, not {_shown(value)}.")
    return list(value)


def _words(value: object, what: str) -> str:
    if not isinstance(value, str | int):
        raise InputError(f"{what} must be text, not {_shown(value)}.")
    return " ".join(str(value).split())


def _shown(value: object) -> str:
    # YAML aliases can make a small file stand for a structure too large to print.
    return f"a {type(value).__name__}" if isinstance(value, list | dict) else shorten(repr(value), 60)
