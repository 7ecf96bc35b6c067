"""Delimited text and workbooks: cells in a grid, under a header that may not be the first row."""

import csv
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import counted
from evenhand.datasets.columns import Columns
from evenhand.datasets.rows import Sheet, cell_text, row_error
from evenhand.datasets.source import MAX_LOADED_BYTES, MAX_ROW_CHARACTERS, TOO_LONG, check_size, lines_of

HEADER_WITHIN = 50
SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_UNNAMED = re.compile(r"\s*|Unnamed: \d+")  # A data frame's index.
_TOTALS = {spell(word) for word in ("total", "average", "mean", "sum") for spell in (str, str.title, str.upper)}

Records = Iterator[tuple[int, list[Any]]]


@dataclass(frozen=True, slots=True)
class Header:
    number: int
    cells: list[str]
    source: str
    """The separator or the sheet that it was found with."""

    @property
    def named(self) -> dict[int, str]:
        return {place: cell for place, cell in enumerate(self.cells) if not _UNNAMED.fullmatch(cell)}


def find_header(path: Path, rows: Iterable[Header], expected: Columns) -> Header:
    """The first row that names the required columns, or else the likeliest, for the error to show."""

    def likelihood(row: Header) -> tuple[int, ...]:
        found = len(expected.candidates(row.cells))
        if expected.fits(row.cells):  # A lone word such as "Answer" may be a title.
            return 1, found > 1 or len(row.named) > 1, -row.number, found
        return 0, found, len(row.named) > 1, -row.number, len(row.named)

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

    return _sheet(path, header, expected, records)


def _split(lines: list[str], separator: str) -> Iterator[Header]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    number = 1
    with suppress(csv.Error):
        for cells in reader:
            yield Header(number, cells, separator)
            number = reader.line_num + 1


def read_workbook(path: Path, expected: Columns) -> Sheet:
    from python_calamine import CalamineError, CellError

    try:
        sheets = _sheets(path)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be opened as a workbook: {error}") from None
    rows = [
        Header(number, [cell_text(cell) for cell in cells], name)
        for name, grid in sheets.items()
        for number, cells in enumerate(grid[:HEADER_WITHIN], 1)
    ]
    header = find_header(path, rows, expected)
    found = expected.candidates(header.cells)
    rivals = {
        row.source for row in rows if expected.fits(row.cells) and expected.candidates(row.cells).keys() >= found.keys()
    }
    if len(rivals) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(map(repr, sorted(rivals)))} each have these columns. "
            "Keep one, or hide the others."
        )
    used = {header.cells.index(columns[0]) for columns in found.values()}

    def records() -> Records:
        for number, cells in enumerate(sheets[header.source][header.number - 1 :], header.number):
            for place in used:
                if isinstance(cells[place], CellError):
                    raise row_error(path, number, f"{header.cells[place]} holds the error {cells[place].value}.")
            # Notes beside the table are not part of it.
            yield (
                number,
                ["" if isinstance(cell, CellError) else cell for cell in cells[: max(header.named) + 1]],
            )

    return _sheet(path, header, expected, records)


def _sheets(path: Path) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    check_size(path, size, MAX_LOADED_BYTES, "Save it as CSV, which is read a row at a time.")
    sheets = {}
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        for about in book.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet:
                merges = path.suffix.lower() != ".ods"  # The library cannot read them there.
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=merges)
                grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                sheets[about.name] = grid
                # A prompt merged down beside its answers belongs to each of them.
                for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
                    for cells in grid[top + 1 : bottom + 1]:
                        if left == right < len(cells):
                            cells[left] = grid[top][left]
    return sheets


def _sheet(path: Path, header: Header, expected: Columns, records: Callable[[], Records]) -> Sheet:
    places = {cell: place for place, cell in header.named.items()}
    if len(places) < len(header.named):
        Columns(()).find(list(header.named.values()), f"{path}, row {header.number}")
    width = max(header.named) + 1
    found = expected.candidates(places)
    required = [places[found[name][0]] for name in (*expected.required, "output") if name in found]

    def rows() -> Records:
        below = records()
        _, titles = next(below, (0, None))
        for number, cells in below:
            if not (cells and str(cells[0]).strip()) and _blank(cells):
                continue
            if cells == titles and width > 1:  # Files that were joined repeat their header.
                continue
            if cells[0] in _TOTALS and _is_footer(cells, required):
                continue
            if len(cells) != width and (len(cells) < width or not _blank(cells[width:])):
                advice = " Put quotes around a cell that holds the separator." if len(cells) > width else ""
                raise row_error(
                    path, number, f"it has {counted(len(cells), 'cell')}, but the header has {width}.{advice}"
                )
            yield number, cells

    return Sheet(str(path), places, rows, header.number)


def _is_footer(cells: list[Any], required: list[int]) -> bool:
    """A line of sums holds only numbers, and lacks something that every real row has."""
    numbers = all(re.fullmatch(r"[\d.,%\s-]*", str(cell)) for cell in cells[1:])
    return numbers and not _blank(cells[1:]) and any(_blank(cells[at : at + 1]) for at in required)


def _blank(cells: list[Any]) -> bool:
    return not any(str(cell).strip() for cell in cells)
