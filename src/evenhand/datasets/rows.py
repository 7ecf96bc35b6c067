"""Rows of any file format, and their cells as text, numbers or structures."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Any

from pydantic_core import from_json

from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten

# Spaces around a name are a slip of the hand. Around an answer they may be what is judged.
_NAMES = frozenset({"id", "prompt_id", "model", "model_a", "model_b", "judge", "order", "dimension"})
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def row_error(source: object, number: int, cause: str) -> InputError:
    return InputError(f"{source}, row {number}: {cause}")


@dataclass(frozen=True, slots=True)
class Sheet:
    """What a reader makes of one file, whatever its format."""

    name: str
    places: Mapping[str, Any]
    """For each column as written, its index or key in a record."""
    records: Callable[[], Iterator[tuple[int, Any]]]
    """Each with its number: the line or sheet row where it starts, or its place in an array."""
    header: int | None = None
    """The header's row, in a grid."""


@dataclass(frozen=True, slots=True)
class Layout:
    """A sheet under the names that a job asked for. All its rows share it, which keeps a million of them cheap."""

    sheet: Sheet
    keys: Mapping[str, Any]
    others: tuple[str, ...]
    """The columns that the job did not ask for."""


@dataclass(slots=True)
class Row:
    number: int
    _cells: Any
    _layout: Layout

    @property
    def place(self) -> tuple[str, int]:
        return self._layout.sheet.name, self.number

    def get(self, name: str) -> Any:
        """The value as the file has it, or None when it is absent."""
        try:
            value = self._cells[self._layout.keys[name]]
        except KeyError:
            return None
        if value == "" and type(self._cells) is list:  # A grid has no other way to leave a cell out.
            return None
        return value if value == value else None  # Data frames write NaN for a gap.

    def text(self, name: str) -> str | None:
        try:
            value = self._cells[self._layout.keys[name]]
        except KeyError:
            return None
        if type(value) is str and value:  # The common case, ahead of the cost of `get`.
            return value.strip() if name in _NAMES else value
        return str(value) if type(value) is int else None if self.get(name) is None else cell_text(value)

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

    def structured(self, name: str) -> Any:
        """A cell that holds a JSON list or object, decoded. Anything else as it is."""
        value = self.get(name)
        if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
            try:
                return from_json(value)
            except ValueError:
                return value  # Prose may begin with a bracket too.
        return value

    def value(self, name: str) -> Any:
        """A list or an object as it is, and anything else as text."""
        value = self.get(name)
        return value if isinstance(value, list | dict) else self.text(name)

    def others(self, but: Collection[str] = ()) -> dict[str, Any]:
        return {name: self.get(name) for name in self._layout.others if name not in but}

    def in_grid(self, name: str) -> bool:
        return self._layout.sheet.header is not None and name in self._layout.keys

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Any complaint about the input, within the block, names this row."""
        try:
            yield
        except InputError as error:
            raise self.error(str(error)) from None

    def error(self, cause: str) -> InputError:
        return row_error(self._layout.sheet.name, self.number, cause)


@dataclass(frozen=True, slots=True)
class Rows:
    """Each iteration reads the source again."""

    name: str
    layouts: Sequence[Layout]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.layouts[0].keys)

    @property
    def others(self) -> tuple[str, ...]:
        return self.layouts[0].others

    def __iter__(self) -> Iterator[Row]:
        return (Row(number, cells, layout) for layout in self.layouts for number, cells in layout.sheet.records())


def cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))  # A workbook keeps every number as a float.
    return str(value) if isinstance(value, date | time | timedelta) else as_text(value)
