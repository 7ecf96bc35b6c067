"""Results as tables, in a notebook and for data-frame libraries."""

from abc import ABC, abstractmethod
from html import escape
from typing import Any

from evenhand.core.text import as_text, shorten

SHOWN_ROWS = 100


class Tabular(ABC):
    __slots__ = ()

    @abstractmethod
    def to_rows(self) -> list[dict[str, Any]]:
        """Flat rows, ready for `pandas.DataFrame` or `polars.DataFrame`."""

    def _repr_html_(self) -> str:
        rows = self.to_rows()
        shown = rows[:SHOWN_ROWS]
        columns = list(dict.fromkeys(column for row in shown for column in row))
        caption = getattr(self, "conclusion", "")
        if len(rows) > len(shown):
            caption += f" First {len(shown)} of {len(rows):,} rows."
        head = "".join(f"<th>{_cell(column)}</th>" for column in columns)
        body = "".join(
            "<tr>" + "".join(f"<td>{_cell(row.get(column))}</td>" for column in columns) + "</tr>" for row in shown
        )
        # The two classes stop MathJax from reading the text between two dollar signs as a formula.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
            f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        )


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else escape(shorten(as_text(value), 300))
