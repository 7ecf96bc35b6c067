"""The reader of delimited text, and the code that workbooks share with it.

Both are grids: cells in rows, under a header that may not be the first row.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import counted
from evenhand.data.files.columns import UNNAMED, Columns, check_names, nameless_columns, note_nameless
from evenhand.data.files.rows import Fault, Sheet, row_error
from evenhand.data.files.source import MAX_ROW_CHARACTERS, TOO_LONG, SourceFile, lines_of

HEADER_WITHIN = 50
"""How many rows are searched for the header."""
SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_FOOTER_LABELS = {spell(word) for word in ("total", "average", "mean", "sum") for spell in (str, str.title, str.upper)}

GridRecords = Iterator[tuple[int, list[Any] | Fault]]
"""The number and the cells of each row of a grid."""


@dataclass(frozen=True, slots=True)
class Header:
    """A row that may be a grid's header."""

    number: int
    cells: list[str]
    source: str
    """The separator that the row was split with, or the name of the workbook's sheet that it is in."""
    lines_above: int = 0
    """In delimited text, how many lines come before it. A cell with line breaks makes them more than the rows."""

    @property
    def named(self) -> dict[int, str]:
        """The cells that name a column, by their index."""
        return {index: cell for index, cell in enumerate(self.cells) if not UNNAMED.fullmatch(cell)}

    @property
    def width(self) -> int:
        """The number of cells up to the last that names a column."""
        return max(self.named) + 1


def find_header(path: Path, rows: Iterable[Header], expected: Columns) -> Header:
    """Return the first of the rows that name the most expected columns. A title above the header can name one too."""

    def likelihood(row: Header) -> tuple[int, ...]:
        fields = expected.candidates(row.cells).keys()
        return (
            expected.fits(row.cells),
            len(fields),
            len(row.named) > 1,
            len(fields - {"id", "model"}),
            -row.number,
            len(row.named),
        )

    candidates = [row for row in rows if row.named]
    if not candidates:
        raise InputError(f"{path} is empty.")
    return max(candidates, key=likelihood)


def read_delimited(file: SourceFile) -> Sheet:
    """Read text whose cells are separated by commas, semicolons, tabs or bars, a row at a time."""
    path = file.path
    encoding = file.find_encoding()
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    top_lines = list(islice(lines_of(path, encoding), HEADER_WITHIN))
    if top_lines and "\0" in top_lines[0]:
        raise InputError(f"{path} is not a table that can be read. Save it as CSV in UTF-8.")

    # Only the header chooses the separator, so nothing in an answer can.
    candidates = [row for separator in SEPARATORS for row in _split_lines(top_lines, separator)]
    header = find_header(path, candidates, file.expected)
    if len(header.cells) > 1:
        separator = header.source
        spaced_separators = top_lines[header.lines_above].count(separator + " ")
        is_padded = spaced_separators >= len(header.cells) - 1
    else:
        separator = _NO_SEPARATOR
        is_padded = False

    def records() -> GridRecords:
        lines = islice(lines_of(path, encoding), header.lines_above, None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=is_padded, strict=True)
        number = header.number
        try:
            for cells in reader:
                yield number, cells
                number += 1
        except csv.Error as error:
            if "limit" in str(error):
                raise row_error(path, number, TOO_LONG) from None
            cause = "a quoted cell does not end at a closing quote. Double each quote inside a cell."
            raise row_error(path, number, cause) from None

    return sheet_under(path, header, file.expected, records)


def _split_lines(lines: list[str], separator: str) -> Iterator[Header]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    lines_above = 0
    with suppress(csv.Error):
        for number, cells in enumerate(reader, 1):
            yield Header(number=number, cells=cells, source=separator, lines_above=lines_above)
            lines_above = reader.line_num


def sheet_under(path: Path, header: Header, expected: Columns, records: Callable[[], GridRecords]) -> Sheet:
    """Return the sheet of the rows under a header. `records` must yield the header's own row first.

    Blank rows, repeats of the header and rows of totals are skipped. A row of the wrong width becomes a `Fault`.
    """
    check_names(header.named.values(), f"{path}, row {header.number}")
    indexes = {column: index for index, column in header.named.items()}
    width = header.width
    unnoted = nameless_columns(header.cells[:width])
    candidates = expected.candidates(indexes)
    required_indexes = [indexes[candidates[name][0]] for name in (*expected.required, "output") if name in candidates]

    def rows() -> GridRecords:
        remaining = records()
        _, header_cells = next(remaining, (0, None))
        for number, cells in remaining:
            if isinstance(cells, Fault):
                yield number, cells
                continue
            starts_with_text = cells and str(cells[0]).strip()  # This spares most rows the slower check.
            if not starts_with_text and _are_blank(cells):
                continue
            if cells == header_cells and width > 1:  # Files that were joined repeat their header.
                continue
            if cells[0] in _FOOTER_LABELS and _is_footer(cells, required_indexes):
                continue
            if len(cells) < width or (len(cells) > width and not _are_blank(cells[width:])):
                yield number, _width_fault(len(cells), width)
                continue
            for index in [index for index in unnoted if str(cells[index]).strip()]:
                note_nameless(path, index)
                unnoted.remove(index)
            yield number, cells

    return Sheet(name=str(path), column_keys=indexes, records=rows, header_row=header.number)


def _width_fault(cell_count: int, width: int) -> Fault:
    cause = f"it has {counted(cell_count, 'cell')}, but the header has {width}."
    if cell_count > width:
        cause += " Put quotes around a cell that holds the separator."
    return Fault(cause)


def _is_footer(cells: list[Any], required_indexes: list[int]) -> bool:
    """Return whether a row holds only numbers after its label, and lacks a cell that every real row has."""
    figures = cells[1:]
    if _are_blank(figures) or not all(re.fullmatch(r"[\d.,%\s-]*", str(cell)) for cell in figures):
        return False
    return any(_are_blank(cells[index : index + 1]) for index in required_indexes)


def _are_blank(cells: list[Any]) -> bool:
    return not any(str(cell).strip() for cell in cells)
