"""A checklist: the items that a conversation or any other text is graded on, checked as they are read."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, lru_cache
from os import PathLike
from typing import Any, NamedTuple, TypeVar

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.secrets import hide
from evenhand.core.text import shorten, well_formed
from evenhand.data.chats.messages import role_named
from evenhand.data.chats.parsing import ROLES
from evenhand.data.files.columns import fold_name
from evenhand.judging.checklists.files import read_checklist

MAX_ITEMS = 200
T = TypeVar("T", "ChecklistItem", "JudgedDimension", "Checklist")
_FLAGS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)
_LEFT_OUT_IF_UNUSED = ("required", "guidance", "tags", "context", "pass_mark")
"""Keys that `to_dict` leaves out when they are unset, so that stored grades still know a checklist's fingerprint."""
_CRITERION_KEYS = {"criterion": "description", "text": "description", "points": "weight"}


def digest(*parts: object) -> str:
    """Return a short hash of JSON data. Stored facts and grades are known by these, so it must never change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class ChecklistItem:
    """One thing that a text does or does not do, which a judge answers with yes or no.

    Args:
        id: A name that is unique in the checklist.
        description: What the text does, such as "Apologises for the delay", or a fact that it should state.
        dimension: The dimension whose points it shares. It may be left out if the checklist has only one.
        weight: Its part of the dimension's points. Below 0 the item is a penalty.
        required: Whether nothing passes without it.
        guidance: What counts and what does not, for the judge.
        tags: Names for kinds of item, such as "accuracy". Scoring a file also gives a score for each.
    """

    id: str
    description: str = ""
    dimension: str = ""
    weight: float = 1
    required: bool = False
    guidance: str = ""
    tags: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("id", "description", "dimension", "guidance"):
            object.__setattr__(self, name, _as_words(getattr(self, name), f"An item's {name}"))
        if not self.id:
            raise InputError("An item has no id.")
        weight = _as_number(self.weight)
        if not weight:
            raise InputError(
                f"The weight of item {self.id!r} must be a positive number, or a negative one for a penalty, "
                f"not {_describe(self.weight)}."
            )
        required = _FLAGS.get(_describe(self.required).strip("' ").casefold())
        if required is None:
            raise InputError(f"Item {self.id!r}: required must be true or false, not {_describe(self.required)}.")
        if required and weight < 0:
            raise InputError(f"Item {self.id!r} is a penalty, so it cannot be required.")
        object.__setattr__(self, "weight", weight)
        object.__setattr__(self, "required", required)
        given = [self.tags] if isinstance(self.tags, str) else _as_list(self.tags, f"The tags of item {self.id!r}")
        tags = (_as_words(tag, "A tag") for tag in given)
        object.__setattr__(self, "tags", tuple(dict.fromkeys(filter(None, tags))))

    @property
    def penalty(self) -> bool:
        """Whether a yes takes points away."""
        return self.weight < 0


@dataclass(frozen=True)
class JudgedDimension:
    """A quality that no single passage shows, such as tone, which a judge scores from the whole text.

    Args:
        max: The most points that it gives.
        rubric: What earns them.
    """

    max: int
    rubric: str


class StoredChecklist(NamedTuple):
    """A checklist as the records keep it."""

    fingerprint: str
    """A hash that changes with anything that could change a grade."""
    text: str
    """The whole checklist as JSON."""


@dataclass(frozen=True)
class Checklist:
    """Items that a judge answers with yes or no, and the points that they are worth.

    It grades conversations, and serves as a metric for any output. The score is always tallied by code.

    Args:
        items: The items, as dictionaries with an `id` and a `description`, and any of `dimension`, `weight`,
            `required`, `guidance` and `tags`.
        dimensions: The whole points of each dimension, which its items share. By default, "coverage" has 100.
        judged: Dimensions that a judge scores on a scale, by name, as dictionaries with `max` and `rubric`.
        graded_role: The speaker whose messages are graded in a conversation.
        roles: Speakers other than those of the chat APIs, such as "agent" and "customer".
        context: What the judge should know of the setting.
        pass_mark: The points that pass.
    """

    items: Sequence[ChecklistItem]
    dimensions: Mapping[str, int] = field(default_factory=dict)
    judged: Mapping[str, JudgedDimension] = field(default_factory=dict)
    graded_role: str = "user"
    roles: Sequence[str] = ()
    context: str = ""
    pass_mark: float | None = None

    def __post_init__(self) -> None:
        dimensions = whole_points(_as_mapping(self.dimensions, "dimensions")) or {"coverage": 100}
        items = assign_dimensions(self.items, dimensions)
        if len(items) > MAX_ITEMS:
            raise InputError(f"The checklist has {len(items):,} items, over the limit of {MAX_ITEMS}.")
        for item in items:
            if not item.description:
                raise InputError(f"Item {item.id!r} has no description.")
        judged = {name: _as_judged_dimension(name, each) for name, each in _as_mapping(self.judged, "judged").items()}
        if both := judged.keys() & dimensions.keys():
            raise InputError(f"{min(both)!r} is under both dimensions and judged. Rename one.")
        roles = tuple(_as_words(role, "A role").casefold() for role in _as_list(self.roles, "roles"))
        graded_role = role_named(_as_words(self.graded_role, "graded_role"), (*ROLES, *roles))
        mark = None if self.pass_mark is None else _as_number(self.pass_mark)
        if self.pass_mark is not None and (mark is None or mark < 0):
            raise InputError(f"pass_mark must be a number of points, not {_describe(self.pass_mark)}.")
        checked = {
            "items": items,
            "dimensions": dimensions,
            "judged": judged,
            "graded_role": graded_role,
            "roles": roles,
            "context": _as_words(self.context, "context"),
            "pass_mark": mark,
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if mark and mark > self.out_of:
            raise InputError(f"The pass_mark, {mark:g}, is above the total of {self.out_of} points.")
        if mark and mark < 1:
            raise InputError(f"The pass_mark is in points, out of {self.out_of}, so it cannot be {mark:g}.")

    @classmethod
    @check_arguments
    def load(cls, path: str | PathLike[str]) -> "Checklist":
        """Read a checklist from a file.

        Args:
            path: A YAML, TOML or JSON file, or a table with a row for each item.
        """
        data = read_checklist(path)
        try:
            return cls.from_dict(data)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Checklist":
        """Make a checklist from plain data, such as that of `to_dict`.

        Args:
            data: The constructor's arguments, by name. Any other key is an error.
        """
        return _from_mapping(cls, data, "The checklist", required=["items"])

    @classmethod
    def of_criteria(cls, criteria: Any) -> "Checklist":
        """Make a checklist from one row's own criteria. An item with no id gets its number in the list.

        Args:
            criteria: A list of texts or of items, or a text with one criterion on each line.
        """
        if isinstance(criteria, str):
            criteria = [line for line in criteria.splitlines() if line.strip()]
        if not criteria:
            raise InputError("It has no `criteria`, so there is nothing to check the output for.")
        items = []
        for place, each in enumerate(_as_list(criteria, "criteria"), 1):
            given = _as_mapping({"description": each} if isinstance(each, str) else each, f"Criterion {place}")
            filled = {key: value for key, value in given.items() if value is not None}
            named = _renamed(filled, _CRITERION_KEYS, f"Criterion {place}")
            items.append(as_item({"id": place} | named, place))
        return cls(items)

    def to_dict(self) -> dict[str, Any]:
        """Return the checklist as plain data, which `from_dict` reads."""
        return asdict(self, dict_factory=_without_unused)

    @cached_property
    def questions(self) -> dict[str, str]:
        """For each item's id, a hash of what is asked about it. A stored fact counts only while that is unchanged."""
        keys = {}
        for item in self.items:
            asked: list[object] = [self.graded_role, item.id, item.description]
            if item.guidance or self.context:  # Otherwise the key is that of releases which had neither.
                asked.append([item.guidance, self.context])
            keys[item.id] = digest(*asked)
        return keys

    @cached_property
    def version(self) -> str:
        """A hash of what the judge is asked: the items, context and graded role, but not weights or points."""
        return digest(self.questions)

    @cached_property
    def stored(self) -> StoredChecklist:
        """The checklist as the records keep it."""
        data = self.to_dict()
        return StoredChecklist(fingerprint=digest(data), text=json.dumps(data))

    @property
    def points(self) -> dict[str, int]:
        """The most points that each dimension can give, judged ones included."""
        return {**self.dimensions, **{name: each.max for name, each in self.judged.items()}}

    @property
    def out_of(self) -> int:
        """The most points in all."""
        return sum(self.points.values())


@lru_cache(maxsize=16)
def stored_checklist(text: str) -> Checklist:
    """Return the checklist that was stored as this JSON."""
    return Checklist.from_dict(json.loads(text))


def _without_unused(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # A pass mark of 0.0 is false, but it is used.
    return {key: value for key, value in pairs if key not in _LEFT_OUT_IF_UNUSED or value or type(value) is float}


def as_item(item: ChecklistItem | Mapping[str, Any], place: int) -> ChecklistItem:
    """Return an item that may have been given as a mapping. `place` is its number in the list, for errors."""
    return _from_mapping(ChecklistItem, item, f"Item {place}", required=["id"])


def assign_dimensions(
    given: Iterable[ChecklistItem | Mapping[str, Any]], dimensions: Mapping[str, float]
) -> tuple[ChecklistItem, ...]:
    """Return the items, each with its dimension's own name. Raise if an id repeats, or points cannot be earned."""
    names = {name.casefold(): name for name in dimensions}
    default = next(iter(names)) if len(names) == 1 else "coverage"
    items = []
    for place, each in enumerate(_as_list(given, "items"), 1):
        item = as_item(each, place)
        dimension = names.get(item.dimension.casefold() or default)
        if dimension is None:
            raise InputError(f"Item {item.id!r}: {unknown_name('dimension', item.dimension, dimensions)}")
        items.append(item if item.dimension == dimension else replace(item, dimension=dimension))
    if not items:
        raise InputError("The checklist has no items.")
    [(commonest, count)] = Counter(item.id for item in items).most_common(1)
    if count > 1:
        raise InputError(f"Duplicate item id {commonest!r}.")
    if empty := dimensions.keys() - {item.dimension for item in items}:
        raise InputError(f"The dimension {min(empty)!r} is empty, so its points could never be earned.")
    if only_penalties := dimensions.keys() - {item.dimension for item in items if not item.penalty}:
        what = f"The dimension {min(only_penalties)!r}" if len(dimensions) > 1 else "The checklist"
        raise InputError(f"{what} has only penalties, so there are no points to take them from. Add an item to earn.")
    return tuple(items)


def _as_number(value: Any) -> float | None:
    """Return a value as a number of a sensible size, or None if it is not one."""
    try:
        return float(value) if not isinstance(value, bool) and abs(float(value)) < 1e12 else None
    except (TypeError, ValueError, OverflowError):
        return None


def whole_points(points: Mapping[str, Any]) -> dict[str, int]:
    """Return each dimension's points as a whole number. Grades are rounded, so a fraction could not be reached."""
    for name, value in points.items():
        if (number := _as_number(value) or 0.0) <= 0:
            raise InputError(f"The points of {name!r} must be a positive number, not {_describe(value)}.")
        if not number.is_integer():
            raise InputError(f"The points of {name!r} must be a whole number, not {value}.")
    return {name: int(float(value)) for name, value in points.items()}


def _as_judged_dimension(name: str, given: JudgedDimension | Mapping[str, Any]) -> JudgedDimension:
    judged = _from_mapping(JudgedDimension, given, f"The judged dimension {name!r}", required=["max", "rubric"])
    if not (rubric := _as_words(judged.rubric, f"The rubric of {name!r}")):
        raise InputError(f"The judged dimension {name!r} has no rubric.")
    return JudgedDimension(max=whole_points({name: judged.max})[name], rubric=rubric)


def _from_mapping(kind: type[T], given: Any, what: str, required: Sequence[str]) -> T:
    """Make a dataclass from a mapping whose keys may differ from its fields in letter case and spacing."""
    if isinstance(given, kind):
        return given
    known = {fold_name(each.name): each.name for each in fields(kind)}
    mapping = _as_mapping(given, what)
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


def _as_mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be a mapping of names to values, not {_describe(value)}.")
    stripped = {}
    for key, each in value.items():
        if str(key).strip() in stripped:
            raise InputError(f"{what} has {str(key).strip()!r} twice.")
        stripped[str(key).strip()] = each
    return stripped


def _as_list(value: Any, what: str) -> list[Any]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{what} must be a list, not {_describe(value)}.")
    # A set's own order changes between processes, and would change the prompt.
    return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)


def _as_words(value: object, what: str) -> str:
    """Return text or a whole number as text on one line, with secrets hidden."""
    if not isinstance(value, str | int):
        raise InputError(f"{what} must be text, not {_describe(value)}.")
    return " ".join(well_formed(hide(str(value))).split())


def _describe(value: object) -> str:
    # YAML aliases can make a small file stand for a structure too large to print.
    return f"a {type(value).__name__}" if isinstance(value, list | dict) else shorten(repr(value), 60)
