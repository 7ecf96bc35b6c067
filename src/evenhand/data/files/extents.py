"""Measuring how far a workbook's sheets reach, before they are loaded.

The workbook library lays out every cell up to the last, even the empty ones, so one stray cell can use up all memory.
"""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import InputError

ALWAYS_ALLOWED_CELLS = 1_000_000
_XLSX_CELL = re.compile(rb'r="([A-Z]{1,3})(\d{1,9})"[^<>]*>\s*<(?:\w+:)?(?:v|is|f)[ >]')
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)([\s/>][^<>]*)")
_ODS_REPEAT = re.compile(rb'-repeated="(\d{1,9})"')


class Extent(NamedTuple):
    """The numbers of the last row and the last column that hold something in a sheet."""

    rows: int
    columns: int


def check_extent(path: Path, extent: Extent, workbook_bytes: int) -> None:
    """Refuse a large sheet that has more cells than its workbook has bytes. Such a sheet is nearly all empty."""
    if extent.rows * extent.columns > max(ALWAYS_ALLOWED_CELLS, workbook_bytes):
        from openpyxl.utils import get_column_letter

        column = get_column_letter(min(extent.columns, 16_384))
        raise InputError(
            f"{path}: a sheet reaches row {extent.rows:,} and column {column}, but is nearly all empty. "
            "Delete the stray cells outside the table (Ctrl+End goes to the last), or copy the table to a new file."
        )


def extents(archive: zipfile.ZipFile) -> Iterator[Extent]:
    """Yield the extent of each sheet in an .xlsx or .ods file, found by scanning its XML."""
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            yield _xlsx_extent(archive.read(name))
        elif name == "content.xml":
            yield from _ods_extents(archive.read(name))


def _xlsx_extent(sheet: bytes) -> Extent:
    last_row_by_column = {cell[1]: cell[2] for cell in _XLSX_CELL.finditer(sheet)}
    return Extent(
        rows=max(map(int, last_row_by_column.values()), default=0),
        columns=max(map(_column_number, last_row_by_column), default=0),
    )


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _ods_extents(content: bytes) -> Iterator[Extent]:
    row = column = 0
    last_row = last_column = 0
    for match in _ODS_TAG.finditer(content):
        tag, attributes = match.groups()
        repeat = _ODS_REPEAT.search(attributes)
        count = int(repeat[1]) if repeat else 1
        if tag == b"table":
            yield Extent(rows=last_row, columns=last_column)
            row = last_row = last_column = 0
        elif tag == b"table-row":
            row += count
            column = 0
        else:
            column += count
            if b"value-type" in attributes:
                last_row = row
                last_column = max(last_column, column)
    yield Extent(rows=last_row, columns=last_column)
