"""Finding fields in nested rows by JMESPath, for the exports that no layout reads."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from evenhand.core.advice import as_typed, field_option
from evenhand.core.decoding import decoded, structure_in
from evenhand.core.errors import InputError
from evenhand.core.text import shorten
from evenhand.data.files.columns import Columns, fold_name
from evenhand.data.files.lone_chats import is_dialogue
from evenhand.data.files.rows import Fault, Sheet, cells_by_key
from evenhand.data.values import to_builtin

MAX_SUGGESTED_DEPTH = 6
MAX_SUGGESTIONS = 8


def compile_path(path: str) -> Callable[[Any], Any]:
    """Return a function that looks up a JMESPath in a value, and raises `InputError` if the path does not work.

    Paths may call one extra function, `from_json(text)`, for exports that keep JSON in a string.
    """
    import jmespath
    from jmespath.exceptions import JMESPathError
    from jmespath.functions import Functions, signature

    class ExtraFunctions(Functions):
        """JMESPath's functions, with `from_json` added."""

        @signature({"types": ["string", "null", "object", "array"]})
        def _func_from_json(self, text: Any) -> Any:
            return decoded(text)

    try:
        expression = jmespath.compile(path)
    except (JMESPathError, RecursionError) as error:
        raise _path_error(path, error) from None
    options = jmespath.Options(custom_functions=ExtraFunctions())

    def search(data: Any) -> Any:
        try:
            return expression.search(data, options)
        except (JMESPathError, TypeError) as error:
            raise _path_error(path, error) from None

    return search


def _path_error(path: str, error: Exception) -> InputError:
    first_line = str(error).partition("\n")[0].rstrip(":")
    return InputError(f"{path!r} is neither a column nor a JMESPath that works here: {shorten(first_line, 200)}.")


def map_fields(sheet: Sheet, fields: Mapping[str, str]) -> Sheet:
    """Apply the user's `fields` to a sheet, and return it with its `mapped_keys` filled in.

    A field may be mapped to a column, to a JMESPath, or to an empty path, which leaves it with no column.
    """
    by_folded_name = {fold_name(column): column for column in sheet.column_keys}
    mapped_keys: dict[str, Any] = {}
    used_columns = set()
    searches = {}
    for name, path in fields.items():
        column = path if path in sheet.column_keys else by_folded_name.get(fold_name(path))
        if column:
            mapped_keys[name] = sheet.column_keys[column]
            used_columns.add(column)
        elif path:
            key = (name,)  # A tuple cannot clash with a key or an index of the record's own.
            mapped_keys[name] = key
            searches[key] = compile_path(path)
        else:
            mapped_keys[name] = None

    searched = _with_search_results(sheet, searches) if searches else sheet
    for name, key in mapped_keys.items():
        if key in searches:
            _check_path_matches(sheet, searched, key, fields[name])
    unused = {column: key for column, key in sheet.column_keys.items() if column not in used_columns}
    return replace(searched, column_keys=unused, mapped_keys=mapped_keys)


def _with_search_results(sheet: Sheet, searches: Mapping[Any, Callable[[Any], Any]]) -> Sheet:
    """Return a sheet whose records also hold what each search finds in them, under the search's key."""

    def records() -> Iterator[tuple[int, Any]]:
        for number, cells in sheet.records():
            if not isinstance(cells, Fault):
                row = record_as_object(sheet, cells)
                cells = cells_by_key(cells)
                # A layout's column, such as `output`, may have the name of a key in the tool's own record.
                hidden = {
                    name: cells[key]
                    for name, key in sheet.original_keys.items()
                    if name in sheet.column_keys and key in cells
                }
                try:
                    for key, search in searches.items():
                        value = search(row)
                        if value is None and hidden:
                            value = search(row | hidden)
                        if value is not None:
                            cells[key] = value
                except InputError as error:
                    cells = Fault(str(error))
            yield number, cells

    return replace(sheet, records=records)


def _check_path_matches(sheet: Sheet, searched: Sheet, key: Any, path: str) -> None:
    """Raise `InputError` unless the path has found a value in some record of `searched`, a copy of `sheet`."""
    first_fault = ""
    for _, cells in searched.records():
        if isinstance(cells, Fault):
            first_fault = first_fault or f" {cells}"
        elif key in cells:
            return
    raise InputError(
        f"{sheet.name}: the path {path!r} matches nothing.{first_fault}{sheet.advice}{suggest_paths(sheet)}"
    )


def suggest_paths(sheet: Sheet) -> str:
    """Return lines for an error message that list the paths at which the first rows hold text.

    If the sheet looks like one document with the rows inside it, they also say where those rows are.
    """
    first_records = islice(sheet.records(), 3)
    first_rows = [record_as_object(sheet, cells) for _, cells in first_records if not isinstance(cells, Fault)]
    texts: dict[str, str] = {}
    for row in reversed(first_rows):  # So that the example of each path comes from the earliest row.
        texts.update(islice(texts_by_path(row, ""), 2000))
    # The text to judge tends to be among the longest.
    paths = sorted(texts, key=lambda path: -len(texts[path]))[:MAX_SUGGESTIONS]
    if not paths:
        return ""

    advice = "These paths hold text"
    prefix = ""
    if len(first_rows) == 1 and not sheet.original_keys and (rows_path := _likely_rows_path(paths[0])):
        rows_option = as_typed(f"--rows {rows_path}", f"rows={json.dumps(rows_path)}")
        advice = f"If the rows lie deeper, add {rows_option}. These paths in them hold text"
        prefix = f"{rows_path}[0]."
    lines = [f"\n{advice}, for {field_option('FIELD', 'PATH')}:"]
    for path in paths:
        if path.startswith(prefix):
            lines.append(f"  {path.removeprefix(prefix)}: {shorten(texts[path], 50)!r}")
    if not sheet.original_keys and (chats := _columns_of_messages(first_rows[0])):
        lines.append(f"To judge the conversation in {chats[0]!r}, add {field_option('messages', chats[0])}.")
    return "\n".join(lines)


def _columns_of_messages(row: Mapping[str, Any]) -> list[str]:
    """Return the columns that hold a dialogue under a name that no field has."""
    fields = Columns((), ["messages", "input", "output", "trajectory", "chosen", "rejected"])
    return [column for column, value in row.items() if is_dialogue(value) and not fields.fits([column])]


def _likely_rows_path(text_path: str) -> str | None:
    """Return the path of the array that a text is in, unless that array is nested or looks like a model's reply."""
    array_path, _, inside = text_path.partition("[0].")
    if not inside or "[" in array_path or inside.startswith(("message", "content")):
        return None
    return array_path


def record_as_object(sheet: Sheet, cells: Any, *, decode: bool = True) -> dict[str, Any]:
    """Return a record as a dictionary by column, with only the cells that it has. JSON in a grid's cells is decoded."""
    keys = {**sheet.original_keys, **sheet.column_keys}
    if isinstance(cells, Mapping):
        row = {column: to_builtin(cells[key]) for column, key in keys.items() if key in cells}
    else:
        row = {column: to_builtin(cells[key]) for column, key in keys.items()}
    if sheet.header_row and decode:
        return {column: structure_in(value) for column, value in row.items()}
    return row


def texts_by_path(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each string in a value. Of a list, only the first and last items are searched."""
    if isinstance(value, str) and value.strip():
        yield path, value
    if depth >= MAX_SUGGESTED_DEPTH:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            is_identifier = re.fullmatch(r"[A-Za-z_]\w*", str(key), re.ASCII)
            step = key if is_identifier else json.dumps(str(key))
            item_path = f"{path}.{step}" if path else step
            yield from texts_by_path(item, item_path, depth + 1)
    elif isinstance(value, list) and value:
        yield from texts_by_path(value[0], f"{path}[0]", depth + 1)
        if len(value) > 1:
            yield from texts_by_path(value[-1], f"{path}[-1]", depth + 1)
