"""Making one sheet of the files of a source that is in a tool's layout."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evenhand.core.defaults import LayoutName
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import as_text, counted, listed, shorten
from evenhand.data.chats.conversations import is_conversation
from evenhand.data.files.columns import Columns, fold_name
from evenhand.data.files.layouts.exchanges import ending_with
from evenhand.data.files.layouts.records import ToolRecord, ToolRecords, ToolRow
from evenhand.data.files.layouts.table import LAYOUTS, layout_advice, layout_of
from evenhand.data.files.objects import MAX_KEYS
from evenhand.data.files.paths import map_fields, record_as_object
from evenhand.data.files.rows import FILE, Fault, Sheet

_FIELDS = Columns(
    (),
    [
        *("id", "prompt_id", "model", "trial", "system", "input", "output", "context", "expected", "trajectory"),
        *("messages", "completions", "chosen", "rejected", "output_a", "output_b", "model_a", "model_b"),
        *("label", "rater", "image", "images", FILE),
    ],
)
_REFERENCE_NAMES = {"expected", "expectedoutput", "expectedanswer", "referenceanswer", "groundtruth"}
"""The names of a reference that can mean nothing else, unlike `target`."""


def sheet_in_layout(
    name: LayoutName, sheets: Sequence[Sheet], short_names: Sequence[str], expected: Columns, fields: Mapping[str, str]
) -> Sheet:
    """Return the rows that a layout makes of the records in some sheets, with the user's `fields` mapped.

    `short_names` has the value of the `file` column for each sheet, which several sheets' rows gain.
    """
    layout = LAYOUTS[name]
    source = listed((sheet.name for sheet in sheets), most=3, longest=1000)
    records = ToolRecords(_records_of(sheets), wants_labels="label" in expected.names)
    mapped = _FIELDS.candidates(fields)
    made = [_with_gap_as_fault(row, mapped) for row in layout.read(records)]
    rows = [*records.faults, *made]
    if not rows:
        raise InputError(f"{source} has nothing to judge as {layout.holds}: no messages, input or output.")
    if all(row.fault for row in rows):
        advice = "" if made else _other_layout(name, sheets[0])
        raise InputError(f"{_place(1, rows[0])}: {rows[0].fault}{advice}")

    caveats = Counter(caveat for row in rows for field, caveat in row.caveats.items() if field not in mapped)
    warn_all(f"In {count:,} of {counted(len(rows), 'row')}, {caveat}" for caveat, count in caveats.items())
    file_names = dict(zip((sheet.name for sheet in sheets), short_names, strict=True)) if len(sheets) > 1 else {}
    named = zip(short_names, sheets, strict=True)
    folders = {short_name: folder for short_name, sheet in named for folder in sheet.folders.values()}
    sheet = map_fields(replace(_sheet_of(source, rows, file_names), folders=folders), fields)
    if "output" in mapped and "trajectory" not in mapped:
        return _with_output_as_last_step(sheet, sheet.mapped_keys[mapped["output"][0]])
    return sheet


def _with_output_as_last_step(sheet: Sheet, output_key: Any) -> Sheet:
    """Return a sheet whose trajectories end with the output that the user chose, and not with the layout's own."""
    steps_key = sheet.column_keys.get("trajectory")

    def records() -> Iterator[tuple[int, Any]]:
        for number, cells in sheet.records():
            if not isinstance(cells, Fault) and output_key in cells and is_conversation(cells.get(steps_key)):
                with suppress(InputError):  # An output that cannot be read is refused by whatever needs it.
                    cells = cells | {steps_key: ending_with(cells[steps_key], cells[output_key])}
            yield number, cells

    return replace(sheet, records=records)


def _with_gap_as_fault(row: ToolRow, mapped: Container[str]) -> ToolRow:
    cause = next((cause for field, cause in row.gaps.items() if field not in mapped), None)
    return replace(row, fault=cause) if cause else row


def _sheet_of(source: str, rows: Sequence[ToolRow], file_names: Mapping[str, str]) -> Sheet:
    columns: dict[str, str] = {}  # The first spelling of each, by its folded name.
    original_keys: dict[str, Any] = {}
    cells: list[Any] = []
    for number, row in enumerate(rows, 1):
        named = _cells(row) | ({FILE: file_names[row.file]} if file_names else {})
        by_key: dict[Any, Any] = {columns.setdefault(fold_name(name), name): cell for name, cell in named.items()}
        by_key |= {original_keys.setdefault(name, (name, "original")): cell for name, cell in row.original.items()}
        cells.append(Fault(row.fault, _place(number, row), by_key) if row.fault else by_key)
        if len(columns) > MAX_KEYS:
            raise InputError(f"{source}: the rows have more than the limit of {MAX_KEYS:,} different columns.")
    return Sheet(
        name=source,
        column_keys={name: name for name in columns.values()},
        records=lambda: enumerate(cells, 1),
        original_keys=original_keys,
        id_key=columns.get("id"),
    )


def _place(position: int, row: ToolRow) -> str:
    place = f"{row.file}, row {row.number or position}"
    id = row.fields.get("id")
    return place if id is None else f"{place} (id {shorten(as_text(id), 60)})"


def _records_of(sheets: Iterable[Sheet]) -> Iterator[ToolRecord | ToolRow]:
    for sheet in sheets:
        for number, cells in sheet.records():
            if isinstance(cells, Fault):
                yield ToolRow(file=sheet.name, number=number, fault=cells)
                continue
            value = record_as_object(sheet, cells)
            if sheet.header_row:  # A grid has no other way to leave a cell out.
                value = {column.strip(): cell for column, cell in value.items() if cell != ""}
            yield ToolRecord(value, sheet.name, number)


def _other_layout(name: LayoutName, sheet: Sheet) -> str:
    """Return advice if the first record looks to be in another layout than the one that was named."""
    record = next(_records_of([sheet]), None)
    likely = layout_of(record.value) if isinstance(record, ToolRecord) else None
    return "" if likely in (None, name) else f" {layout_advice(likely)}"


def _cells(row: ToolRow) -> dict[str, Any]:
    """Return a row's cells. A further column that could be taken for a field becomes `metadata.NAME`."""
    cells = {name: value for name, value in row.fields.items() if value is not None}
    taken = set(map(fold_name, row.fields))
    for name, value in row.columns.items():
        if value is None:
            continue
        if fold_name(name) in _REFERENCE_NAMES and "expected" not in cells:
            cells["expected"] = value
        elif fold_name(name) in taken or _FIELDS.fits([name]):
            cells[f"metadata.{name}"] = value
        else:
            cells[name] = value
    return cells
