"""Reading a labels file with the newest answer to each case, even if a spreadsheet has saved an old copy over it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, listed
from evenhand.data.cases.escapes import ESCAPED_COLUMN, unescaped_text
from evenhand.data.files import Row, Rows
from evenhand.data.files.columns import Columns
from evenhand.data.files.rows import Fault, Layout, Sheet, cells_by_key
from evenhand.jobs.labels.backup import (
    OUTPUT_COLUMNS,
    REVISION_COLUMN,
    STATUS_COLUMN,
    AnswerCells,
    AnswerHistory,
    LabelBackup,
    backup_path,
    outputs_hash,
    revision_in,
)
from evenhand.jobs.labels.seen_texts import refuse_changed_texts, respelt_cells
from evenhand.jobs.labels.tables import may_be_resaved, plain_number

_COLUMNS = Columns((), ("id", "label", "covered", "note", "rater", REVISION_COLUMN, ESCAPED_COLUMN, *OUTPUT_COLUMNS))
_MOST_NAMED = 12


def with_newest_answers(table: Rows) -> Rows:
    """Return a table's rows with each label and note as the labelling page last saved it, unless edited since.

    A note names the rows that changed, and any label that has no row to go in. No file is written.

    Raises:
        InputError: If a text is not the one that the rater saw, and cannot be put back, or the backup is another's.
    """
    layouts = [replace(layout, sheet=_newest_sheet(layout.sheet)) for layout in table.layouts]
    for layout in layouts:
        refuse_changed_texts(layout.sheet)
    return replace(table, layouts=layouts)


def _newest_sheet(sheet: Sheet) -> Sheet:
    path = Path(sheet.name)
    backup = LabelBackup.beside(path) if path.name in sheet.folders else None
    if backup is None:
        return sheet
    # The page wrote these columns, whichever ones the user has mapped to the job's fields.
    fields = {name: sheet.column_keys[found[0]] for name, found in _COLUMNS.candidates(sheet.column_keys).items()}
    column = "covered" if "covered" in fields else "label"
    if column not in fields:
        return sheet
    fields = {**sheet.column_keys, **fields}
    layout = Layout(sheet, fields=fields, others={})
    rows = [Row(number, cells, layout) for number, cells in sheet.records() if not isinstance(cells, Fault)]
    if not backup.histories:
        _check_counts(path, rows, column, backup)
        return sheet
    rows_by_key = _rows_by_key(rows, backup)
    if rows_by_key:
        alone = [(key, own[0]) for key, own in rows_by_key.items() if len(own) == 1]
        marks = ((key, revision_in(row), AnswerCells.in_row(row, column)) for key, row in alone)
        backup.refuse_if_anothers(path, (unescaped_text(row, "rater") for row in rows), marks)
    newer = _newer_cells(path, rows_by_key, column, backup)
    for number, case_id in _respelt_ids(rows_by_key, backup):
        newer.setdefault(number, {})["id"] = case_id
    for key, own_rows in rows_by_key.items():
        history = backup.histories[key]
        for row in own_rows:
            cells = dict(respelt_cells(row, history.quantities))
            if history.status and row.has(STATUS_COLUMN) and row.text(STATUS_COLUMN) != history.status:
                cells[STATUS_COLUMN] = history.status
            if cells:
                newer.setdefault(row.number, {}).update(cells)
    _refuse_lost_disputes(path, rows_by_key, backup)

    def records() -> Iterator[tuple[int, Any]]:
        for number, cells in sheet.records():
            if number in newer:
                cells = cells_by_key(cells) | {fields[name]: text for name, text in newer[number].items()}
            yield number, cells

    return replace(sheet, records=records) if newer else sheet


def _refuse_lost_disputes(path: Path, rows_by_key: Mapping[str, list[Row]], backup: LabelBackup) -> None:
    """Refuse settled labels that have lost the row of a disputed case, or the sign that it is still open."""
    lost = []
    for key, history in backup.histories.items() if rows_by_key else ():
        rows = rows_by_key.get(key, [])
        is_marked = any(row.has(STATUS_COLUMN) for row in rows)
        if history.id and (
            (history.status == "disputed" and not is_marked) or (history.status == "settled" and not rows)
        ):
            lost.append(repr(history.id))
    if lost:
        raise InputError(
            f"{path} no longer shows {counted(len(lost), 'disputed case')}: {listed(lost, _MOST_NAMED)}. Without the "
            "hard cases, the figures would be wrong. Run the same `evenhand label --settle` again."
        )


def _respelt_ids(rows_by_key: Mapping[str, list[Row]], backup: LabelBackup) -> Iterator[tuple[int, str]]:
    """Yield the number and the true id of each row whose id a spreadsheet took for a number or a date."""
    for key, rows in rows_by_key.items():
        case_id = backup.histories[key].id or ""
        for row in rows:
            saved = unescaped_text(row, "id")
            if saved and saved != case_id and may_be_resaved(case_id, saved):
                yield row.number, case_id


def _newer_cells(
    path: Path, rows_by_key: Mapping[str, list[Row]], column: str, backup: LabelBackup
) -> dict[int, dict[str, str]]:
    """Return the cells that are out of date, as they should be, by their row's number and their column."""
    if not rows_by_key:  # Another table has taken the file's name.
        return {}
    newer: defaultdict[int, dict[str, str]] = defaultdict(dict)
    contested, absent = [], []
    for key, history in backup.histories.items():
        if history.id is None or key not in backup.answers:
            continue
        answer, own_rows = backup.answers[key], rows_by_key.get(key, [])
        newest = answer.cells
        if len(own_rows) != 1:  # Several rows may be several raters', and which is the page's cannot be told.
            if newest.label and not any(AnswerCells.in_row(row, column).has_label_of(newest) for row in own_rows):
                absent.append(history.id)
            continue
        [row] = own_rows
        cells, revision = AnswerCells.in_row(row, column), revision_in(row)
        edits = history.edits_in(revision, cells)
        if not cells.has_label_of(newest):
            if not edits.label:
                newer[row.number][column] = newest.label
            elif newest.label and revision != history.revision:
                contested.append(row.number)
        note = history.merged_note(revision, cells, answer) if edits.note else answer.note
        if cells.note is not None and not cells.has_note_of(replace(cells, note=note)):
            newer[row.number]["note"] = note

    notes = []
    if newer:
        notes.append(
            f"{path} lacks answers that the labelling page saved, so the page's answers are used in {_named(newer)}. "
            f"To use the file as it is, delete {backup_path(path).name}."
        )
    if contested:
        notes.append(
            f"{path}: a label was typed into an older copy in {_named(contested)}. It is used in place of the page's."
        )
    if absent:
        notes.append(
            f"{path} lacks {counted(len(absent), 'label')} that the labelling page saved, for "
            f"{listed(map(repr, absent), _MOST_NAMED)}. To put them back, run the same `evenhand label` again."
        )
    warn_all(notes)
    return dict(newer)


def _rows_by_key(rows: Sequence[Row], backup: LabelBackup) -> Mapping[str, list[Row]]:
    """Return the rows about each of the backup's cases. Two of a row's id, outputs and revision must agree."""
    keys_by_id: defaultdict[str, set[str]] = defaultdict(set)
    keys_by_outputs: defaultdict[str, set[str]] = defaultdict(set)
    keys_by_revision: defaultdict[str, set[str]] = defaultdict(set)
    for key, history in backup.histories.items():
        if history.id is not None:
            keys_by_id[plain_number(history.id) or history.id].add(key)
            keys_by_outputs[history.outputs].add(key)
            for revision in filter(None, history.copies):
                keys_by_revision[revision].add(key)
    rows_by_key = defaultdict(list)
    for row in rows:
        row_id = unescaped_text(row, "id")
        same_id = keys_by_id[plain_number(row_id) or row_id]
        same_outputs = keys_by_outputs[outputs_hash({name: row.text(name) for name in OUTPUT_COLUMNS})]
        same_revision = keys_by_revision[revision_in(row)]
        keys = (same_revision & same_id) or (same_revision & same_outputs) or (same_id & same_outputs)
        keys = keys or {key for key in same_revision | same_id if _is_respelt(row, backup.histories[key])}
        if len(keys) == 1:
            rows_by_key[keys.pop()].append(row)
    return rows_by_key


def _is_respelt(row: Row, history: AnswerHistory) -> bool:
    """Return whether a row has a case's id and outputs, once what a spreadsheet did to them is undone."""
    row_id = unescaped_text(row, "id")
    cells = {name: row.text(name) for name in OUTPUT_COLUMNS} | dict(respelt_cells(row, history.quantities))
    is_same_id = row_id == history.id or may_be_resaved(history.id, row_id)
    return is_same_id and outputs_hash(cells) == history.outputs and revision_in(row) in ("", *history.copies)


def _check_counts(path: Path, rows: Sequence[Row], column: str, backup: LabelBackup) -> None:
    """Say if a file lacks labels that are in a backup of version 1, which does not know their rows."""
    saved = Counter(answer.cells.label.casefold() for answer in backup.answers.values() if answer.label is not None)
    labels = [AnswerCells.in_row(row, column).label.casefold() for row in rows]
    if lacking := (saved - Counter(labels)).total():
        empty = [row.number for row, label in zip(rows, labels, strict=True) if not label]
        where = f" There is no label in {_named(empty)}." if empty else ""
        note = (
            f"{path} lacks {counted(lacking, 'label')} that the labelling page saved, or has others in their place."
            f"{where} If a spreadsheet saved an old copy, run the same `evenhand label` again."
        )
        warn_all([note])


def _named(numbers: Collection[int]) -> str:
    return f"{counted(len(numbers), 'row')} ({listed(map(str, sorted(numbers)), _MOST_NAMED)})"
