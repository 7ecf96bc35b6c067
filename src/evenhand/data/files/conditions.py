"""Keeping the rows that have certain values. A value is what it is to a slice, so a slice's name picks its rows."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from difflib import get_close_matches
from functools import partial
from typing import Any

from evenhand.core.advice import as_typed, option
from evenhand.core.arguments import as_sequence
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.selection import OTHER_VALUES_KEPT, Where, conditions_text
from evenhand.core.text import caseless, listed, shorten
from evenhand.data.files.cells import cell_text, scalar_in, value_names
from evenhand.data.files.columns import fold_name
from evenhand.data.files.paths import compile_path
from evenhand.data.files.rows import Row, Rows
from evenhand.data.values import to_builtin

MOST_VALUES_COUNTED = 1000
"""Only so many of a column's values are remembered, to show the user if a condition matches none."""
_PATH_START = re.compile(r'("[^"]+"|\w+)[.\[]')


class AllowedValues:
    """The values that one column may have.

    Letter case, Unicode form and outer spaces do not count. A list matches by any of its items, and the empty text
    matches a cell with no value. A number or a date also matches by its value, so 1.0 is 1, unless it is held as text.
    """

    def __init__(self, given: Iterable[Any]) -> None:
        self.names = list(dict.fromkeys(name for value in given for name in value_names(to_builtin(value)) or [""]))
        self._for_texts = {caseless(name): name for name in self.names}
        self._for_others = {typed: name for name in self.names for typed in _typed_forms(name)} | self._for_texts

    @classmethod
    def of(cls, column: str, given: Any) -> "AllowedValues":
        """Read one value or several, or raise `InputError` if there is none."""
        given = to_builtin(sorted(given, key=str) if isinstance(given, Set) else given)
        values = as_sequence(given)
        if not values or any(callable(value) or isinstance(value, dict) for value in values):
            raise InputError(f"{option('where')}: give {column!r} a value, or a list of values.")
        return cls(values)

    def found_in(self, value: Any) -> set[str]:
        """Return those of the allowed values that a cell has."""
        found: set[str] = set()
        items = value if isinstance(value, list) else [value]
        for item in items:
            allowed = self._for_texts if isinstance(item, str) else self._for_others
            found.update(allowed[key] for key in map(caseless, value_names(item)) if key in allowed)
        if "" in self._for_texts and not value_names(value):
            found.add("")
        return found


def _typed_forms(name: str) -> Iterator[str]:
    """Yield how a cell is spelt that holds the number or the time which a text names."""
    if (scalar := scalar_in(name)) is not None:
        yield cell_text(scalar)
    else:
        with suppress(ValueError):
            yield caseless(cell_text(datetime.fromisoformat(name)))


@dataclass(slots=True)
class _Condition:
    """One column's condition, and what has been seen in that column."""

    column: str
    read: Callable[[Row], Any]
    allowed: AllowedValues
    is_path: bool
    found: set[str] = field(default_factory=set)
    seen: Counter[str] = field(default_factory=Counter)

    def see(self, row: Row) -> bool:
        """Note a row's value, and return whether it is allowed."""
        value = self.read(row)
        for name in value_names(value) or [""]:
            short = shorten(name, 60)
            if short in self.seen or len(self.seen) < MOST_VALUES_COUNTED:
                self.seen[short] += 1
        found = self.allowed.found_in(value)
        self.found |= found
        return bool(found)

    def check_found(self, table: Rows, *, needs_every_value: bool) -> list[str]:
        """Return a note for each value that no row has. Raise `InputError` if that is all of them, or one is needed."""
        start = f"{table.name}: {option('where')}:"
        if self.is_path and set(self.seen) <= {""}:
            raise InputError(f"{start} the path {self.column!r} matches nothing.")
        absent = [f"{start} {self._no_row_has(name)}" for name in self.allowed.names if name not in self.found]
        if absent and (needs_every_value or not self.found):
            values = (f"{name!r} ({count:,})" for name, count in self.seen.most_common())
            why = " A job that can pass or fail needs a row for each value." if self.found else ""
            raise InputError(f"{absent[0]} Its values are {listed(values, 12, 80)}.{why}")
        return [f"{each} {OTHER_VALUES_KEPT}" for each in absent]

    def _no_row_has(self, name: str) -> str:
        value = shorten(name, 60)
        guess = "".join(f" Did you mean {each!r}?" for each in get_close_matches(value, list(self.seen), n=1))
        return f"no row's {self.column} is {value!r}.{guess}"


@dataclass(frozen=True, slots=True, kw_only=True)
class MatchingRows:
    """The rows of a table that meet some conditions.

    Attributes:
        rows: The table, which now yields only those.
        where: The values that were allowed, under the table's own name for each column.
        count: How many rows meet them.
        source_count: How many rows there are in all.
        notes: A note for each allowed value that no row has.
    """

    rows: Rows
    where: dict[str, list[str]]
    count: int
    source_count: int
    notes: list[str]


def matching_rows(table: Rows, where: Where, *, needs_every_value: bool = False) -> MatchingRows:
    """Read a table through, and return the rows that meet every condition.

    A row of which nothing can be read may be one of them, so it is kept, to be refused or to count against coverage.

    Raises:
        InputError: If there is no such column, or no row meets all the conditions. With `needs_every_value`, also if
            no row has one of the values.
    """
    conditions = _conditions(table, where)
    allowed = {each.column: each.allowed.names for each in conditions}
    source_count = matched = unreadable = 0
    for row, _ in replace(table, lenient=True).marked():
        source_count += 1
        if row.is_unreadable:
            if not table.lenient:
                raise row.error(row.fault or "")
            unreadable += 1
        else:
            verdicts = [condition.see(row) for condition in conditions]
            matched += all(verdicts)
    notes = [note for each in conditions for note in each.check_found(table, needs_every_value=needs_every_value)]
    if conditions and not matched:
        raise InputError(f"{table.name}: no row meets every {option('where')} condition: {conditions_text(allowed)}.")

    def keeps(row: Row) -> bool:
        return row.is_unreadable or all(each.allowed.found_in(each.read(row)) for each in conditions)

    rows = replace(table, keeps=keeps) if conditions else table
    return MatchingRows(rows=rows, where=allowed, count=matched + unreadable, source_count=source_count, notes=notes)


def conditions_on(table: Rows, where: Where) -> Where:
    """Return the conditions that name one of a table's columns as it spells it, and not by a synonym."""
    columns = set(map(fold_name, table.columns))
    return {name: values for name, values in where.items() if fold_name(str(name)) in columns}


def conditions_beside(table: Rows, where: Where, other: Rows) -> Where:
    """Return the conditions that are not for the `other` table alone. One that neither table has is an `InputError`."""
    only_others = conditions_on(other, where).keys() - conditions_on(table, where).keys()
    own = {name: values for name, values in where.items() if name not in only_others}
    for name in own:
        if not _has(table, str(name)):
            raise _unknown_column(table.name, str(name), {*table.columns, *other.columns})
    return own


def _conditions(table: Rows, where: Where) -> list[_Condition]:
    """Return a condition for each column. Two spellings of one column's name allow the values of both."""
    names: dict[str, list[str]] = {}
    for name, given in where.items():
        if not isinstance(name, str) or not _has(table, name):
            raise _unknown_column(table.name, str(name), table.columns)
        names.setdefault(_column(table, name) or name, []).extend(AllowedValues.of(name, given).names)
    conditions = []
    for column, values in names.items():
        is_path = column not in table.columns
        read = partial(_at_path, compile_path(column)) if is_path else partial(_in_column, column)
        conditions.append(_Condition(column, read, AllowedValues(values), is_path))
    return conditions


def _in_column(column: str, row: Row) -> Any:
    return row.typed(column)


def _at_path(search: Callable[[Any], Any], row: Row) -> Any:
    return search(row.as_object())


def _column(table: Rows, name: str) -> str | None:
    with suppress(InputError):
        return table.column(name)
    return None


def _has(table: Rows, name: str) -> bool:
    """Return whether a name is that of a column, or a path that starts at one."""
    if _column(table, name):
        return True
    start = _PATH_START.match(name)
    sheet = table.layouts[0].sheet
    roots = map(fold_name, (*table.columns, *sheet.column_keys, *sheet.original_keys))
    return start is not None and fold_name(start[1].strip('"')) in roots


def _unknown_column(source: str, name: str, columns: Collection[str]) -> InputError:
    if name.endswith(("!", "<", ">", "~")):
        example = as_typed("--where env=prod --where env=test", 'where={"env": ["prod", "test"]}')
        return InputError(f"{option('where')} tests only for equality. To allow several values, write {example}.")
    message = unknown_name("column", name, columns)
    if "Did you mean" in message:
        message += f" The columns are {listed(sorted(columns), 30)}."
    return InputError(f"{source}: {option('where')}: {message}")
