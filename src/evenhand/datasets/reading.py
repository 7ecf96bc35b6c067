"""Choosing the reader for a file."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.datasets.columns import Wanted
from evenhand.datasets.grids import read_delimited, read_workbook
from evenhand.datasets.objects import read_json
from evenhand.datasets.source import MAX_STREAMED_BYTES, check_size, encoding_of
from evenhand.datasets.table import Table

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")


def read_table(path: str | PathLike[str], required: Sequence[str] = (), optional: Sequence[str] = ()) -> Table:
    """Open a file that has at least one row. The columns asked for go by the names given here."""
    path = Path(path)
    try:
        table = _open(path, Wanted(required, optional))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeError:
        raise InputError(f"{path} is not all in one encoding. Save it as UTF-8.") from None
    if next(iter(table), None) is None:
        raise InputError(f"{path} has a header but no rows.")
    return table


def _open(path: Path, wanted: Wanted) -> Table:
    check_size(path, path.stat().st_size, MAX_STREAMED_BYTES, "Split it into smaller files.")
    if not path.is_file():
        raise InputError(f"{path} is a folder or a pipe, not a file.")
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS or _starts_with(path, b"PK\x03\x04"):
        return read_workbook(path, wanted)
    encoding = encoding_of(path)
    if suffix in JSON or _starts_with(path, b'{"', b"[{"):
        return read_json(path, encoding, wanted)
    return read_delimited(path, encoding, wanted)


def _starts_with(path: Path, *marks: bytes) -> bool:
    with path.open("rb") as file:
        return b"".join(file.read(64).split()).startswith(marks)
