"""JSON and JSON Lines: an object a row."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.datasets.columns import Columns
from evenhand.datasets.rows import Sheet, row_error
from evenhand.datasets.source import MAX_LOADED_BYTES, MAX_ROW_CHARACTERS, TOO_LONG, check_size, lines_of

T = TypeVar("T")
MAX_NESTING = 200
"""The parser's own limit."""
MAX_KEYS = 10_000

Objects = Callable[[], Iterator[tuple[int, Any]]]


def read_json(path: Path, encoding: str, expected: Columns) -> Sheet:
    objects = _lines(path, encoding) if _is_lines(path, encoding) else _document(path, encoding, expected)
    return sheet_of_objects(str(path), objects)


def sheet_of_objects(name: str, objects: Objects) -> Sheet:
    keys: dict[Any, Any] = {}
    for number, each in objects():  # A key may first appear in the last row.
        if type(each) is not dict and not isinstance(each, Mapping):
            raise row_error(name, number, f"expected an object, but found {shorten(as_text(each), 40)!r}.")
        keys.update(each)
        if len(keys) > MAX_KEYS:
            raise row_error(name, number, f"the rows have more than the limit of {MAX_KEYS:,} different keys.")
    if not keys:
        raise InputError(f"{name} has no rows.")
    return Sheet(name, {str(key): key for key in keys}, lambda: (record for record in objects() if record[1]))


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


def _document(path: Path, encoding: str, expected: Columns) -> Objects:
    check_size(path, path.stat().st_size, MAX_LOADED_BYTES, "Save it as JSON Lines, which is read a row at a time.")
    text = path.read_text(encoding=encoding)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    try:
        rows = _unwrap(path, from_json(text), expected)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: {_cause(error)}") from None
    if len(text) > MAX_ROW_CHARACTERS:
        for number, row in enumerate(rows, 1):
            if len(as_text(row)) > MAX_ROW_CHARACTERS:
                raise row_error(path, number, TOO_LONG)
    return lambda: enumerate(rows, 1)


def _unwrap(path: Path, document: Any, expected: Columns) -> list[Any]:
    """The rows of an array, of the array inside an object, or the one row that an object is."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    arrays = {key: value for key, value in document.items() if isinstance(value, list)}
    tables = [key for key, rows in arrays.items() if rows and isinstance(rows[0], dict)]
    fitting = [key for key in tables if expected.fits(arrays[key][0])]
    if expected.fits(document) and not (fitting and expected.required):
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


def read_versioned(path: Path, kind: type[T], format: str, newest: int, noun: str) -> T:
    """One of evenhand's own files, such as a baseline."""
    try:
        check_size(path, path.stat().st_size, MAX_LOADED_BYTES, f"Is it a {noun}?")
        data = json.loads(path.read_bytes())
        if isinstance(data, dict) and isinstance(version := data.get("version"), int) and version > newest:
            raise InputError(f"{path} has version {version}, from a newer evenhand. Upgrade to read it.")
        if (
            not isinstance(data, dict)
            or data.get("format") != format
            or data.get("version") not in range(1, newest + 1)
        ):
            raise InputError(f"{path} is damaged, or is not a {noun}.")
        return TypeAdapter(kind).validate_python(data)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not valid JSON ({error}).") from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
