"""What a conversation, or any other text, is graded on."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, lru_cache
from os import PathLike
from typing import Any, TypeVar

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.secrets import hide
from evenhand.core.text import shorten, well_formed
from evenhand.data.chats.messages import ROLES, role_named
from evenhand.data.files.columns import fold_name
from evenhand.judging.checklists.files import read_checklist

MAX_ITEMS = 200
T = TypeVar("T", "ChecklistItem", "JudgedDimension", "Checklist")
_FLAGS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)
_LEFT_OUT_IF_UNUSED = ("required", "guidance", "context", "pass_mark")
"""So that a checklist without them has the fingerprint that stored grades know it by."""
_CRITERION_KEYS = {"criterion": "description", "text": "description", "points": "weight"}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class ChecklistItem:
    id: str
    description: str = ""
    dimension: str = ""
    """May be left out when the checklist has only one."""
    weight: float = 1
    """Below 0 it is a penalty."""
    required: bool = False
    guidance: str = ""
    """What counts and what does not, for the judge."""

    def __post_init__(self) -> None:
        for name in ("id", "description", "dimension", "guidance"):
            object.__setattr__(self, name, _words(getattr(self, name), f"An item's {name}"))
        if not self.id:
            raise InputError("An item has no id.")
        if not (weight := _number(self.weight)):
            raise InputError(
                f"The weight of item {self.id!r} must be a positive number, or a negative one for a penalty, "
                f"not {_shown(self.weight)}."
            )
        if (required := _FLAGS.get(_shown(self.required).strip("' ").casefold())) is None:
            raise InputError(f"Item {self.id!r}: required must be true or false, not {_shown(self.required)}.")
        if required and weight < 0:
            raise InputError(f"Item {self.id!r} is a penalty, so it cannot be required.")
        object.__setattr__(self, "weight", weight)
        object.__setattr__(self, "required", required)

    @property
    def penalty(self) -> bool:
        return self.weight < 0


@dataclass(frozen=True)
class JudgedDimension:
    """A dimension with no single moment, which a judge scores from the whole conversation."""

    max: int
    rubric: str


@dataclass(frozen=True)
class Checklist:
    """Items and judged dimensions may be given as dicts, as they are in a file."""

    items: Sequence[ChecklistItem]
    dimensions: Mapping[str, int] = field(default_factory=dict)
    judged: Mapping[str, JudgedDimension] = field(default_factory=dict)
    graded_role: str = "user"
    roles: Sequence[str] = ()
    """Speakers other than those of the chat APIs, such as agent and customer."""
    context: str = ""
    """What the judge should know of the setting."""
    pass_mark: float | None = None
    """In points."""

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
        mark = None if self.pass_mark is None else _number(self.pass_mark)
        if self.pass_mark is not None and (mark is None or mark < 0):
            raise InputError(f"pass_mark must be a number of points, not {_shown(self.pass_mark)}.")
        values = (items, dimensions, judged, graded_role, roles, _words(self.context, "context"), mark)
        for each, value in zip(fields(self), values, strict=True):
            object.__setattr__(self, each.name, value)
        if mark and mark > self.out_of:
            raise InputError(f"The pass_mark, {mark:g}, is above the total of {self.out_of} points.")
        if mark and mark < 1:
            raise InputError(f"The pass_mark is in points, out of {self.out_of}, so it cannot be {mark:g}.")

    @classmethod
    @check_arguments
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

    @classmethod
    def of_criteria(cls, criteria: Any) -> "Checklist":
        """From a row's own list of texts or items, or from text with one on each line. Ids default to places."""
        if isinstance(criteria, str):
            criteria = [line for line in criteria.splitlines() if line.strip()]
        if not criteria:
            raise InputError("It has no `criteria`, so there is nothing to check the output for.")
        items = []
        for place, each in enumerate(_list(criteria, "criteria"), 1):
            given = _mapping({"description": each} if isinstance(each, str) else each, f"Criterion {place}")
            filled = {key: value for key, value in given.items() if value is not None}
            named = _renamed(filled, _CRITERION_KEYS, f"Criterion {place}")
            items.append(as_item({"id": place} | named, place))
        return cls(items)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_without_unused)

    @cached_property
    def questions(self) -> dict[str, str]:
        """A key for what is asked about each item. A fact counts only while its question is unchanged."""
        return {
            item.id: digest(self.graded_role, item.id, item.description, *filter(any, [(item.guidance, self.context)]))
            for item in self.items
        }

    @cached_property
    def version(self) -> str:
        """Changes with the items, their wording, the context or the graded role, but not with weights or points."""
        return digest(self.questions)

    @cached_property
    def stored(self) -> tuple[str, str]:
        """A fingerprint that changes with anything that could change a grade, and the whole checklist as JSON."""
        return digest(self.to_dict()), json.dumps(self.to_dict())

    @property
    def points(self) -> dict[str, int]:
        """The most that each dimension can give."""
        return {**self.dimensions, **{name: each.max for name, each in self.judged.items()}}

    @property
    def out_of(self) -> int:
        return sum(self.points.values())


@lru_cache(maxsize=16)
def stored_checklist(text: str) -> Checklist:
    return Checklist.from_dict(json.loads(text))


def _without_unused(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in pairs if key not in _LEFT_OUT_IF_UNUSED or value or type(value) is float}


def as_item(item: ChecklistItem | Mapping[str, Any], place: int) -> ChecklistItem:
    return _built(ChecklistItem, item, f"Item {place}", "id")


def placed(
    given: Iterable[ChecklistItem | Mapping[str, Any]], dimensions: Mapping[str, float]
) -> tuple[ChecklistItem, ...]:
    """The items, each in a known dimension, with no id twice and no dimension empty."""
    names = {name.casefold(): name for name in dimensions}
    default = next(iter(names)) if len(names) == 1 else "coverage"
    items = []
    for place, each in enumerate(_list(given, "items"), 1):
        item = as_item(each, place)
        if (dimension := names.get(item.dimension.casefold() or default)) is None:
            raise InputError(f"Item {item.id!r}: {unknown_name('dimension', item.dimension, dimensions)}")
        items.append(item if item.dimension == dimension else replace(item, dimension=dimension))
    if not items:
        raise InputError("The checklist has no items.")
    [(commonest, count)] = Counter(item.id for item in items).most_common(1)
    if count > 1:
        raise InputError(f"Duplicate item id {commonest!r}.")
    if empty := dimensions.keys() - {item.dimension for item in items}:
        raise InputError(f"The dimension {min(empty)!r} is empty, so its points could never be earned.")
    if barren := dimensions.keys() - {item.dimension for item in items if not item.penalty}:
        what = f"The dimension {min(barren)!r}" if len(dimensions) > 1 else "The checklist"
        raise InputError(f"{what} has only penalties, so there are no points to take them from. Add an item to earn.")
    return tuple(items)


def _number(value: Any) -> float | None:
    try:
        return float(value) if not isinstance(value, bool) and abs(float(value)) < 1e12 else None
    except (TypeError, ValueError, OverflowError):
        return None


def whole_points(points: Mapping[str, Any]) -> dict[str, int]:
    """Points are rounded, so full marks could miss or pass a maximum that had a fraction."""
    for name, value in points.items():
        if (number := _number(value) or 0.0) <= 0:
            raise InputError(f"The points of {name!r} must be a positive number, not {_shown(value)}.")
        if not number.is_integer():
            raise InputError(f"The points of {name!r} must be a whole number, not {value}.")
    return {name: int(float(value)) for name, value in points.items()}


def _judged(name: str, given: JudgedDimension | Mapping[str, Any]) -> JudgedDimension:
    judged = _built(JudgedDimension, given, f"The judged dimension {name!r}", "max", "rubric")
    if not (rubric := _words(judged.rubric, f"The rubric of {name!r}")):
        raise InputError(f"The judged dimension {name!r} has no rubric.")
    return JudgedDimension(whole_points({name: judged.max})[name], rubric)


def _built(kind: type[T], given: Any, what: str, *required: str) -> T:
    if isinstance(given, kind):
        return given
    known = {fold_name(each.name): each.name for each in fields(kind)}
    mapping = _mapping(given, what)
    for key in mapping:
        if fold_name(key) not in known:
            raise InputError(f"{what}: {unknown_name('key', key, known.values())}")
    values = _renamed({key: value for key, value in mapping.items() if value not in (None, "")}, known, what)
    for key in required:
        if key not in values:
            raise InputError(f"{what} has no {key}.")
    return kind(**values)


def _renamed(given: Mapping[str, Any], names: Mapping[str, str], what: str) -> dict[str, Any]:
    """Return the values under their usual names. Two keys that mean the same must not disagree."""
    values: dict[str, Any] = {}
    written: dict[str, str] = {}
    for key, value in given.items():
        name = names.get(fold_name(key), key)
        if name in values and values[name] != value:
            raise InputError(f"{what} has both {written[name]!r} and {key!r}, which mean the same. Keep one.")
        values[name], written[name] = value, key
    return values


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be a mapping of names to values, not {_shown(value)}.")
    stripped = {}
    for key, each in value.items():
        if str(key).strip() in stripped:
            raise InputError(f"{what} has {str(key).strip()!r} twice.")
        stripped[str(key).strip()] = each
    return stripped


def _list(value: Any, what: str) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{what} must be a list, not {_shown(value)}.")
    # A set's own order changes between processes, and would change the prompt.
    return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)


def _words(value: object, what: str) -> str:
    if not isinstance(value, str | int):
        raise InputError(f"{what} must be text, not {_shown(value)}.")
    return " ".join(well_formed(hide(str(value))).split())


def _shown(value: object) -> str:
    # YAML aliases can make a small file stand for a structure too large to print.
    return f"a {type(value).__name__}" if isinstance(value, list | dict) else shorten(repr(value), 60)
