"""The rows of a source in any format, and their cells as text, numbers or structures.

A reader makes a `Sheet` of raw records. A `Layout` says which of a record's cells is which field, and a `Row` is one
record seen through its layout. `Rows` goes through the rows of all a source's sheets.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from evenhand.core.advice import field_option
from evenhand.core.decoding import structure_in
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.secrets import hide
from evenhand.core.text import shorten
from evenhand.data.files.cells import cell_text, scalar_in
from evenhand.data.files.columns import field_named, fold_name
from evenhand.data.values import to_builtin

FILE = "file"
"""The name of the added column that says which of several files a row is from."""
# These fields are stripped. Spaces around a name are a slip, but around an answer they may be what is judged.
_NAME_FIELDS = frozenset({"id", "prompt_id", "model", "model_a", "model_b", "judge", "order", "dimension"})
_SHORT_NAMES = {"env": "environment"}  # Traces have the long one.
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def row_error(source: object, number: int, cause: str) -> InputError:
    """Return an error that names the source, the row and the cause."""
    return InputError(f"{source}, row {number}: {cause}")


def cells_by_key(cells: Any) -> dict[Any, Any]:
    """Return a copy of a record as a dictionary, so that cells can be added. A list's keys are its indexes."""
    if isinstance(cells, list | tuple):
        return dict(enumerate(cells))
    return dict(cells)


class Fault(str):
    """The reason why a record cannot be read. A reader yields it in place of the record.

    Attributes:
        place: Where the record is, if the sheet's name and the row's number would not say.
        cells: What is known of it all the same, such as its id and its model.
    """

    place: str | None
    cells: Mapping[Any, Any]

    def __new__(cls, cause: str, place: str | None = None, cells: Mapping[Any, Any] | None = None) -> Self:
        fault = super().__new__(cls, cause)
        fault.place, fault.cells = place, cells or {}
        return fault


@dataclass(frozen=True, slots=True)
class Sheet:
    """The columns and the raw records of one file or frame. Every reader returns one, whatever its format."""

    name: str
    column_keys: Mapping[str, Any]
    """For each column's name as it is written, the index or key of its cell in a record."""
    records: Callable[[], Iterator[tuple[int, Any]]]
    """A function that yields each record's number and its cells, and starts from the beginning at every call.

    The number is the line or sheet row where the record starts, or its position in an array. The cells are a list, a
    tuple, a mapping or a `Fault`.
    """
    header_row: int | None = None
    """The number of the header's row. Only a grid, such as a CSV file or a workbook, has one."""
    mapped_keys: Mapping[str, Any] = field(default_factory=dict)
    """Like `column_keys`, for the fields that the user mapped. A field that is left out has None."""
    original_keys: Mapping[str, Any] = field(default_factory=dict)
    """Like `column_keys`, for a tool's own data in rows that a layout made. Paths reach it, and it is no column."""
    id_key: Any = None
    """The key of the id by which messages also name a row, where its number is not to be found in a file."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """For each field that is left out because its column would be misread, what to tell a job that needs it."""
    advice: str = ""
    """What to add to an error about a missing column, after a space."""
    folders: Mapping[str, Path] = field(default_factory=dict)
    """The folder of each file that it is from, by the file's name in the `file` column. Rows in memory have none."""
    places: Mapping[int, str] = field(default_factory=dict)
    """Where each record is written, by its number, for a sheet that was put together from several places."""

    @property
    def left_out(self) -> set[str]:
        """The fields that have no column, even if there is a column with their name."""
        return {name for name, key in self.mapped_keys.items() if key is None}


@dataclass(frozen=True)
class Layout:
    """A sheet's columns under the names that a job asked for. All the rows share it, which keeps them cheap."""

    sheet: Sheet
    fields: Mapping[str, Any]
    """The key of each field that the job asked for, and that the sheet has."""
    others: Mapping[str, Any]
    """The key of each column that the job did not ask for."""

    @cached_property
    def keys(self) -> Mapping[str, Any]:
        """The key of every field and other column."""
        left_out = self.sheet.left_out
        others = {name: key for name, key in self.others.items() if name not in left_out}
        return {**others, **self.fields}

    @cached_property
    def scalar_columns(self) -> set[str]:
        """The other columns of a grid that hold only numbers or flags. In a typed format they would not be text."""
        if not self.sheet.header_row or not self.others:
            return set()
        columns = set(self.others)
        for number, cells in self.sheet.records():
            if isinstance(cells, Fault):
                continue
            row = Row(number, cells, self)
            columns = {name for name in columns if _is_scalar_or_absent(row._cell(self.others[name]))}
            if not columns:
                break
        return columns


def _is_scalar_or_absent(value: object) -> bool:
    return value is None or scalar_in(cell_text(value).strip()) is not None


@dataclass(slots=True)
class Row:
    """One row of a source, whose cells are read by the name of a field or of another column."""

    number: int
    _cells: Any
    _layout: Layout
    fault: Fault | None = None
    """Why the row could not be read, when the user asked for such rows to be let through."""

    @property
    def place(self) -> tuple[str, int]:
        """The name of the row's file and the row's number, which together identify it."""
        return self._layout.sheet.name, self.number

    @property
    def folder(self) -> Path | None:
        """The folder of the row's file, or None if it is not from a file."""
        folders = self._layout.sheet.folders
        return folders.get(str(self.get(FILE))) or next(iter(folders.values()), None)

    @property
    def header(self) -> list[str]:
        """The columns of the row's file, in their order."""
        return list(self._layout.sheet.column_keys)

    @property
    def in_grid(self) -> bool:
        """Whether the row is from delimited text or a workbook, where a cell's type means little."""
        return self._layout.sheet.header_row is not None

    @property
    def is_unreadable(self) -> bool:
        """Whether nothing at all is known of its cells."""
        return self.fault is not None and not self._cells

    def has(self, name: str) -> bool:
        """Return whether there is a cell, even an empty one. A JSON row can lack a key, and a path can miss."""
        key = self._layout.keys.get(name)
        if key is None:
            return False
        return not isinstance(self._cells, Mapping) or key in self._cells

    def get(self, name: str) -> Any:
        """Return a cell as the source has it, or None when it is absent."""
        return self._cell(self._layout.keys.get(name))

    def text(self, name: str) -> str | None:
        """Return a cell as text, with secrets hidden, or None when it is absent."""
        try:
            value = self._cells[self._layout.keys[name]]
        except KeyError:
            return None
        if type(value) is str and value:  # The common case, ahead of the cost of `get`.
            return value.strip() if name in _NAME_FIELDS else hide(value)
        if type(value) is int:
            return str(value)
        value = self.get(name)
        return None if value is None else hide(cell_text(value))

    def value(self, name: str) -> Any:
        """Return a cell as a value to judge, or None when it is absent.

        In a grid it is text, because a spreadsheet turns answers into numbers unasked. Elsewhere it keeps its type.
        """
        value = self.get(name)
        if isinstance(value, str | list | dict | None) or not self.in_grid:
            return value
        return cell_text(value)

    def structured(self, name: str) -> Any:
        """Return a cell as `value` does, but decode text that spells a list or an object."""
        return structure_in(self.value(name))

    def typed(self, name: str) -> Any:
        """Return a field or another column as a case would have it."""
        layout = self._layout
        if name in layout.fields or name not in layout.others:
            return self.structured(name)
        value = self._cell(layout.others[name])
        return self._typed_in_grid(name, value) if self.in_grid else value

    def as_object(self) -> dict[str, Any]:
        """Return all of the row by its columns, with any data of a tool's own, for a path to search."""
        sheet = self._layout.sheet
        keys = {**sheet.original_keys, **self._layout.keys, **sheet.column_keys}
        return {name: structure_in(self._cell(key)) for name, key in keys.items()}

    def number_in(self, name: str) -> float | None:
        """Return a cell as a number, or None when it is blank. A decimal comma is allowed.

        Raises:
            InputError: If the cell is not a number, or its comma could also separate thousands.
        """
        text = (self.text(name) or "").strip().replace("\u2212", "-")
        if not text:
            return None
        if _AMBIGUOUS_COMMA.fullmatch(text):
            raise self.error(
                f"{name} is {text!r}, which could be {text.replace(',', '')} or {text.replace(',', '.')}. "
                "Write the one you mean."
            )
        if len(text) <= 400 and _NUMBER.fullmatch(text):
            number = float(text.replace(",", "."))
            if math.isfinite(number):
                return number
        raise self.error(f"{name} is {shorten(text, 40)!r}, which is not a number.")

    def others(self, but: Collection[str] = ()) -> dict[str, Any]:
        """Return the cells of the columns that the job did not ask for, except those named in `but`.

        A grid's cells get the types that they would have in JSON.
        """
        layout = self._layout
        values = {name: self._cell(key) for name, key in layout.others.items() if name not in but}
        if not layout.sheet.header_row:
            return values
        return {name: self._typed_in_grid(name, value) for name, value in values.items()}

    def _typed_in_grid(self, name: str, value: Any) -> Any:
        if value is not None and name in self._layout.scalar_columns:
            return scalar_in(cell_text(value).strip())
        return structure_in(value)

    def error(self, cause: str) -> InputError:
        """Return an error that names this row's file and number, and the cause."""
        sheet = self._layout.sheet
        if self.fault and self.fault.place:
            return InputError(f"{self.fault.place}: {cause}")
        if self.number in sheet.places:
            return InputError(f"{sheet.places[self.number]}: {cause}")
        if (id := self._cell(sheet.id_key)) is not None:
            return InputError(f"{sheet.name}, row {self.number} (id {shorten(cell_text(id), 60)}): {cause}")
        return row_error(sheet.name, self.number, cause)

    def _cell(self, key: Any) -> Any:
        if key is None:
            return None
        try:
            value = self._cells[key]
        except KeyError:
            return None
        if type(value) is not str:
            return to_builtin(value)
        if not value and self.in_grid:
            return None  # A grid has no other way to leave a cell out.
        return value


@dataclass(frozen=True, slots=True)
class Rows:
    """All the rows of a source. They are not held in memory: each iteration reads the source again."""

    name: str
    layouts: Sequence[Layout]
    """One layout for each file or frame."""
    lenient: bool = False
    """Whether a row that cannot be read is yielded with its `fault`, instead of raising an error."""
    keeps: Callable[[Row], bool] | None = None
    """A function that says which rows are wanted, if not all are."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all the fields and other columns."""
        return tuple({name: None for layout in self.layouts for name in layout.keys})

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields that the job asked for, and that the source has."""
        return tuple(self.layouts[0].fields)

    @property
    def others(self) -> tuple[str, ...]:
        """The names of the columns that the job did not ask for."""
        return tuple({name: None for layout in self.layouts for name in layout.others})

    def column(self, name: str) -> str:
        """Return the rows' own name for a field or another column that the user has named, or raise `InputError`."""
        others = {fold_name(column): column for column in self.others}
        column = others.get(fold_name(name)) or field_named(name, self.fields) or others.get(_SHORT_NAMES.get(name, ""))
        if column:
            return column
        message = f"{self.name}: {unknown_name('column', name, self.columns)}"
        if "." in name:
            message += f" A value further in needs a name first: {field_option('NAME', 'PATH')}."
        raise InputError(message)

    def __iter__(self) -> Iterator[Row]:
        return (row for row, is_kept in self.marked() if is_kept)

    def marked(self) -> Iterator[tuple[Row, bool]]:
        """Yield every row of the source, with whether it is wanted. One that is not is never refused."""
        keeps = self.keeps
        for layout in self.layouts:
            for number, cells in layout.sheet.records():
                is_fault = type(cells) is Fault
                row = Row(number, cells.cells, layout, fault=cells) if is_fault else Row(number, cells, layout)
                is_kept = keeps is None or keeps(row)
                if is_fault and is_kept and not self.lenient:
                    raise row.error(cells)
                yield row, is_kept
