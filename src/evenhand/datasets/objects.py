"""JSON and JSON Lines: an object a row."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.datasets.columns import Wanted
from evenhand.datasets.source import MAX_LOADED_BYTES, MAX_ROW_CHARACTERS, TOO_LONG, check_size, lines_of
from evenhand.datasets.table import Row, Table, row_error

MAX_NESTING = 200
"""The parser's own limit."""
MAX_KEYS = 10_000

Objects = Callable[[], Iterator[tuple[int, Any]]]


def read_json(path: Path, encoding: str, wanted: Wanted) -> Table:
    objects = _lines(path, encoding) if _is_lines(path, encoding) else _document(path, encoding, wanted)
    written: dict[str, Any] = {}
    for number, each in objects():  # A key may first appear in the last row.
        if type(each) is not dict:
            raise row_error(path, number, f"expected an object, but found {shorten(as_text(each), 40)!r}.")
        written |= each
        if len(written) > MAX_KEYS:
            raise row_error(path, number, f"the rows have more than the limit of {MAX_KEYS:,} different keys.")
    if not written:
        raise InputError(f"{path} has no rows.")
    keys = {name: key for key, name in wanted.rename(list(written), str(path)).items()}
    return Table(path, tuple(keys), lambda: (Row(path, number, each, keys) for number, each in objects() if each))


def _is_lines(path: Path, encoding: str) -> bool:
    """People give either form either suffix. Only JSON Lines has more after a line that is a whole object."""
    with path.open(encoding=encoding) as file:
        first, _, rest = file.read(MAX_ROW_CHARACTERS + 100).strip().partition("\n")
    if not first.startswith("{"):
        return False
    try:
        from_json(first)
    except ValueError:
        return path.suffix.lower() != ".json" and first.strip() != "{"
    return bool(rest)


def _lines(path: Path, encoding: str) -> Objects:
    def objects() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(lines_of(path, encoding), 1):
            try:
                yield number, from_json(line)
            except ValueError as error:
                if line.strip():
                    raise row_error(path, number, _cause(error).replace("line 1 ", "")) from None

    return objects


def _document(path: Path, encoding: str, wanted: Wanted) -> Objects:
    check_size(path, path.stat().st_size, MAX_LOADED_BYTES, "Save it as JSON Lines, which is read a row at a time.")
    text = path.read_text(encoding=encoding)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    try:
        rows = _unwrap(path, from_json(text), wanted)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: {_cause(error)}") from None
    if len(text) > MAX_ROW_CHARACTERS:
        for number, row in enumerate(rows, 1):
            if len(as_text(row)) > MAX_ROW_CHARACTERS:
                raise row_error(path, number, TOO_LONG)
    return lambda: enumerate(rows, 1)


def _unwrap(path: Path, document: Any, wanted: Wanted) -> list[Any]:
    """The rows of an array, of the array inside an object, or the one row that an object is."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    arrays = {key: value for key, value in document.items() if isinstance(value, list)}
    tables = [key for key, rows in arrays.items() if rows and isinstance(rows[0], dict)]
    fitting = [key for key in tables if wanted.fits(arrays[key][0])]
    if wanted.fits(document) and not (fitting and wanted.required):
        if len(arrays) == len(document) > 1 and not tables:
            raise InputError(f"{path} holds an array for each column. Save it as an array of objects, one a row.")
        return [document]
    if len(choices := fitting or tables) > 1:
        raise InputError(f"{path}: {' and '.join(map(repr, choices))} could each hold the rows. Keep one.")
    return arrays[choices[0]] if choices else [document]


def _cause(error: ValueError) -> str:
    return "not valid JSON: " + re.sub(
        "recursion limit exceeded", f"nested over the limit of {MAX_NESTING} levels", f"{error}."
    )
