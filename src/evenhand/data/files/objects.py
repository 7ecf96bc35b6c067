"""JSON and JSON Lines: an object a row."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from evenhand.core.advice import option
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.data.files.cells import parse_json
from evenhand.data.files.columns import Columns
from evenhand.data.files.paths import finder, suggestions
from evenhand.data.files.rows import Fault, Sheet, row_error
from evenhand.data.files.source import MAX_LOADED_BYTES, MAX_ROW_CHARACTERS, TOO_LONG, check_size, lines_of

MAX_NESTING = 200
"""The parser's own limit."""
MAX_KEYS = 10_000

Objects = Callable[[], Iterator[tuple[int, Any]]]


def read_json(path: Path, encoding: str, expected: Columns, rows: str | None) -> Sheet:
    lines = _is_lines(path, encoding)
    objects = _lines(path, encoding) if lines else _document(path, encoding, None if rows else expected)
    return sheet_of_objects(str(path), _within(str(path), objects, rows) if rows else objects)


def sheet_of_objects(name: str, objects: Objects) -> Sheet:
    def records() -> Iterator[tuple[int, Any]]:
        for number, each in objects():
            if type(each) is not dict and not isinstance(each, Mapping | Fault):
                yield number, Fault(f"expected an object, but found {shorten(as_text(each), 40)!r}.")
            elif each:
                yield number, each

    keys: dict[Any, Any] = {}
    for number, each in records():  # A key may first appear in the last row.
        keys.update(() if isinstance(each, Fault) else each)
        if len(keys) > MAX_KEYS:
            raise row_error(name, number, f"the rows have more than the limit of {MAX_KEYS:,} different keys.")
    if not keys:
        fault = next(records(), None)
        raise row_error(name, *fault) if fault else InputError(f"{name} has no rows.")
    return Sheet(name, {str(key): key for key in keys}, records)


def _within(name: str, documents: Objects, rows: str) -> Objects:
    """The rows at a path in the document or, in JSON Lines, in each line."""
    find = finder(rows)

    def found() -> Iterator[Any]:
        for _, document in documents():
            there = document if isinstance(document, Fault) else find(document)
            yield from there if isinstance(there, list) else [] if there is None else [there]

    if next(found(), None) is None:
        whole = sheet_of_objects(name, lambda: ((at, each) for at, each in documents() if isinstance(each, dict)))
        raise InputError(f"{name}: the path {rows!r} to the rows matches nothing.{suggestions(whole)}")
    return lambda: enumerate(found(), 1)


def _is_lines(path: Path, encoding: str) -> bool:
    """People give either form either suffix. Only JSON Lines has more after a line that is a whole object."""
    with path.open(encoding=encoding) as file:
        lines = filter(None, map(str.strip, iter(partial(file.readline, MAX_ROW_CHARACTERS + 100), "")))
        first, rest = next(lines, ""), next(lines, "")
    if not first.startswith("{"):
        return False
    try:
        parse_json(first)
    except ValueError:
        return path.suffix.lower() != ".json" and first.strip() != "{"
    return bool(rest)


def _lines(path: Path, encoding: str) -> Objects:
    def objects() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(lines_of(path, encoding), 1):
            try:
                yield number, parse_json(line)
            except ValueError as error:
                if line.strip():
                    yield number, Fault(_cause(error).replace("line 1 ", ""))

    return objects


def _document(path: Path, encoding: str, expected: Columns | None) -> Objects:
    """Its rows or, with nothing `expected`, the document whole."""
    check_size(path, path.stat().st_size, MAX_LOADED_BYTES, "Save it as JSON Lines, which is read a row at a time.")
    text = path.read_text(encoding=encoding)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    if text.lstrip().startswith(("//", "/*", "#")):
        raise InputError(f"{path} starts with a comment, which JSON does not allow. Delete it.")
    try:
        rows = _unwrap(path, parse_json(text), expected) if expected else [parse_json(text)]
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: {_cause(error)}") from None
    if expected and len(text) > MAX_ROW_CHARACTERS:
        for number, row in enumerate(rows, 1):
            if len(as_text(row)) > MAX_ROW_CHARACTERS:
                raise row_error(path, number, TOO_LONG)
    return lambda: enumerate(rows, 1)


def _unwrap(path: Path, document: Any, expected: Columns) -> list[Any]:
    """The rows of an array, of the array inside an object, or the one row that an object is."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]

    def likeness(row: Mapping[str, Any]) -> int:
        """A whole export may have an id and a model of its own."""
        return len(expected.candidates(row).keys() - {"id", "model"})

    arrays = {key: value for key, value in document.items() if isinstance(value, list)}
    fields = [column for columns in expected.candidates(arrays).values() for column in columns]
    tables = {key: likeness(rows[0]) for key, rows in arrays.items() if rows and isinstance(rows[0], dict)}
    own = likeness({key: value for key, value in document.items() if key not in tables})
    if own and len(arrays) == len(document) > 1 and not tables:
        raise InputError(f"{path} holds an array for each column. Save it as an array of objects, one a row.")
    best = max(tables.values(), default=0)
    choices = [key for key, found in tables.items() if found == best and (found or key not in fields)]
    if not choices or (own and (own >= best or path.suffix.lower() != ".json")):
        return [document]
    if len(choices) > 1:
        raise InputError(
            f"{path}: {' and '.join(map(repr, choices))} could each hold the rows. Choose with {option('rows')}."
        )
    return arrays[choices[0]]


def _cause(error: ValueError) -> str:
    return "not valid JSON: " + re.sub(
        "recursion limit exceeded", f"nested over the limit of {MAX_NESTING} levels", f"{error}."
    )
