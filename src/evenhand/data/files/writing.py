"""Results as files that are whole or absent, and safe to open in a spreadsheet."""

import csv
import json
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.files.atomic import atomic_write

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?([eE][+-]?\d+)?")

Records = Iterable[Mapping[str, Any]]


def check_writable(path: str | PathLike[str], *, inputs: Iterable[str | PathLike[str]] = ()) -> None:
    """Refuse now what `write_rows` would refuse after the money is spent."""
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(SUFFIXES)}.")
    try:
        if path.exists():
            if not path.is_file() or not os.access(path, os.W_OK):
                raise InputError(f"Cannot write {path}: it is a folder or is read-only.")
            if any(Path(each).exists() and path.samefile(each) for each in inputs):
                raise InputError(f"Cannot write {path}: it is also an input. Choose another name.")
            _check_replaceable(path)
        if not path.resolve().parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _check_replaceable(path: Path) -> None:
    """Refuse a file that another program has locked, as Excel does on Windows. The file is left as it is."""
    real = path.resolve()
    try:
        os.close(os.open(real, os.O_WRONLY))
        real.rename(real)  # Windows refuses this for any open file, even one that may be written to.
    except PermissionError:
        raise InputError(
            f"Cannot write {path}: another program, such as Excel, has it open. Close it, or choose another name."
        ) from None


def write_rows(path: str | PathLike[str], rows: Records) -> None:
    check_writable(path)
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".tsv"):
        # Without a byte-order mark, Excel reads UTF-8 as a legacy encoding.
        with atomic_write(path, "utf-8-sig") as file:
            _write_delimited(file, rows, "," if suffix == ".csv" else "\t", Path(path).resolve().parent)
        return
    with atomic_write(path) as file:
        if suffix == ".json":
            file.write("[")
            file.writelines(f"{',' if place else ''}\n{as_text(dict(row))}" for place, row in enumerate(rows))
            file.write("\n]\n")
        else:
            file.writelines(as_text(dict(row)) + "\n" for row in rows)


def _write_delimited(file: TextIO, rows: Records, separator: str, folder: Path) -> None:
    # The header comes first, but a column may first appear in the last row, so the rows wait on disk.
    columns: dict[str, int] = {}
    with tempfile.TemporaryFile("w+", dir=folder, encoding="utf-8") as waiting:
        for row in rows:
            for column in row:
                columns.setdefault(column, len(columns))
            waiting.write(json.dumps([_cell(row.get(column)) for column in columns]) + "\n")
        waiting.seek(0)
        writer = csv.writer(file, delimiter=separator)
        if columns:
            writer.writerow(map(_cell, columns))
        for cells in map(json.loads, waiting):
            writer.writerow(cells + [""] * (len(columns) - len(cells)))


def _cell(value: object) -> str:
    text = "" if value is None else str(as_text(value))
    return f"'{text}" if looks_like_formula(text) else text


def looks_like_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NEGATIVE.fullmatch(text)


def flatten_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """For a table: each of the row's `metadata` in a column of its own, and lists and objects as JSON."""
    own = {name: value for name, value in row.items() if name != "metadata"}
    further = {f"metadata.{name}" if name in own else name: value for name, value in row.get("metadata", {}).items()}
    return {
        name: as_text(value) if isinstance(value, list | dict) else value for name, value in (own | further).items()
    }


def holds_objects(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() not in (".csv", ".tsv")
