"""Workbooks: the one visible sheet that has the columns."""

import zipfile
import zlib
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.files.cells import cell_text
from evenhand.data.files.columns import Columns
from evenhand.data.files.extents import check_extent, extents
from evenhand.data.files.grids import HEADER_WITHIN, Header, Records, find_header, sheet_under
from evenhand.data.files.rows import Fault, Sheet
from evenhand.data.files.source import MAX_LOADED_BYTES, check_size


def read_workbook(path: Path, expected: Columns) -> Sheet:
    from python_calamine import CalamineError, CellError

    try:
        sheets = _sheets(path)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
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
            if errors := [place for place in used if isinstance(cells[place], CellError)]:
                yield number, Fault(f"{header.cells[errors[0]]} holds the error {cells[errors[0]].value}.")
            else:  # Notes beside the table are not part of it.
                yield number, ["" if isinstance(cell, CellError) else cell for cell in cells[: max(header.named) + 1]]

    return sheet_under(path, header, expected, records)


def _sheets(path: Path) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    size = _checked_size(path)
    sheets = {}
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        for about in book.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet:
                merges = path.suffix.lower() != ".ods"  # The library cannot read them there.
                sheet = book.get_sheet_by_name(about.name, load_merged_cells=merges)
                last_row, last_column = sheet.end or (0, 0)  # An .xls file could not be looked into before.
                check_extent(path, last_row + 1, last_column + 1, size)
                grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                sheets[about.name] = grid
                # A prompt merged down beside its answers belongs to each of them.
                for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
                    for cells in grid[top + 1 : bottom + 1]:
                        if left == right < len(cells):
                            cells[left] = grid[top][left]
    if _has_raw_formulas(path):
        _read_formulas(path, sheets)
    return sheets


def _checked_size(path: Path) -> int:
    """In bytes, once unzipped."""
    with zipfile.ZipFile(path) if zipfile.is_zipfile(path) else nullcontext() as archive:
        size = sum(member.file_size for member in archive.infolist()) if archive else path.stat().st_size
        check_size(path, size, MAX_LOADED_BYTES, "Save it as CSV, which is read a row at a time.")
        for rows, columns in extents(archive) if archive else ():
            check_extent(path, rows, columns, size)
    return size


def _has_raw_formulas(path: Path) -> bool:
    """pandas takes any text that starts with "=" for a formula, and leaves it to Excel to work out a value."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        uncalculated = "xl/workbook.xml" in names and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        return uncalculated and any(b"<f>" in archive.read(name) for name in names if name.startswith("xl/worksheets/"))


def _read_formulas(path: Path, sheets: dict[str, list[list[Any]]]) -> None:
    """Put their text in place of the empty or zero value that they were saved with."""
    import openpyxl

    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True)) as book:
        for name, grid in sheets.items():
            book[name].reset_dimensions()  # Or a far cell that only has a style would pad every row up to it.
            rows = enumerate(book[name].iter_rows(min_row=1, min_col=1))
            formulas = (
                (row, at, cell) for row, cells in rows for at, cell in enumerate(cells) if cell.data_type == "f"
            )
            for row, at, cell in formulas:
                grid += [[] for _ in range(row + 1 - len(grid))]
                grid[row] += [""] * (at + 1 - len(grid[row]))
                grid[row][at] = grid[row][at] or cell.value
            width = max(map(len, grid), default=0)
            for cells in grid:
                cells += [""] * (width - len(cells))
