"""The base class of results that give their rows and show themselves in a notebook."""

from abc import ABC, abstractmethod
from typing import Any

from evenhand.report.sections import Section, Table


class Displayable(ABC):
    """A result that can be turned into flat rows, and that a notebook shows as HTML."""

    __slots__ = ()

    @abstractmethod
    def to_rows(self) -> list[dict[str, Any]]:
        """Return flat rows, ready for `pandas.DataFrame` or `polars.DataFrame`."""

    def section(self) -> Section:
        """Return the result's section of a report. By default it is one table of the rows."""
        rows = self.to_rows()
        columns = list(dict.fromkeys(column for row in rows for column in row))
        cells = [[_cell(row.get(column)) for column in columns] for row in rows]
        table = Table(caption="", headers=columns, rows=cells, text_columns=tuple(range(len(columns))))
        return Section(title="", headline=getattr(self, "conclusion", ""), blocks=[table])

    def _repr_html_(self) -> str:
        from evenhand.report.html import to_fragment  # Jinja is slow to import, and only a notebook asks.

        return to_fragment(self.section())


def _cell(value: object) -> object:
    if value is None:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else value
