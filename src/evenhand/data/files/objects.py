"""The reader of JSON and JSON Lines, in which each row is an object."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.decoding import parse_json
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.data.chats.conversations import is_conversation
from evenhand.data.files.columns import Columns
from evenhand.data.files.lone_chats import messages_in_document, messages_in_records, row_of_document
from evenhand.data.files.paths import compile_path, suggest_paths
from evenhand.data.files.rows import Fault, Sheet, row_error
from evenhand.data.files.source import MAX_LOADED_BYTES, MAX_ROW_CHARACTERS, TOO_LONG, SourceFile, check_size, lines_of

MAX_NESTING = 200
"""The JSON parser's own limit."""
MAX_KEYS = 10_000
_PRINTED_OBJECT = re.compile(r"(?<=\n})\s*(?={\n)")
"""The gap between indented objects that follow one another, as OpenTelemetry's console exporter prints them."""

NumberedObjects = Callable[[], Iterator[tuple[int, Any]]]
"""A function that yields each value with its row number, and starts from the beginning at every call."""


def read_json(file: SourceFile) -> Sheet:
    """Read a JSON document or JSON Lines. The content, not the suffix, decides which of the two it is."""
    path = file.path
    encoding = file.find_encoding()
    if _is_json_lines(path, encoding):
        objects = _read_lines(path, encoding)
    else:
        objects = partial(enumerate, _read_document(file, encoding), 1)
    return sheet_of_documents(file, objects)


def sheet_of_documents(file: SourceFile, objects: NumberedObjects) -> Sheet:
    """Return the sheet of a file's objects or, if the user gave a path to the rows, of the rows in them."""
    name = str(file.path)
    may_be_one_chat = not (file.rows_path or file.whole_documents) and file.path.stat().st_size <= MAX_LOADED_BYTES
    if may_be_one_chat and (messages := messages_in_records(name, objects(), file.expected)):
        return sheet_of_objects(name, partial(enumerate, [{"messages": messages}], 1))
    return sheet_of_objects(name, _rows_at(name, objects, file.rows_path) if file.rows_path else objects)


def rows_in_document(file: SourceFile, document: Any) -> list[Any]:
    """Return the rows of a file's one document. If the user gave a path to them, the document stays whole."""
    if isinstance(document, list) and not file.rows_path:
        return document
    if isinstance(document, dict) and not file.rows_path and not file.whole_documents:
        if messages := messages_in_document(document, file.expected):
            return [row_of_document(document, messages, file.expected)]
        return _rows_in_object(file.path, document, file.expected)
    return [document]


def sheet_of_objects(name: str, objects: NumberedObjects) -> Sheet:
    """Return a sheet whose columns are all the keys of the objects. Empty objects are skipped."""

    def records() -> Iterator[tuple[int, Any]]:
        for number, value in objects():
            if is_conversation(value):
                yield number, {"messages": value}
            elif type(value) is not dict and not isinstance(value, Mapping | Fault):
                yield number, Fault(f"expected an object, but found {shorten(as_text(value), 40)!r}.")
            elif value:
                yield number, value

    keys: dict[Any, Any] = {}
    for number, record in records():  # A key may first appear in the last row.
        if not isinstance(record, Fault):
            keys.update(record)
        if len(keys) > MAX_KEYS:
            raise row_error(name, number, f"the rows have more than the limit of {MAX_KEYS:,} different keys.")
    if keys:
        return Sheet(name=name, column_keys={str(key): key for key in keys}, records=records)
    if first := next(records(), None):
        number, fault = first
        raise row_error(name, number, fault)
    raise InputError(f"{name} has no rows.")


def _rows_at(name: str, documents: NumberedObjects, rows_path: str) -> NumberedObjects:
    """Return the rows at a JMESPath in the document or, for JSON Lines, in each line."""
    search = compile_path(rows_path)

    def rows() -> Iterator[Any]:
        for _, document in documents():
            match = document if isinstance(document, Fault) else search(document)
            if isinstance(match, list):
                yield from match
            elif match is not None:
                yield match

    def whole_documents() -> Iterator[tuple[int, Any]]:
        return ((number, document) for number, document in documents() if isinstance(document, dict))

    if next(rows(), None) is None:
        advice = suggest_paths(sheet_of_objects(name, whole_documents))
        raise InputError(f"{name}: the path {rows_path!r} to the rows matches nothing.{advice}")
    return lambda: enumerate(rows(), 1)


def _is_json_lines(path: Path, encoding: str) -> bool:
    """Return whether a file is JSON Lines rather than one document. People give either form either suffix.

    Only JSON Lines has anything after a first line that is a whole object or array.
    """
    with path.open(encoding=encoding) as file:
        lines = iter(partial(file.readline, MAX_ROW_CHARACTERS + 100), "")
        filled_lines = filter(None, map(str.strip, lines))
        first = next(filled_lines, "")
        second = next(filled_lines, "")
    if not first.startswith(("{", "[")):
        return False
    try:
        parse_json(first)
    except ValueError:
        return path.suffix.lower() != ".json" and first.startswith("{") and first != "{"
    return bool(second)


def _read_lines(path: Path, encoding: str) -> NumberedObjects:
    def objects() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(lines_of(path, encoding), 1):
            try:
                yield number, parse_json(line)
            except ValueError as error:
                if line.strip():
                    yield number, Fault(_describe(error).replace("line 1 ", ""))

    return objects


def _read_text(path: Path, encoding: str) -> str:
    check_size(path, path.stat().st_size, MAX_LOADED_BYTES, "Save it as JSON Lines, which is read a row at a time.")
    return path.read_text(encoding=encoding)


def _parse_document(path: Path, text: str) -> Any:
    if not text.strip():
        raise InputError(f"{path} is empty.")
    if text.lstrip().startswith(("//", "/*", "#")):
        raise InputError(f"{path} starts with a comment, which JSON does not allow. Delete it.")
    try:
        return parse_json(text)
    except ValueError as error:
        raise InputError(f"{path}: {_describe(error)}") from None


def _read_document(file: SourceFile, encoding: str) -> list[Any]:
    text = _read_text(file.path, encoding)
    if file.whole_documents and len(printed := _PRINTED_OBJECT.split(text)) > 1:
        return [_parse_document(file.path, each) for each in printed]
    rows = rows_in_document(file, _parse_document(file.path, text))
    if len(text) > MAX_ROW_CHARACTERS and not file.rows_path and not file.whole_documents:
        for number, row in enumerate(rows, 1):
            if len(as_text(row)) > MAX_ROW_CHARACTERS:
                raise row_error(file.path, number, TOO_LONG)
    return rows


def _rows_in_object(path: Path, document: dict[str, Any], expected: Columns) -> list[Any]:
    """Return the array in an object whose items have the most expected fields, or else the object as the one row."""

    def count_fields(row: Mapping[str, Any]) -> int:
        # A whole export may have an id and a model of its own, so those do not mark a row.
        return len(expected.candidates(row).keys() - {"id", "model"})

    arrays = {key: value for key, value in document.items() if isinstance(value, list)}
    fields_in_table = {key: count_fields(rows[0]) for key, rows in arrays.items() if rows and isinstance(rows[0], dict)}
    fields_at_top = count_fields({key: value for key, value in document.items() if key not in fields_in_table})
    only_arrays = len(arrays) == len(document) > 1
    if fields_at_top and only_arrays and not fields_in_table:
        raise InputError(f"{path} holds an array for each column. Save it as an array of objects, one a row.")

    most_fields = max(fields_in_table.values(), default=0)
    choices = [key for key, count in fields_in_table.items() if count == most_fields]
    if not most_fields:  # An array such as `messages` is then a field of the one row.
        named_as_fields = {column for columns in expected.candidates(arrays).values() for column in columns}
        choices = [key for key in choices if key not in named_as_fields]
        if any(is_conversation(arrays[key]) for key in named_as_fields):  # And so is a request's `tools`.
            return [document]
    is_one_row = fields_at_top and (fields_at_top >= most_fields or path.suffix.lower() != ".json")
    if is_one_row or not choices:
        return [document]
    if len(choices) > 1:
        raise InputError(
            f"{path}: {' and '.join(map(repr, choices))} could each hold the rows. "
            f"Choose with {as_typed('--rows', 'rows=')}."
        )
    return arrays[choices[0]]


def _describe(error: ValueError) -> str:
    cause = str(error).replace("recursion limit exceeded", f"nested over the limit of {MAX_NESTING} levels")
    return f"not valid JSON: {cause}."
