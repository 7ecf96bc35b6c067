"""Writing rows to a file that is whole or absent, and is safe to open in a spreadsheet.

To add a format, write a function that takes a path and the rows, and list it in `WRITERS` under its suffixes.
"""

import csv
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.files.atomic import atomic_write

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?([eE][+-]?\d+)?")

OutputRows = Iterable[Mapping[str, Any]]


def _write_delimited(path: str | PathLike[str], rows: OutputRows, separator: str) -> None:
    # The header comes first, but a column may first appear in the last row, so the rows wait on disk.
    columns: dict[str, int] = {}
    folder = Path(path).resolve().parent
    with (
        atomic_write(path, "utf-8-sig") as file,  # Without a byte-order mark, Excel reads UTF-8 as a legacy encoding.
        tempfile.TemporaryFile("w+", dir=folder, encoding="utf-8") as waiting,
    ):
        for row in rows:
            for column in row:
                columns.setdefault(column, len(columns))
            waiting.write(json.dumps([_safe_cell(row.get(column)) for column in columns]) + "\n")
        waiting.seek(0)
        writer = csv.writer(file, delimiter=separator)
        if columns:
            writer.writerow(map(_safe_cell, columns))
        for cells in map(json.loads, waiting):
            writer.writerow(cells + [""] * (len(columns) - len(cells)))


def _write_json(path: str | PathLike[str], rows: OutputRows) -> None:
    with atomic_write(path) as file:
        file.write("[")
        separator = ""
        for row in rows:
            file.write(f"{separator}\n{as_text(dict(row))}")
            separator = ","
        file.write("\n]\n")


def _write_json_lines(path: str | PathLike[str], rows: OutputRows) -> None:
    with atomic_write(path) as file:
        file.writelines(as_text(dict(row)) + "\n" for row in rows)


WRITERS: dict[str, Callable[[str | PathLike[str], OutputRows], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
"""The writer for each suffix, in lower case."""


def write_rows(path: str | PathLike[str], rows: OutputRows) -> None:
    """Write rows in the format that the path's suffix names. They need not fit in memory."""
    check_writable(path)
    writer = WRITERS[Path(path).suffix.lower()]
    writer(path, rows)


def check_writable(path: str | PathLike[str], *, inputs: Iterable[str | PathLike[str]] = ()) -> None:
    """Raise `InputError` if `write_rows` could not write to the path, or if the path is one of the job's `inputs`.

    A job calls this before it spends any money.
    """
    path = Path(path)
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(WRITERS)}.")
    try:
        if path.exists():
            if not path.is_file() or not os.access(path, os.W_OK):
                raise InputError(f"Cannot write {path}: it is a folder or is read-only.")
            check_not_input(path, inputs)
            _check_replaceable(path)
        if not path.resolve().parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def check_not_input(path: Path, inputs: Iterable[str | PathLike[str]]) -> None:
    """Raise `InputError` if a path that is to be written, in any format, is one of the job's `inputs`."""
    # Unlike `Path.exists`, this does not raise for a name that is too long.
    if os.path.exists(path) and any(os.path.exists(each) and path.samefile(each) for each in inputs):  # noqa: PTH110
        raise InputError(f"Cannot write {path}: it is also an input. Choose another name.")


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


def _safe_cell(value: object) -> str:
    """Return a value as a cell's text, with an apostrophe in front if a spreadsheet would run it as a formula."""
    text = "" if value is None else str(as_text(value))
    return f"'{text}" if looks_like_formula(text) else text


def looks_like_formula(text: str) -> bool:
    """Return whether a spreadsheet could take the text for a formula. A negative number is not one."""
    return bool(_FORMULA.match(text)) and not _NEGATIVE.fullmatch(text)


def flatten_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a row for a flat table: each entry of its `metadata` becomes a column, and lists and objects become JSON.

    An entry that has the name of one of the row's own columns is called `metadata.NAME`.
    """
    fields = {name: value for name, value in row.items() if name != "metadata"}
    flat = dict(fields)
    for name, value in row.get("metadata", {}).items():
        column = f"metadata.{name}" if name in fields else name
        flat[column] = value
    return {name: as_text(value) if isinstance(value, list | dict) else value for name, value in flat.items()}


def holds_objects(path: str | PathLike[str]) -> bool:
    """Return whether a file's format can hold nested values. For one that cannot, use `flatten_row`."""
    return Path(path).suffix.lower() not in (".csv", ".tsv")
