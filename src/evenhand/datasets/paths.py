"""Paths into nested rows, so that other tools' exports need no reader of their own."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import shorten
from evenhand.core.values import builtin
from evenhand.datasets.cells import structure_in
from evenhand.datasets.columns import folded
from evenhand.datasets.rows import Fault, Sheet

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
    columns = {folded(column): column for column in sheet.places} | {column: column for column in sheet.places}
    direct = {name: found for name, path in fields.items() if (found := columns.get(path, columns.get(folded(path))))}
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
    """Where the first rows hold text or, below the top, further rows."""
    texts: dict[str, str] = {}
    tables: list[str] = []
    with suppress(InputError):
        first = [cells for _, cells in islice(sheet.records(), 3) if not isinstance(cells, Fault)]
        for path, value in (each for cells in first for each in islice(_walk(_whole(sheet, cells), ""), 2000)):
            if isinstance(value, str) and value.strip():
                texts.setdefault(path, value)
            elif (
                len(first) == 1 and "[" not in path and isinstance(value, list) and value and isinstance(value[0], dict)
            ):
                tables.append(path)
    # Judged text tends to be the longest.
    longest = sorted(texts, key=lambda path: -len(texts[path]))[:MOST_SUGGESTED]
    lines = "".join(f"\n  {path}: {shorten(texts[path], 50)!r}" for path in longest)
    said = f"\nThese paths hold text, for --map FIELD=PATH (in Python, fields=):{lines}" if lines else ""
    return said + (f"\nIf the rows are further in, add --rows {tables[0]} (in Python, rows=)." if tables else "")


def _whole(sheet: Sheet, cells: Any) -> dict[str, Any]:
    keyed = isinstance(cells, Mapping)
    whole = {column: builtin(cells.get(at) if keyed else cells[at]) for column, at in sheet.places.items()}
    return {column: structure_in(value) for column, value in whole.items()} if sheet.header else whole


def _walk(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    yield path, value
    if depth < DEEPEST and isinstance(value, dict):
        for key, each in value.items():
            name = key if re.fullmatch(r"[A-Za-z_]\w*", str(key), re.ASCII) else json.dumps(str(key))
            yield from _walk(each, f"{path}.{name}" if path else name, depth + 1)
    elif depth < DEEPEST and isinstance(value, list) and value:
        for place in [0, -1][: len(value)]:
            yield from _walk(value[place], f"{path}[{place}]", depth + 1)
