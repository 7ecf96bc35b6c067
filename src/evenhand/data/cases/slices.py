"""Cases grouped by the values of a column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from evenhand.core.arguments import as_sequence
from evenhand.core.errors import SettingsError
from evenhand.core.secrets import hide
from evenhand.core.text import shorten
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.files.cells import cell_text, scalar_in

T = TypeVar("T")
MAX_VALUES = 1000

SliceColumns = str | Sequence[str] | None
SliceKey = tuple[str, str | None]
"""A column, and its value or None."""


@dataclass(frozen=True, slots=True)
class Slice(Generic[T]):
    column: str
    value: str | None
    figures: T

    @property
    def name(self) -> str:
        return "(none)" if self.value is None else shorten(self.value, 60)

    def to_dict(self) -> dict[str, Any]:
        figures: Any = self.figures
        return {
            "column": self.column,
            "value": self.value,
            **{key: each for key, each in figures.to_dict().items() if key != "slices"},
        }


class Slicer:
    """Values that differ only in letter case or outer spaces are one. A list puts its case in several slices."""

    def __init__(self, columns: Sequence[str], source: str) -> None:
        self.columns = list(dict.fromkeys(columns))
        self._source = source
        self._spellings: dict[str, dict[str, str]] = {column: {} for column in self.columns}

    @classmethod
    def of(cls, cases: Cases, by: SliceColumns) -> "Slicer":
        return cls([cases.column(name) for name in as_sequence(by or ())], cases.name)

    def keys(self, case: Case) -> list[SliceKey]:
        return [key for column in self.columns for key in self.keys_in(column, case.column(column))]

    def keys_in(self, column: str, value: object) -> list[SliceKey]:
        spellings = self._spellings[column]
        listed = value if isinstance(value, list) else [value]
        texts = (hide(cell_text(each).strip()) for each in listed if each is not None)
        values = dict.fromkeys(spellings.setdefault(text.casefold(), text) for text in texts if text)
        if len(spellings) > MAX_VALUES:
            raise SettingsError(
                f"{self._source}: {column!r} has more than {MAX_VALUES:,} values, too many to slice by."
            )
        return [(column, each) for each in values] or [(column, None)]

    def ordered(self, figures: Mapping[SliceKey, T]) -> list[Slice[T]]:
        """By column, then by value: numbers first, and no value last."""

        def place(key: SliceKey) -> tuple[int, int, float, str]:
            column, value = key
            number = scalar_in(value or "")
            return (
                self.columns.index(column),
                2 if value is None else number is None,
                number or 0,
                (value or "").casefold(),
            )

        return [Slice(*key, figures[key]) for key in sorted(figures, key=place)]


def by_column(slices: Sequence[Slice[T]]) -> dict[str, list[Slice[T]]]:
    return {
        column: [each for each in slices if each.column == column]
        for column in dict.fromkeys(each.column for each in slices)
    }
