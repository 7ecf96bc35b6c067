"""Reading back, as they were, the texts that were given an apostrophe to be safe in a spreadsheet."""

from dataclasses import fields, replace
from typing import Any

from evenhand.data.case import Case
from evenhand.data.files import Row
from evenhand.data.files.writing import looks_like_formula

ESCAPED_COLUMN = "escaped"
"""The column that lists which of a row's cells were given an apostrophe, so that a spreadsheet runs no formula.

It is needed because a text may start with an apostrophe of its own.
"""


def with_escaped_column(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row to write, with the names of the cells that will be given an apostrophe."""
    names = [name for name, value in row.items() if isinstance(value, str) and looks_like_formula(value)]
    return row | {ESCAPED_COLUMN: "; ".join(names) or None}


def unescaped_text(row: Row, column: str) -> str:
    """Return a cell's text without any apostrophe that was added to it."""
    text = row.text(column) or ""
    return text.removeprefix("'") if column in _escaped_columns(row) else text


def unescaped_case(case: Case, row: Row, output_column: str = "output") -> Case:
    """Return a case without the apostrophes that were added to its row."""
    escaped = _escaped_columns(row)
    if not escaped:
        return case
    field_of_column = {field.name: field.name for field in fields(Case)}
    field_of_column |= {
        "instruction": "input",
        output_column: "output",
        output_column.replace("output", "trajectory"): "trajectory",
    }
    for column in escaped:
        if column in case.metadata:
            case = replace(case, metadata={**case.metadata, column: unescaped_text(row, column)})
        elif column in field_of_column:
            name = field_of_column[column]
            text = getattr(case, name)
            if isinstance(text, str):
                case = replace(case, **{name: text.removeprefix("'")})  # type: ignore[arg-type]
    return case


def _escaped_columns(row: Row) -> list[str]:
    names = row.text(ESCAPED_COLUMN)
    return names.split("; ") if names else []
