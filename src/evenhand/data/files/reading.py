"""Opening a source (a file, several files, rows or a frame), and matching its columns to the fields of a job."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.defaults import LayoutName
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.selection import Where
from evenhand.core.text import listed
from evenhand.data.files.columns import Columns, MissingColumn, UnmatchedField, field_named, fold_name
from evenhand.data.files.formats import read_file
from evenhand.data.files.frames import LazyFrame, is_frame, read_frame
from evenhand.data.files.objects import sheet_of_objects
from evenhand.data.files.paths import suggest_paths
from evenhand.data.files.rows import FILE, Fault, Layout, Row, Rows, Sheet, cells_by_key
from evenhand.data.files.source import MAX_LOADED_BYTES, SourceFile, check_size

LIST_FIELDS = ("messages", "completions", "trajectory", "context")
_FILE_KEY = (FILE, 0)  # A tuple, so that it cannot clash with a key or an index of the record's own.

Source = str | PathLike[str] | Iterable[Any] | LazyFrame
"""A path, several paths, mappings, or a pandas or Polars frame."""


class ReadOptions(TypedDict, total=False):
    """The options that say how to read a source. Every job takes them as keyword arguments."""

    from_: LayoutName | None
    """The tool in whose layout the source is, such as "otel"."""
    fields: Mapping[str, str] | None
    """Where each field is: a column, or a JMESPath into the row. An empty path leaves the field out."""
    rows: str | None
    """A JMESPath to the rows in a JSON document."""
    encoding: str | None
    """The encoding of a text file. By default it is detected."""
    skip_invalid: bool
    """Whether a row that cannot be judged is left unscored, and counts against coverage, instead of being an error."""
    blanks: Literal["judge", "skip"]
    """Whether a blank output is judged as a failure, or is skipped as if its row were absent."""
    images: Literal["send", "omit"]
    """Whether a row's images are sent to judges and model targets, or a note is sent in place of each."""
    image_folder: str | PathLike[str] | None
    """A folder in which an image's path may be, besides the file's own."""
    where: Where | None
    """For any column, the value or values that a row must have to be kept."""
    sample: int | None
    """How many independent units to draw at random from those rows. The job's `seed` sets the draw."""
    _seed: int
    """The job's own `seed`, on its way to the draw."""
    _draws_afresh: bool
    """Whether other rows get a fresh `sample`, in place of the same questions."""
    _drawn_first: Callable[[Any], int]
    """For a case, how surely an earlier run's sample had it. The surest are drawn first."""
    _is_gate: bool
    """Whether the job can pass or fail, so that each value of `where` must match a row."""


def refuse_selection(reading: ReadOptions, what: str) -> None:
    """Raise `InputError` if the user asked for only some rows of something that is read whole."""
    if reading.get("where") or reading.get("sample") is not None:
        raise InputError(f"{what} is read whole, so it takes no {option('where')} or {option('sample')}.")


class Dataset:
    """An open source, whose columns a job can inspect before it asks for the rows.

    `expected` only helps to find the header or the rows. Nothing is required of the source until `rows` is called.

    Attributes:
        name: What messages call the source.
        several: Whether the source is more than one file or frame.
    """

    def __init__(self, source: Source, expected: Columns, **reading: Unpack[ReadOptions]) -> None:
        # One judgment imports this package too, and reads no file.
        from evenhand.data.files.layouts.misreading import without_false_friends
        from evenhand.data.files.layouts.sheets import sheet_in_layout
        from evenhand.data.files.layouts.table import LAYOUTS, TOOLS_COLUMNS

        fields = {name.strip(): path.strip() for name, path in (reading.get("fields") or {}).items()}
        layout = reading.get("from_")
        if layout is not None and layout not in LAYOUTS:
            raise InputError(unknown_name("layout", layout, LAYOUTS))
        sheets = _open_sheets(source, TOOLS_COLUMNS if layout else _columns_to_look_for(expected, fields), reading)
        self.name = listed((sheet.name for sheet in sheets), most=3, longest=1000)
        self.several = len(sheets) > 1
        if layout:
            mapped = [sheet_in_layout(layout, sheets, _distinct_names(sheets), expected, fields)]
        else:
            mapped = [without_false_friends(sheet, expected, fields) for sheet in _with_file_columns(sheets)]
        self._sheets = [_without_counts(sheet, expected) for sheet in mapped]
        self._lenient = reading.get("skip_invalid", False)

    def has(self, *names: str) -> bool:
        """Return whether the source has all these fields: by name, by a synonym, or because the user mapped them."""
        return _has_fields(self._sheets[0], names)

    def refuse_if_only_later(self, *names: str) -> None:
        """Raise `InputError` if a later file has these fields and the first has not, as they would go unread."""
        first, *rest = self._sheets
        later = next((sheet for sheet in rest if _has_fields(sheet, names)), None)
        if later and not _has_fields(first, names):
            cause = f"{later.name} has {' and '.join(names)}, and {first.name} has not."
            raise InputError(f"{cause} Give them to every file, or to none.")

    def is_mapped(self, *names: str) -> bool:
        """Return whether the user has said where each of these fields is."""
        return all(self._sheets[0].mapped_keys.get(name) is not None for name in names)

    def is_named(self, *names: str) -> bool:
        """Return whether there are columns with exactly these names, and the user has not mapped the first name."""
        sheet = self._sheets[0]
        all_present = set(names) <= set(map(fold_name, sheet.column_keys))
        return all_present and not Columns(names[:1]).fits(sheet.mapped_keys)

    def rows(self, columns: Columns) -> Rows:
        """Return the rows, with the columns that are asked for under the names that `columns` gives them.

        Raises:
            InputError: If a required column is missing, the files' columns disagree, or a file has no rows.
        """
        first, *rest = [_layout(sheet, columns) for sheet in self._sheets]
        # Each rater's file may have columns of its own, such as a note.
        are_labels = "label" in columns.names or "covered" in columns.names
        layouts = [first, *(_spelt_like(first, layout, only_fields=are_labels) for layout in rest)]
        for layout in layouts:
            if next(layout.sheet.records(), None) is None:
                raise InputError(f"{layout.sheet.name} has a header but no rows.")
        return Rows(name=self.name, layouts=layouts, lenient=self._lenient)


def read_rows(
    source: Source, required: Sequence[str] = (), optional: Sequence[str] = (), **reading: Unpack[ReadOptions]
) -> Rows:
    """Open a source and return its rows, which must have the `required` columns and may have the `optional` ones."""
    columns = Columns(required, optional)
    dataset = Dataset(source, columns, **reading)
    refuse_selection(reading, dataset.name)
    return dataset.rows(columns)


def _columns_to_look_for(expected: Columns, fields: Mapping[str, str]) -> Columns:
    """Return the columns by which to recognise the header, once the user's mapping is allowed for."""
    already_mapped = expected.candidates(fields)
    required = [name for name in expected.required if name not in already_mapped]
    paths = list(fields.values())
    first_steps = [re.split(r"[.\[]", path)[0].strip('"') for path in paths]
    return Columns(required, [*expected.names, *filter(None, paths + first_steps)])


def _without_counts(sheet: Sheet, expected: Columns) -> Sheet:
    """Stop a column of numbers from being taken for a field that holds a list.

    `turns`, `steps` and `responses` are synonyms of such fields, but a file may use them to say how many there were.
    """
    first_cells = next((cells for _, cells in sheet.records() if not isinstance(cells, Fault)), None)
    first_row = Row(0, first_cells or {}, Layout(sheet, fields={}, others=sheet.column_keys))
    mapped_by_user = expected.candidates(sheet.mapped_keys)
    left_out: dict[str, Any] = {}
    for name, (column, *rivals) in expected.candidates(sheet.column_keys).items():
        if name not in LIST_FIELDS or name in mapped_by_user:
            continue
        is_only_synonym = fold_name(column) != name and not rivals
        if is_only_synonym and (first_row.text(column) or "").strip().isdecimal():
            left_out[name] = None
    return replace(sheet, mapped_keys={**left_out, **sheet.mapped_keys})


def _layout(sheet: Sheet, columns: Columns) -> Layout:
    """Match a sheet's columns to the fields that a job asks for.

    What the user mapped comes first. A mapped name that is not a field makes a further column.
    """
    where = f"{sheet.name}, row {sheet.header_row}" if sheet.header_row else sheet.name
    needed = (*columns.required, "input", "output")  # A judge reads these two wherever there are any.
    if misread := [cause for field, cause in sheet.refusals.items() if field_named(field, needed)]:
        raise InputError(f"{where}: {misread[0]}")
    if "messages" in columns.required and "messages" in sheet.original_keys:  # A job that grades the whole exchange.
        sheet = replace(sheet, column_keys={"messages": sheet.original_keys["messages"], **sheet.column_keys})

    # The user may have mapped a field under one of its synonyms.
    mapped_as = Columns((), columns.names).find(list(sheet.mapped_keys), as_typed("--map", "fields="))
    mapped_fields = {
        field: sheet.mapped_keys[name] for field, name in mapped_as.items() if sheet.mapped_keys[name] is not None
    }
    added_columns = {
        name: key for name, key in sheet.mapped_keys.items() if name not in mapped_as.values() and key is not None
    }
    columns.refuse_near_misses(added_columns)

    still_wanted = Columns(
        required=[field for field in columns.required if field not in mapped_fields],
        optional=[field for field in columns.names if field not in mapped_as],
    )
    try:
        column_of = still_wanted.find(list(sheet.column_keys), where)
    except MissingColumn as error:
        raise UnmatchedField(error.cause, error.field, sheet.advice + suggest_paths(sheet)) from None

    named_fields = {field: sheet.column_keys[column] for field, column in column_of.items()}
    others = {column.strip(): key for column, key in sheet.column_keys.items() if column not in column_of.values()}
    return Layout(sheet, fields=named_fields | mapped_fields, others=others | added_columns)


def _spelt_like(first: Layout, other: Layout, *, only_fields: bool) -> Layout:
    """Return `other` with its further columns spelt as in the first file.

    The two must have the same columns or, with `only_fields`, the same of those that the job asked for.
    """
    first_names = {fold_name(name): name for name in first.keys}
    other_names = {fold_name(name): name for name in other.keys}
    optional = {*first.others, *other.others} if only_fields else set()
    only_in_first = [name for key, name in first_names.items() if key not in other_names and name not in optional]
    only_in_other = [name for key, name in other_names.items() if key not in first_names and name not in optional]
    differences = []
    if only_in_first:
        differences.append(f"only {first.sheet.name} has {listed(map(repr, only_in_first))}")
    if only_in_other:
        differences.append(f"only {other.sheet.name} has {listed(map(repr, only_in_other))}")
    if differences:
        raise InputError(
            f"The files' columns disagree: {', and '.join(differences)}. Make them the same, or run each alone."
        )
    return replace(other, others={first_names.get(fold_name(name), name): key for name, key in other.others.items()})


def _open_sheets(source: Source, expected: Columns, reading: ReadOptions) -> list[Sheet]:
    """Return a sheet for each file or frame of a source, or one sheet for rows that are already in memory."""
    if isinstance(source, Mapping):
        raise InputError("The rows must be a list of dictionaries, a frame or a path, not one dictionary.")
    items = [source] if isinstance(source, str | PathLike | LazyFrame) or is_frame(source) else list(source)
    if not items:
        raise InputError("There are no rows.")
    if isinstance(items[0], Sheet):  # A suite has gathered its own.
        return [items[0]]
    if not all(isinstance(item, str | PathLike) or is_frame(item) for item in items):
        if reading.get("rows"):
            raise InputError("`rows=` says where the rows are in a JSON file, and these are rows already.")
        return [sheet_of_objects("the rows", lambda: enumerate(items, 1))]

    refuse_repeated_files(item for item in items if not is_frame(item))
    in_layout = bool(reading.get("from_"))
    if in_layout:
        _check_held_size([Path(str(item)) for item in items if not is_frame(item)])
    sheets = []
    for number, item in enumerate(items, 1):
        if is_frame(item):
            name = f"frame {number}" if len(items) > 1 else "the frame"
            sheets.append(read_frame(item, name))
        else:
            file = SourceFile(
                path=Path(str(item)),
                expected=expected,
                named_encoding=reading.get("encoding"),
                rows_path=reading.get("rows"),
                whole_documents=in_layout,
            )
            sheets.append(replace(read_file(file), folders={file.path.name: file.path.parent.resolve()}))
    return sheets


def refuse_repeated_files(paths: Iterable[object]) -> None:
    """Raise `InputError` if two paths lead to one file, by any spelling or link."""
    names: dict[object, str] = {}
    for name in map(str, paths):
        try:
            status = Path(name).stat()
        except (OSError, ValueError):  # Its reader says what is wrong with it.
            continue
        # Some network drives give every file the number 0.
        identity = (status.st_dev, status.st_ino or Path(name).resolve())
        if first := names.get(identity):
            raise InputError(f"{first} is given twice{'' if first == name else f': {name} is the same file'}.")
        names[identity] = name


def _check_held_size(paths: Sequence[Path]) -> None:
    """Raise `InputError` if the files of a layout, whose rows are held in memory, are too large."""
    files = [path for path in paths if path.is_file()]
    size = sum(path.stat().st_size for path in files)
    check_size(listed(map(str, files), most=3, longest=1000), size, MAX_LOADED_BYTES, "Export less at a time.")


def _with_file_columns(sheets: Sequence[Sheet]) -> Sequence[Sheet]:
    if len(sheets) == 1:
        return sheets
    return [_with_file_column(sheet, name) for sheet, name in zip(sheets, _distinct_names(sheets), strict=True)]


def _distinct_names(sheets: Sequence[Sheet]) -> list[str]:
    """Return the files' stems or, if two of those are the same, their whole paths."""
    stems = [Path(sheet.name).stem for sheet in sheets]
    return stems if len(set(stems)) == len(stems) else [sheet.name for sheet in sheets]


def _with_file_column(sheet: Sheet, name: str) -> Sheet:
    """Return the sheet with a `file` column that holds this name, unless it has such a column already."""
    if FILE in map(fold_name, sheet.column_keys):
        return sheet

    def records() -> Iterator[tuple[int, Any]]:
        for number, cells in sheet.records():
            if not isinstance(cells, Fault):
                cells = cells_by_key(cells)
                cells[_FILE_KEY] = name
            yield number, cells

    return replace(sheet, column_keys={**sheet.column_keys, FILE: _FILE_KEY}, records=records)


def _has_fields(sheet: Sheet, names: Sequence[str]) -> bool:
    if sheet.left_out & set(names):
        return False
    mapped = [name for name, key in sheet.mapped_keys.items() if key is not None]
    return Columns(names).fits([*mapped, *sheet.column_keys])
