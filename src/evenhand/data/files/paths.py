"""Paths into nested rows, so that other tools' exports need no reader of their own."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.text import shorten
from evenhand.data.advice import map_option
from evenhand.data.files.cells import structure_in
from evenhand.data.files.columns import fold_name
from evenhand.data.files.rows import Fault, Sheet
from evenhand.data.values import to_builtin

DEEPEST, MOST_SUGGESTED = 6, 8


def finder(path: str) -> Callable[[Any], Any]:
    """A JMESPath, with one more function: `from_json(text)`, for exports that keep JSON in a string."""
    import jmespath
    from jmespath.exceptions import JMESPathError
    from jmespath.functions import Functions, signature

    class OwnFunctions(Functions):
        @signature({"types": ["string", "null"]})
        def _func_from_json(self, text: str | None) -> Any:
            return text and structure_in(text)

    def complaint(error: Exception) -> InputError:
        cause = shorten(str(error).partition("\n")[0].rstrip(":"), 200)
        return InputError(f"{path!r} is neither a column nor a JMESPath that works here: {cause}.")

    def find(data: Any) -> Any:
        try:
            return expression.search(data, options)
        except (JMESPathError, TypeError) as error:
            raise complaint(error) from None

    try:
        expression, options = jmespath.compile(path), jmespath.Options(custom_functions=OwnFunctions())
    except (JMESPathError, RecursionError) as error:
        raise complaint(error) from None
    return find


def mapped(sheet: Sheet, fields: Mapping[str, str]) -> Sheet:
    """With each field's column or path in `mapped`. An empty path leaves the field with no column."""
    columns = {fold_name(column): column for column in sheet.places} | {column: column for column in sheet.places}
    direct = {
        name: found for name, path in fields.items() if (found := columns.get(path, columns.get(fold_name(path))))
    }
    finders = {name: finder(path) for name, path in fields.items() if path and name not in direct}

    def records() -> Iterator[tuple[int, Any]]:
        for number, cells in sheet.records():
            if not isinstance(cells, Fault):
                whole = _whole(sheet, cells)
                cells = dict(enumerate(cells) if isinstance(cells, list | tuple) else cells)
                try:
                    cells |= {(name,): found for name, find in finders.items() if (found := find(whole)) is not None}
                except InputError as error:
                    cells = Fault(str(error))
            yield number, cells

    for name in finders:
        faults: list[str] = []
        for _, cells in records():
            if isinstance(cells, Fault):
                faults = faults or [f" {cells}"]
            elif (name,) in cells:
                break
        else:
            raise InputError(
                f"{sheet.name}: the path {fields[name]!r} matches nothing.{''.join(faults)}{suggestions(sheet)}"
            )
    return replace(
        sheet,
        places={column: place for column, place in sheet.places.items() if column not in direct.values()},
        mapped={
            name: sheet.places[direct[name]] if name in direct else (name,) if name in finders else None
            for name in fields
        },
        records=records if finders else sheet.records,
    )


def suggestions(sheet: Sheet) -> str:
    """Where the first rows hold text. In what looks like a document around the rows, also where those are."""
    first = [_whole(sheet, cells) for _, cells in islice(sheet.records(), 3) if not isinstance(cells, Fault)]
    texts = {path: text for row in reversed(first) for path, text in islice(_texts(row, ""), 2000)}
    longest = sorted(texts, key=lambda path: -len(texts[path]))[:MOST_SUGGESTED]  # As judged text tends to be.
    if not longest:
        return ""
    advice, (rows, _, inside) = "These paths hold text", longest[0].partition("[0].")
    if len(first) == 1 and inside and "[" not in rows and not inside.startswith(("message", "content")):
        rows_option = as_typed(f"--rows {rows}", f"rows={rows!r}")
        advice = f"If the rows lie deeper, add {rows_option}. These paths in them hold text"
        texts = {path.removeprefix(f"{rows}[0]."): texts[path] for path in longest if path.startswith(f"{rows}[0].")}
        longest = list(texts)
    lines = "".join(f"\n  {path}: {shorten(texts[path], 50)!r}" for path in longest)
    return f"\n{advice}, for {map_option('FIELD', 'PATH')}:{lines}"


def _whole(sheet: Sheet, cells: Any) -> dict[str, Any]:
    keyed = isinstance(cells, Mapping)
    whole = {column: to_builtin(cells.get(at) if keyed else cells[at]) for column, at in sheet.places.items()}
    return {column: structure_in(value) for column, value in whole.items()} if sheet.header else whole


def _texts(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and value.strip():
        yield path, value
    elif depth < DEEPEST and isinstance(value, dict):
        for key, each in value.items():
            name = key if re.fullmatch(r"[A-Za-z_]\w*", str(key), re.ASCII) else json.dumps(str(key))
            yield from _texts(each, f"{path}.{name}" if path else name, depth + 1)
    elif depth < DEEPEST and isinstance(value, list) and value:
        for place in [0, -1][: len(value)]:
            yield from _texts(value[place], f"{path}[{place}]", depth + 1)
