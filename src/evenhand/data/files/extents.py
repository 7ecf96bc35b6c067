"""How far a workbook's sheets reach. The reader lays out every cell up to the last, even the empty ones."""

import re
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

from evenhand.core.errors import InputError

FREE_CELLS = 1_000_000
_XLSX_CELL = re.compile(rb'r="([A-Z]{1,3})(\d{1,9})"[^<>]*>\s*<(?:\w+:)?(?:v|is|f)[ >]')
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)([\s/>][^<>]*)")
_ODS_REPEAT = re.compile(rb'-repeated="(\d{1,9})"')


def check_extent(path: Path, rows: int, columns: int, size: int) -> None:
    """A sheet that has more cells than its workbook has bytes is nearly all empty."""
    if rows * columns > max(FREE_CELLS, size):
        from openpyxl.utils import get_column_letter

        column = get_column_letter(min(columns, 16_384))
        raise InputError(
            f"{path}: a sheet reaches row {rows:,} and column {column}, but is nearly all empty. "
            "Delete the stray cells outside the table (Ctrl+End goes to the last), or copy the table to a new file."
        )


def extents(archive: zipfile.ZipFile) -> Iterator[tuple[int, int]]:
    """The last row and column that hold something, in each sheet, found without laying it out."""
    for name in archive.namelist():
        if name.startswith("xl/worksheets/"):
            last_rows = {cell[1]: cell[2] for cell in _XLSX_CELL.finditer(archive.read(name))}
            yield max(map(int, last_rows.values()), default=0), max(map(_column_number, last_rows), default=0)
        elif name == "content.xml":
            yield from _ods_extents(archive.read(name))


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _ods_extents(content: bytes) -> Iterator[tuple[int, int]]:
    row = column = rows = columns = 0
    for tag, attributes in (each.groups() for each in _ODS_TAG.finditer(content)):
        count = int(repeat[1]) if (repeat := _ODS_REPEAT.search(attributes)) else 1
        if tag == b"table":
            yield rows, columns
            row = rows = columns = 0
        elif tag == b"table-row":
            row, column = row + count, 0
        else:
            column += count
            if b"value-type" in attributes:
                rows, columns = row, max(columns, column)
    yield rows, columns
