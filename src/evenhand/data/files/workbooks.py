"""The reader of Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.files.cells import cell_text
from evenhand.data.files.columns import Columns
from evenhand.data.files.extents import Extent, check_extent, extents
from evenhand.data.files.grids import HEADER_WITHIN, GridRecords, Header, find_header, sheet_under
from evenhand.data.files.rows import Fault, Sheet
from evenhand.data.files.source import MAX_LOADED_BYTES, SourceFile, check_size

CellGrid = list[list[Any]]
"""The cells of one of a workbook's sheets, row by row."""
_SPANS_ROWS = re.compile(rb'number-rows-spanned="(?!1")')


def read_workbook(file: SourceFile) -> Sheet:
    """Read the one visible sheet of a workbook that has the expected columns. The workbook is held in memory."""
    from python_calamine import CalamineError, CellError

    path = file.path
    try:
        grids = _load_grids(path)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} cannot be opened as a workbook: {error}") from None

    top_rows = []
    for name, grid in grids.items():
        for number, cells in enumerate(grid[:HEADER_WITHIN], 1):
            top_rows.append(Header(number=number, cells=[cell_text(cell) for cell in cells], source=name))
    header = find_header(path, top_rows, file.expected)
    _refuse_rival_sheets(path, header, top_rows, file.expected)
    field_indexes = {header.cells.index(columns[0]) for columns in file.expected.candidates(header.cells).values()}
    width = header.width

    def records() -> GridRecords:
        rows = grids[header.source][header.number - 1 :]
        for number, cells in enumerate(rows, header.number):
            if errors := [index for index in field_indexes if isinstance(cells[index], CellError)]:
                yield number, Fault(f"{header.cells[errors[0]]} holds the error {cells[errors[0]].value}.")
            else:  # Notes beside the table are not part of it.
                yield number, ["" if isinstance(cell, CellError) else cell for cell in cells[:width]]

    return sheet_under(path, header, file.expected, records)


def _refuse_rival_sheets(path: Path, header: Header, top_rows: Sequence[Header], expected: Columns) -> None:
    """Raise `InputError` if more than one sheet has all the fields that the chosen header has."""
    fields = expected.candidates(header.cells).keys()
    names = set()
    for row in top_rows:
        if expected.fits(row.cells) and expected.candidates(row.cells).keys() >= fields:
            names.add(row.source)
    if len(names) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(map(repr, sorted(names)))} each have these columns. "
            "Keep one, or hide the others."
        )


def _load_grids(path: Path) -> dict[str, CellGrid]:
    """Return the cells of each visible worksheet, by its name."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    size = _checked_size(path)
    reads_merges = path.suffix.lower() != ".ods"  # The library cannot read merged cells there.
    if not reads_merges:
        _refuse_merged_rows(path)
    grids = {}
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        for metadata in workbook.sheets_metadata:
            if metadata.visible != SheetVisibleEnum.Visible or metadata.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=reads_merges)
            # An .xls file is not zipped XML, so its extent could not be checked earlier.
            last_row, last_column = sheet.end or (0, 0)
            check_extent(path, Extent(rows=last_row + 1, columns=last_column + 1), size)
            grid: CellGrid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            if reads_merges:
                _fill_merged_cells(grid, sheet.merged_cell_ranges)
            grids[metadata.name] = grid
    if _has_raw_formulas(path):
        _restore_formula_text(path, grids)
    return grids


def _refuse_merged_rows(path: Path) -> None:
    """Raise `InputError` if an .ods file merges a cell down a column, since the lower rows would lose its value."""
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist() and _SPANS_ROWS.search(archive.read("content.xml")):
            raise InputError(f"{path} has cells that are merged down a column. Split them, or save it as .xlsx.")


def _fill_merged_cells(grid: CellGrid, merged_ranges: Any) -> None:
    """Copy each cell that is merged down one column into all its rows, as a prompt beside its answers may be."""
    for (top, left), (bottom, right) in merged_ranges:
        for cells in grid[top + 1 : bottom + 1]:
            if left == right < len(cells):
                cells[left] = grid[top][left]


def _checked_size(path: Path) -> int:
    """Return a workbook's size in bytes once it is unzipped. Refuse one that is too large or nearly all empty."""
    advice = "Save it as CSV, which is read a row at a time."
    if not zipfile.is_zipfile(path):
        size = path.stat().st_size
        check_size(path, size, MAX_LOADED_BYTES, advice)
        return size
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_size(path, size, MAX_LOADED_BYTES, advice)
        for extent in extents(archive):
            check_extent(path, extent, size)
    return size


def _has_raw_formulas(path: Path) -> bool:
    """Return whether a workbook has formulas that were never calculated.

    pandas writes any text that starts with "=" as a formula, and leaves it to Excel to work out a value.
    """
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        uncalculated = "xl/workbook.xml" in names and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        return uncalculated and any(b"<f>" in archive.read(name) for name in names if name.startswith("xl/worksheets/"))


def _restore_formula_text(path: Path, grids: dict[str, CellGrid]) -> None:
    """Put the text of each formula in place of the empty or zero value that it was saved with."""
    import openpyxl

    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True)) as workbook:
        for name, grid in grids.items():
            sheet = workbook[name]
            sheet.reset_dimensions()  # Or a far cell that only has a style would pad every row up to it.
            for row, cells in enumerate(sheet.iter_rows(min_row=1, min_col=1)):
                for column, cell in enumerate(cells):
                    if cell.data_type == "f":
                        _set_if_empty(grid, row, column, cell.value)
            width = max(map(len, grid), default=0)
            for values in grid:
                _pad(values, width)


def _set_if_empty(grid: CellGrid, row: int, column: int, value: object) -> None:
    while len(grid) <= row:
        grid.append([])
    _pad(grid[row], column + 1)
    grid[row][column] = grid[row][column] or value


def _pad(cells: list[Any], width: int) -> None:
    cells.extend([""] * (width - len(cells)))
