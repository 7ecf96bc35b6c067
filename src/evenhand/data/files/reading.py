"""Opening a source: a file, several files, rows or a frame."""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import listed
from evenhand.data.files.columns import Columns, MissingColumn, fold_name
from evenhand.data.files.frames import LazyFrame, is_frame, read_frame, read_parquet
from evenhand.data.files.grids import read_delimited
from evenhand.data.files.objects import read_json, sheet_of_objects
from evenhand.data.files.paths import mapped, suggestions
from evenhand.data.files.rows import Fault, Layout, Row, Rows, Sheet
from evenhand.data.files.source import MAX_STREAMED_BYTES, check_size, encoding_of
from evenhand.data.files.workbooks import read_workbook

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")
LISTS = ("messages", "completions", "trajectory", "context")
FILE = "file"
"""The column that says which of several files a row is from."""

Source = str | PathLike[str] | Iterable[Any] | LazyFrame
"""A path, several paths, mappings, or a pandas or Polars frame."""


class ReadOptions(TypedDict, total=False):
    """How to read a source. Every job takes these as keyword arguments."""

    fields: Mapping[str, str] | None
    """Where a field is: a column, or a JMESPath into the row."""
    rows: str | None
    """Where the rows are in a JSON document."""
    encoding: str | None
    skip_invalid: bool
    """A row that cannot be judged is unscored, and counts against coverage."""
    blanks: Literal["judge", "skip"]


class Dataset:
    """A source that is open. `expected` only helps to find the header or the rows in it."""

    def __init__(self, source: Source, expected: Columns, **reading: Unpack[ReadOptions]) -> None:
        fields = {name.strip(): path.strip() for name, path in (reading.get("fields") or {}).items()}
        roots = [*fields.values(), *(re.split(r"[.\[]", path)[0].strip('"') for path in fields.values())]
        given = expected.candidates(fields)
        hint = Columns(
            [name for name in expected.required if name not in given], [*expected.names, *filter(None, roots)]
        )
        sheets = _sheets(source, hint, reading)
        self.name = listed((sheet.name for sheet in sheets), 3, 1000)
        self.several = len(sheets) > 1
        self._sheets = [_without_counts(mapped(sheet, fields), expected) for sheet in sheets]
        self._lenient = reading.get("skip_invalid", False)

    def has(self, *names: str) -> bool:
        sheet = self._sheets[0]
        given = [name for name, place in sheet.mapped.items() if place is not None]
        unmapped = sheet.mapped.keys() - given
        return Columns(names).fits([*given, *sheet.places]) and not unmapped & set(names)

    def is_mapped(self, *names: str) -> bool:
        return all(self._sheets[0].mapped.get(name) is not None for name in names)

    def is_named(self, *names: str) -> bool:
        """Whether columns have these very names, and the user has mapped none of them."""
        sheet = self._sheets[0]
        return set(names) <= set(map(fold_name, sheet.places)) and not Columns(names[:1]).fits(sheet.mapped)

    def rows(self, columns: Columns) -> Rows:
        """At least one row. The columns asked for go by the names given there."""
        first, *rest = (_layout(sheet, columns) for sheet in self._sheets)
        rows = Rows(self.name, [first, *(_matched(first, each) for each in rest)], self._lenient)
        for layout in rows.layouts:
            if next(layout.sheet.records(), None) is None:
                raise InputError(f"{layout.sheet.name} has a header but no rows.")
        return rows


def read_rows(
    source: Source, required: Sequence[str] = (), optional: Sequence[str] = (), **reading: Unpack[ReadOptions]
) -> Rows:
    columns = Columns(required, optional)
    return Dataset(source, columns, **reading).rows(columns)


def _without_counts(sheet: Sheet, expected: Columns) -> Sheet:
    """`turns`, `steps` or `responses` may say how many there were. Then it is not the field that lists them."""
    first = next((cells for _, cells in sheet.records() if not isinstance(cells, Fault)), None)
    row = Row(0, first or {}, Layout(sheet, {}, sheet.places))
    counts = [
        name
        for name, (column, *rivals) in expected.candidates(sheet.places).items()
        if name in LISTS and fold_name(column) != name and not rivals and (row.text(column) or "").strip().isdecimal()
    ]
    return replace(
        sheet, mapped={**dict.fromkeys(set(counts) - set(expected.candidates(sheet.mapped))), **sheet.mapped}
    )


def _layout(sheet: Sheet, columns: Columns) -> Layout:
    """What the user mapped comes first. A mapped name that is no field makes a further column."""
    where = sheet.name + (f", row {sheet.header}" if sheet.header else "")
    given = Columns((), columns.names).find(list(sheet.mapped), as_typed("--map", "fields"))
    extra = {name: place for name, place in sheet.mapped.items() if name not in given.values() and place is not None}
    columns.refuse_near_misses(extra)
    unmapped = [name for name in columns.required if sheet.mapped.get(given.get(name, "")) is None]
    rest = Columns(unmapped, [name for name in columns.names if name not in given])
    try:
        found = rest.find(list(sheet.places), where)
    except MissingColumn as error:
        raise InputError(f"{error}{suggestions(sheet)}") from None
    fields = {name: sheet.places[column] for name, column in found.items()}
    fields |= {name: sheet.mapped[key] for name, key in given.items() if sheet.mapped[key] is not None}
    others = {column.strip(): place for column, place in sheet.places.items() if column not in found.values()}
    return Layout(sheet, fields, others | extra)


def _matched(first: Layout, other: Layout) -> Layout:
    """With its further columns spelt as the first file spells them."""
    ours, theirs = ({fold_name(name): name for name in each.keys} for each in (first, other))
    if ours.keys() != theirs.keys():
        only = [
            f"only {layout.sheet.name} has {listed(repr(own[key]) for key in own if key not in rival)}"
            for layout, own, rival in ((first, ours, theirs), (other, theirs, ours))
            if own.keys() - rival.keys()
        ]
        raise InputError(f"The files' columns disagree: {', and '.join(only)}. Make them the same, or run each alone.")
    return replace(other, others={ours[fold_name(name)]: place for name, place in other.others.items()})


def _sheets(source: Source, expected: Columns, reading: ReadOptions) -> list[Sheet]:
    if isinstance(source, Mapping):
        raise InputError("The rows must be a list of dictionaries, a frame or a path, not one dictionary.")
    given = [source] if isinstance(source, str | PathLike | LazyFrame) or is_frame(source) else list(source)
    if not given:
        raise InputError("There are no rows.")
    if not all(isinstance(each, str | PathLike) or is_frame(each) for each in given):
        if reading.get("rows"):
            raise InputError("`rows` says where the rows are in a JSON file, and these are rows already.")
        return [sheet_of_objects("the rows", lambda: enumerate(given, 1))]
    sheets = [
        read_frame(each, f"frame {place}" if len(given) > 1 else "the frame")
        if is_frame(each)
        else _open(Path(str(each)), expected, reading)
        for place, each in enumerate(given, 1)
    ]
    if len(sheets) == 1:
        return sheets
    names = [Path(sheet.name).stem for sheet in sheets]
    if len(set(names)) < len(names):
        names = [sheet.name for sheet in sheets]
    if len(set(names)) < len(names):
        raise InputError(f"{max(names, key=names.count)} is given twice.")
    return list(map(_with_its_name, sheets, names))


def _with_its_name(sheet: Sheet, name: str) -> Sheet:
    def records() -> Iterator[tuple[int, Any]]:
        for number, cells in sheet.records():
            if not isinstance(cells, Fault):
                cells = dict(enumerate(cells) if isinstance(cells, list | tuple) else cells) | {(FILE, 0): name}
            yield number, cells

    taken = FILE in map(fold_name, sheet.places)
    return sheet if taken else replace(sheet, places={**sheet.places, FILE: (FILE, 0)}, records=records)


def _open(path: Path, expected: Columns, reading: ReadOptions) -> Sheet:
    encoding, rows = reading.get("encoding"), reading.get("rows")
    try:
        check_size(path, path.stat().st_size, MAX_STREAMED_BYTES, "Split it into smaller files.")
        if not path.is_file():
            raise InputError(f"{path} is a folder or a pipe, not a file.")
        if _starts_with(path, b"```"):
            raise InputError(f"{path} is inside a Markdown fence. Delete the lines of backticks around it.")
        suffix = path.suffix.lower()
        if suffix in JSON or rows or _starts_with(path, b'{"', b"[{"):
            return read_json(path, _encoding(path, encoding), expected, rows)
        if suffix in WORKBOOKS or _starts_with(path, b"PK\x03\x04"):
            return read_workbook(path, expected)
        if suffix == ".parquet":
            return read_parquet(path)
        return read_delimited(path, _encoding(path, encoding), expected)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not all in one encoding. Name it with {option('encoding')}, or save it as UTF-8."
        ) from None


def _encoding(path: Path, named: str | None) -> str:
    if named is None:
        return encoding_of(path)
    try:
        "".encode(named)
    except LookupError:
        raise InputError(unknown_name("encoding", named, ["utf-8", "utf-16", "cp1252", "cp1251", "cp932"])) from None
    return "utf-8-sig" if codecs.lookup(named).name == "utf-8" else named


def _starts_with(path: Path, *marks: bytes) -> bool:
    with path.open("rb") as file:
        return b"".join(file.read(64).split()).startswith(marks)
