"""Delimited text, and what workbooks share with it: cells in a grid, under a header that may not be the first row."""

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
from evenhand.data.files.columns import UNNAMED, Columns, check_names
from evenhand.data.files.rows import Fault, Sheet, row_error
from evenhand.data.files.source import MAX_ROW_CHARACTERS, TOO_LONG, lines_of

HEADER_WITHIN = 50
SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_TOTALS = {spell(word) for word in ("total", "average", "mean", "sum") for spell in (str, str.title, str.upper)}

Records = Iterator[tuple[int, list[Any] | Fault]]


@dataclass(frozen=True, slots=True)
class Header:
    number: int
    cells: list[str]
    source: str
    """The separator or the sheet that it was found with."""

    @property
    def named(self) -> dict[int, str]:
        return {place: cell for place, cell in enumerate(self.cells) if not UNNAMED.fullmatch(cell)}


def find_header(path: Path, rows: Iterable[Header], expected: Columns) -> Header:
    """The first of the rows that name the most columns. A title or a note above it can name one too."""

    def likelihood(row: Header) -> tuple[int, ...]:
        found = expected.candidates(row.cells).keys()
        return (
            expected.fits(row.cells),
            len(found),
            len(row.named) > 1,
            len(found - {"id", "model"}),
            -row.number,
            len(row.named),
        )

    if header := max((row for row in rows if row.named), key=likelihood, default=None):
        return header
    raise InputError(f"{path} is empty.")


def read_delimited(path: Path, encoding: str, expected: Columns) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    top = list(islice(lines_of(path, encoding), HEADER_WITHIN))
    if any("\0" in line for line in top[:1]):
        raise InputError(f"{path} is not a table that can be read. Save it as CSV in UTF-8.")
    # Only the header chooses the separator, so nothing in an answer can.
    header = find_header(path, (row for each in SEPARATORS for row in _split(top, each)), expected)
    separator = header.source if len(header.cells) > 1 else _NO_SEPARATOR
    padded = len(header.cells) > 1 and top[header.number - 1].count(separator + " ") >= len(header.cells) - 1

    def records() -> Records:
        lines = islice(lines_of(path, encoding), header.number - 1, None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
        number = header.number
        try:
            for cells in reader:
                yield number, cells
                number = header.number + reader.line_num
        except csv.Error as error:
            cause = "a quoted cell does not end at a closing quote. Double each quote inside a cell."
            raise row_error(path, number, TOO_LONG if "limit" in str(error) else cause) from None

    return sheet_under(path, header, expected, records)


def _split(lines: list[str], separator: str) -> Iterator[Header]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 1
    with suppress(csv.Error):
        for cells in reader:
            yield Header(number, cells, separator)
            number = reader.line_num + 1


def sheet_under(path: Path, header: Header, expected: Columns, records: Callable[[], Records]) -> Sheet:
    places = {cell: place for place, cell in header.named.items()}
    check_names(header.named.values(), f"{path}, row {header.number}")
    width = max(header.named) + 1
    found = expected.candidates(places)
    required = [places[found[name][0]] for name in (*expected.required, "output") if name in found]

    def rows() -> Records:
        below = records()
        _, titles = next(below, (0, None))
        for number, cells in below:
            if isinstance(cells, Fault):
                yield number, cells
                continue
            if not (cells and str(cells[0]).strip()) and _blank(cells):
                continue
            if cells == titles and width > 1:  # Files that were joined repeat their header.
                continue
            if cells[0] in _TOTALS and _is_footer(cells, required):
                continue
            if len(cells) != width and (len(cells) < width or not _blank(cells[width:])):
                advice = " Put quotes around a cell that holds the separator." if len(cells) > width else ""
                yield number, Fault(f"it has {counted(len(cells), 'cell')}, but the header has {width}.{advice}")
            else:
                yield number, cells

    return Sheet(str(path), places, rows, header.number)


def _is_footer(cells: list[Any], required: list[int]) -> bool:
    """A line of sums holds only numbers, and lacks something that every real row has."""
    numbers = all(re.fullmatch(r"[\d.,%\s-]*", str(cell)) for cell in cells[1:])
    return numbers and not _blank(cells[1:]) and any(_blank(cells[at : at + 1]) for at in required)


def _blank(cells: list[Any]) -> bool:
    return not any(str(cell).strip() for cell in cells)
