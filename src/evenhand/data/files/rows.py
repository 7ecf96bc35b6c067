"""Rows of any source, and their cells as text, numbers or structures."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.secrets import hide
from evenhand.core.text import shorten
from evenhand.data.advice import map_option
from evenhand.data.files.cells import cell_text, scalar_in, structure_in
from evenhand.data.files.columns import field_named, fold_name
from evenhand.data.values import to_builtin

# Spaces around a name are a slip of the hand. Around an answer they may be what is judged.
_NAMES = frozenset({"id", "prompt_id", "model", "model_a", "model_b", "judge", "order", "dimension"})
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def row_error(source: object, number: int, cause: str) -> InputError:
    return InputError(f"{source}, row {number}: {cause}")


class Fault(str):
    """Stands for a record that cannot be read, and says why."""


@dataclass(frozen=True, slots=True)
class Sheet:
    """What a reader makes of one file or frame, whatever its format."""

    name: str
    places: Mapping[str, Any]
    """For each column as written, its index or key in a record."""
    records: Callable[[], Iterator[tuple[int, Any]]]
    """Each with its number: the line or sheet row where it starts, or its place in an array."""
    header: int | None = None
    """The header's row, in a grid."""
    mapped: Mapping[str, Any] = field(default_factory=dict)
    """Like `places`, for the fields whose place the user gave. None is no place."""


@dataclass(frozen=True)
class Layout:
    """A sheet under the names that a job asked for. All its rows share it, which keeps a million of them cheap."""

    sheet: Sheet
    fields: Mapping[str, Any]
    others: Mapping[str, Any]
    """The places of the columns that the job did not ask for."""

    @cached_property
    def keys(self) -> Mapping[str, Any]:
        unmapped = {name for name, place in self.sheet.mapped.items() if place is None}
        return {**{name: place for name, place in self.others.items() if name not in unmapped}, **self.fields}

    @cached_property
    def scalars(self) -> set[str]:
        """The other columns of a grid that hold only numbers or flags. In a typed format they would not be text."""
        left = set(self.others if self.sheet.header else ())
        for _, cells in self.sheet.records() if left else ():
            if not isinstance(cells, Fault):
                texts = {name: Row(0, cells, self)._at(self.others[name]) for name in left}
                left = {
                    name
                    for name, text in texts.items()
                    if text is None or scalar_in(cell_text(text).strip()) is not None
                }
            if not left:
                break
        return left


@dataclass(slots=True)
class Row:
    number: int
    _cells: Any
    _layout: Layout
    fault: str | None = None
    """Why it has no cells, when such rows are let through."""

    @property
    def place(self) -> tuple[str, int]:
        return self._layout.sheet.name, self.number

    @property
    def in_grid(self) -> bool:
        return self._layout.sheet.header is not None

    def has(self, name: str) -> bool:
        """Whether there is a cell, even an empty one. A JSON row can lack a key, and a path can match nothing."""
        key = self._layout.keys.get(name)
        return key is not None and (not isinstance(self._cells, Mapping) or key in self._cells)

    def get(self, name: str) -> Any:
        """The value as the source has it, or None when it is absent."""
        return self._at(self._layout.keys.get(name))

    def text(self, name: str) -> str | None:
        """Return a cell as text, with secrets hidden, or None when it is absent."""
        try:
            value = self._cells[self._layout.keys[name]]
        except KeyError:
            return None
        if type(value) is str and value:  # The common case, ahead of the cost of `get`.
            return value.strip() if name in _NAMES else hide(value)
        if type(value) is int:
            return str(value)
        value = self.get(name)
        return None if value is None else hide(cell_text(value))

    def value(self, name: str) -> Any:
        """In a grid it is text, because a spreadsheet makes numbers of answers unasked. Elsewhere it keeps its type."""
        value = self.get(name)
        return value if isinstance(value, str | list | dict | None) or not self.in_grid else cell_text(value)

    def structured(self, name: str) -> Any:
        return structure_in(self.value(name))

    def number_in(self, name: str) -> float | None:
        text = (self.text(name) or "").strip().replace("\u2212", "-")
        if not text:
            return None
        if _THOUSANDS.fullmatch(text):
            raise self.error(
                f"{name} is {text!r}, which could be {text.replace(',', '')} or {text.replace(',', '.')}. "
                "Write the one you mean."
            )
        if len(text) > 400 or not _NUMBER.fullmatch(text) or math.isinf(value := float(text.replace(",", "."))):
            raise self.error(f"{name} is {shorten(text, 40)!r}, which is not a number.")
        return value

    def others(self, but: Collection[str] = ()) -> dict[str, Any]:
        layout = self._layout
        found = {name: self._at(place) for name, place in layout.others.items() if name not in but}
        for name, value in found.items() if layout.sheet.header else ():
            if value is not None:
                found[name] = scalar_in(cell_text(value).strip()) if name in layout.scalars else structure_in(value)
        return found

    def error(self, cause: str) -> InputError:
        return row_error(*self.place, cause)

    def _at(self, place: Any) -> Any:
        try:
            value = None if place is None else self._cells[place]
        except KeyError:
            return None
        if type(value) is not str:
            return to_builtin(value)
        return value if value or not self.in_grid else None  # A grid has no other way to leave a cell out.


@dataclass(frozen=True, slots=True)
class Rows:
    """Each iteration reads the source again."""

    name: str
    layouts: Sequence[Layout]
    lenient: bool = False
    """Whether a row that cannot be read comes through, with its `fault`."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.layouts[0].keys)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(self.layouts[0].fields)

    @property
    def others(self) -> tuple[str, ...]:
        return tuple(self.layouts[0].others)

    def column(self, name: str) -> str:
        """What the rows call a field or another column that the user has named."""
        if found := {fold_name(each): each for each in self.others}.get(fold_name(name)) or field_named(
            name, tuple(self.fields)
        ):
            return found
        hint = f" A value further in needs a name first: {map_option('NAME', 'PATH')}." if "." in name else ""
        raise InputError(f"{self.name}: {unknown_name('column', name, self.columns)}{hint}")

    def __iter__(self) -> Iterator[Row]:
        for layout in self.layouts:
            for number, cells in layout.sheet.records():
                if type(cells) is not Fault:
                    yield Row(number, cells, layout)
                elif self.lenient:
                    yield Row(number, {}, layout, str(cells))
                else:
                    raise row_error(layout.sheet.name, number, cells)
