"""Writing tables of labels so that their texts are safe in a spreadsheet, and reading the texts back as they were."""

from collections.abc import Iterable
from dataclasses import fields, replace
from os import PathLike

from evenhand.data.case import Case
from evenhand.data.files import Row, write_rows
from evenhand.data.files.cells import cell_text
from evenhand.data.files.writing import holds_objects, looks_like_formula
from evenhand.jobs.labels.sampling import Cells, with_same_columns

ESCAPED_COLUMN = "escaped"
"""The column that lists which of a row's cells were given an apostrophe, so that a spreadsheet runs no formula.

It is needed because a text may start with an apostrophe of its own.
"""


def write_table(path: str | PathLike[str], rows: Iterable[Cells]) -> None:
    """Write rows for people to label. In a format for spreadsheets, each row says which of its cells are escaped."""
    if not holds_objects(path):
        rows = map(_with_escaped_column, rows)
    write_rows(path, with_same_columns(list(rows)))


def _with_escaped_column(row: Cells) -> Cells:
    names = [name for name, value in row.items() if isinstance(value, str) and looks_like_formula(value)]
    return row | {ESCAPED_COLUMN: "; ".join(names) or None}


def unescaped_text(row: Row, column: str) -> str:
    """Return a cell's text without any apostrophe that `write_table` added."""
    text = row.text(column) or ""
    return text.removeprefix("'") if column in _escaped_columns(row) else text


def unescaped_case(case: Case, row: Row, output_column: str = "output") -> Case:
    """Return a case without the apostrophes that `write_table` added to its row."""
    escaped = _escaped_columns(row)
    if not escaped:
        return case
    field_of_column = {field.name: field.name for field in fields(Case)}
    field_of_column |= {"instruction": "input", output_column: "output"}
    for column in escaped:
        if column in case.metadata:
            case = replace(case, metadata={**case.metadata, column: unescaped_text(row, column)})
        elif column in field_of_column:
            name = field_of_column[column]
            text = getattr(case, name)
            if isinstance(text, str):
                case = replace(case, **{name: text.removeprefix("'")})  # type: ignore[arg-type]
    return case


def comparable_text(value: object) -> str:
    """Return the part of a value that survives a trip through a spreadsheet: its first letters and digits, caseless.

    A spreadsheet may change spacing, punctuation and case, and it cuts a cell at 32,767 characters.
    """
    if value is None:
        return ""
    letters_and_digits = "".join(filter(str.isalnum, cell_text(value)[:32_000]))
    return letters_and_digits.casefold()[:10_000]


def _escaped_columns(row: Row) -> list[str]:
    names = row.text(ESCAPED_COLUMN)
    return names.split("; ") if names else []
