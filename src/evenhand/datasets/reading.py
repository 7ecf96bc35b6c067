"""Choosing the reader for a source."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.datasets.columns import Columns
from evenhand.datasets.grids import read_delimited, read_workbook
from evenhand.datasets.objects import read_json, sheet_of_objects
from evenhand.datasets.rows import Layout, Rows, Sheet
from evenhand.datasets.source import MAX_STREAMED_BYTES, check_size, encoding_of

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")

Source = str | PathLike[str] | Iterable[Mapping[str, Any]]


class Dataset:
    """A source that is open. `expected` only helps to find the header or the rows in it."""

    def __init__(self, source: Source, expected: Columns) -> None:
        if isinstance(source, str | PathLike):
            self._sheet = _open(Path(source), expected)
        else:
            rows = list(source)
            self._sheet = sheet_of_objects("the rows", lambda: enumerate(rows, 1))
        self.name = self._sheet.name
        self.header = list(self._sheet.places)

    def has(self, *names: str) -> bool:
        return Columns(names).fits(self.header)

    def rows(self, columns: Columns) -> Rows:
        """At least one row. The columns asked for go by the names given there."""
        sheet = self._sheet
        found = columns.find(self.header, sheet.name + (f", row {sheet.header}" if sheet.header else ""))
        fields = {name: sheet.places[column] for name, column in found.items()}
        others = {column.strip(): place for column, place in sheet.places.items() if column not in found.values()}
        rows = Rows(self.name, [Layout(sheet, others | fields, tuple(others))])
        if next(iter(rows), None) is None:
            raise InputError(f"{self.name} has a header but no rows.")
        return rows


def read_rows(source: Source, required: Sequence[str] = (), optional: Sequence[str] = ()) -> Rows:
    columns = Columns(required, optional)
    return Dataset(source, columns).rows(columns)


def _open(path: Path, expected: Columns) -> Sheet:
    try:
        check_size(path, path.stat().st_size, MAX_STREAMED_BYTES, "Split it into smaller files.")
        if not path.is_file():
            raise InputError(f"{path} is a folder or a pipe, not a file.")
        suffix = path.suffix.lower()
        if suffix in WORKBOOKS or _starts_with(path, b"PK\x03\x04"):
            return read_workbook(path, expected)
        encoding = encoding_of(path)
        if suffix in JSON or _starts_with(path, b'{"', b"[{"):
            return read_json(path, encoding, expected)
        return read_delimited(path, encoding, expected)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not all in one encoding. Save it as UTF-8.") from None


def _starts_with(path: Path, *marks: bytes) -> bool:
    with path.open("rb") as file:
        return b"".join(file.read(64).split()).startswith(marks)
