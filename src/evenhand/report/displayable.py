"""What every result can do: give its rows, and show itself in a notebook."""

from abc import ABC, abstractmethod
from typing import Any

from evenhand.report.sections import Section, Table


class Displayable(ABC):
    __slots__ = ()

    @abstractmethod
    def to_rows(self) -> list[dict[str, Any]]:
        """Flat rows, ready for `pandas.DataFrame` or `polars.DataFrame`."""

    def section(self) -> Section:
        """By default, its rows as one table."""
        rows = self.to_rows()
        columns = list(dict.fromkeys(column for row in rows for column in row))
        cells = [[_cell(row.get(column)) for column in columns] for row in rows]
        return Section("", getattr(self, "conclusion", ""), [Table("", columns, cells, tuple(range(len(columns))))])

    def _repr_html_(self) -> str:
        from evenhand.report.html import to_fragment  # Jinja is slow to import, and only a notebook asks.

        return to_fragment(self.section())


def _cell(value: object) -> object:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else value
