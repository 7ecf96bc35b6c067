"""Writing tables of labels, and comparing their texts after a trip through a spreadsheet."""

from collections.abc import Iterable
from os import PathLike

from evenhand.data.cases.escapes import with_escaped_column
from evenhand.data.files import write_rows
from evenhand.data.files.cells import cell_text
from evenhand.data.files.writing import holds_objects
from evenhand.jobs.labels.sampling import Cells, with_same_columns


def write_table(path: str | PathLike[str], rows: Iterable[Cells]) -> None:
    """Write rows for people to label. In a format for spreadsheets, each row says which of its cells are escaped."""
    if not holds_objects(path):
        rows = map(with_escaped_column, rows)
    write_rows(path, with_same_columns(list(rows)))


def comparable_text(value: object) -> str:
    """Return the part of a value that survives a trip through a spreadsheet: its first letters and digits, caseless.

    A spreadsheet may change spacing, punctuation and case, and it cuts a cell at 32,767 characters.
    """
    if value is None:
        return ""
    letters_and_digits = "".join(filter(str.isalnum, cell_text(value)[:32_000]))
    return letters_and_digits.casefold()[:10_000]
