"""Slicing cases by the values of a column, so that each value gets its own figures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from evenhand.core.advice import as_typed
from evenhand.core.arguments import as_sequence
from evenhand.core.errors import SettingsError
from evenhand.core.text import caseless, shorten
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.files.cells import scalar_in, value_names

T = TypeVar("T")
MAX_VALUES = 1000

SliceColumns = str | Sequence[str] | None
"""The `by` argument of a job: one column, several, or none."""
SliceKey = tuple[str, str | None]
"""A column and one of its values. The value is None for the cases that have none."""


@dataclass(frozen=True, slots=True)
class Slice(Generic[T]):
    """The figures of the cases that have one value in one column.

    Attributes:
        column: The column that the cases were sliced by.
        value: The value, or None for the cases that have none.
        figures: The figures of those cases, of the same kind as the figures of the whole.
    """

    column: str
    value: str | None
    figures: T

    @property
    def name(self) -> str:
        """The value as a report shows it."""
        return "(none)" if self.value is None else shorten(self.value, 60)

    def to_dict(self) -> dict[str, Any]:
        """Return the column, the value and the figures in one flat dictionary, for JSON."""
        figures: Any = self.figures
        data = {"column": self.column, "value": self.value, **figures.to_dict()}
        data.pop("slices", None)
        return data


class Slicer:
    """The rule that assigns cases to slices.

    Values that differ only in letter case, Unicode form or outer spaces are one slice, under the first spelling that
    is seen. A list puts its case in several slices. `source` is what an error calls the cases' source.
    """

    def __init__(self, columns: Sequence[str], source: str) -> None:
        self.columns = list(dict.fromkeys(columns))
        self._source = source
        self._spellings: dict[str, dict[str, str]] = {column: {} for column in self.columns}

    @classmethod
    def of(cls, cases: Cases, by: SliceColumns) -> "Slicer":
        """Make a slicer for the columns that the user named, or raise `InputError` if the cases lack one."""
        columns = [cases.column(name) for name in as_sequence(by or ())]
        for column in columns:
            if is_only_in_rows(cases, column):
                raise SettingsError(
                    f"{cases.name}: {column!r} is about a whole row, and this job takes each of its outputs or items "
                    f"apart. Give {as_typed('--by', 'by=')} another column, or a copy of it under another name."
                )
        return cls(columns, cases.name)

    def spell_from(self, cases: Sequence[Case]) -> None:
        """Take each slice's spelling from all its cases at once, so that their order does not decide it."""
        for column in self.columns:
            self.keys_in(column, sorted({name for case in cases for name in value_names(case.column(column))}))

    def keys(self, case: Case) -> list[SliceKey]:
        """Return the slices that a case belongs to, in every column."""
        return [key for column in self.columns for key in self.keys_in(column, case.column(column))]

    def keys_in(self, column: str, value: object) -> list[SliceKey]:
        """Return the slices that a value of one column belongs to. There is always at least one."""
        spellings = self._spellings[column]
        names = dict.fromkeys(spellings.setdefault(caseless(text), text) for text in value_names(value))
        if len(spellings) > MAX_VALUES:
            raise SettingsError(
                f"{self._source}: {column!r} has more than {MAX_VALUES:,} values, too many to slice by. "
                f"Give {as_typed('--by', 'by=')} another column."
            )
        if not names:
            return [(column, None)]
        return [(column, name) for name in names]

    def ordered(self, figures: Mapping[SliceKey, T]) -> list[Slice[T]]:
        """Return the slices sorted by column and then by value: numbers first, then words, and no value last."""
        keys = sorted(figures, key=self._sort_key)
        return [Slice(column=column, value=value, figures=figures[column, value]) for column, value in keys]

    def _sort_key(self, key: SliceKey) -> tuple[int, bool, bool, float, str]:
        column, value = key
        text = value or ""
        number = scalar_in(text)
        return self.columns.index(column), value is None, number is None, number or 0, caseless(text)


def is_only_in_rows(cases: Cases, column: str) -> bool:
    """Return whether a column is used up in reading a row, as `model_a` is, so that no case has its value."""
    is_label = column in ("label", "covered") and column in cases.rows.fields
    return is_label or (column in cases.shape.columns and column not in ("output", "model"))


def slice_facets(keys: Iterable[SliceKey]) -> list[tuple[str, str]]:
    """Return the column and the name of each of a case's slices, by which a report filters its lists."""
    return [(column, Slice(column, value, None).name) for column, value in keys]


def slicer_for(slices: Sequence[Slice[T]]) -> Slicer:
    """Return a slicer that assigns cases to slices which were made earlier, under the same spellings."""
    slicer = Slicer(list(by_column(slices)), "The cases")
    for each in slices:
        slicer.keys_in(each.column, each.value)
    return slicer


def by_column(slices: Sequence[Slice[T]]) -> dict[str, list[Slice[T]]]:
    """Group slices by their column, and keep their order."""
    groups: dict[str, list[Slice[T]]] = {}
    for one_slice in slices:
        groups.setdefault(one_slice.column, []).append(one_slice)
    return groups
