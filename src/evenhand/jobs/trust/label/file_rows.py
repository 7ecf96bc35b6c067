"""Reading a labels file back, as people may have left it: each row's case, answer and added columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import caseless, shorten
from evenhand.data.cases.escapes import ESCAPED_COLUMN, unescaped_text
from evenhand.data.files import Row, Rows, read_rows
from evenhand.jobs.labels.backup import (
    OUTPUT_COLUMNS,
    REVISION_COLUMN,
    STATUS_COLUMN,
    AnswerCells,
    LabelValue,
    revision_in,
)
from evenhand.jobs.labels.sampling import ROW_COLUMN, Cells, Pool, PoolRow
from evenhand.jobs.labels.tables import question_key
from evenhand.jobs.trust.label.forms import LabelForm
from evenhand.jobs.trust.label.matching import WrittenFor, match_rows

RATER_COLUMN = "rater"


@dataclass(frozen=True, slots=True, kw_only=True)
class FileRow:
    """One row of a labels file.

    Attributes:
        case: The pool's row that it is about.
        label: Its label as the form spells it.
        cells: Its label and note as they are written.
        revision: The revision that it is a copy of, if it says.
        rater: Whose it is, if it says and a rater was named.
        added: Its cells in any columns that someone added to the file.
    """

    case: PoolRow
    label: LabelValue
    cells: AnswerCells
    revision: str
    rater: str
    added: Cells


def read_file_rows(
    path: Path, pool: Pool[Any], form: LabelForm, rater: str | None, likely: Iterable[PoolRow], written_for: WrittenFor
) -> list[FileRow]:
    """Return a file's rows, and refuse one that is about another case or question, or is another rater's.

    `likely` and `written_for` are as for `match_rows`.
    """
    own_columns = ["note", REVISION_COLUMN, ESCAPED_COLUMN, *form.question_cells]
    if rater:
        own_columns.append(RATER_COLUMN)
    table = _open_table(path, form, own_columns)
    rows = list(table)
    for row in rows:
        if row.text(form.column):
            _check_question(row, form)
            _check_rater(row, rater)
    matches = match_rows(table, rows, pool, likely, written_for)
    found = []
    first_row_numbers: dict[tuple[int, int], int] = {}
    for row, match, label in zip(rows, matches, form.read(rows), strict=True):
        first = first_row_numbers.setdefault(match.place, row.number)
        if first != row.number:
            raise row.error(f"it is the same case as row {first}. Keep one.")
        file_row = FileRow(
            case=match,
            label=label,
            cells=AnswerCells.in_row(row, form.column),
            revision=revision_in(row),
            rater=unescaped_text(row, RATER_COLUMN),
            added={name: unescaped_text(row, name) for name in table.others if name not in match.cells},
        )
        found.append(file_row)
    return found


def is_settled(path: Path) -> bool:
    """Return whether settling wrote a file. A rater may have added a `label_status` of their own."""
    statuses = ("agreed", "one rater", "settled", "disputed")
    try:
        rows = read_rows(path, (), ["id", STATUS_COLUMN, ROW_COLUMN])
        return any(row.text(STATUS_COLUMN) in statuses or row.text(ROW_COLUMN) for row in rows)
    except InputError:  # Reading its labels will say what is wrong.
        return False


def is_same_rater(first: str, second: str) -> bool:
    return caseless(first.strip()) == caseless(second.strip())


def _open_table(path: Path, form: LabelForm, own_columns: list[str]) -> Rows:
    try:
        return read_rows(path, ("id", form.column), (*own_columns, *OUTPUT_COLUMNS))
    except InputError as error:
        raise InputError(f"{error} It was left alone: mend it, or choose another name with --output.") from None


def _check_question(row: Row, form: LabelForm) -> None:
    """Refuse a row whose label answers another question, or is on another scale."""
    for column, expected in form.question_cells.items():
        stated = unescaped_text(row, column)
        if stated and question_key(stated) != question_key(expected or ""):
            raise row.error(
                f"its label answers another question: `{column}` is {shorten(stated, 80)!r}. Give the options "
                "that it was labelled with, or choose another name with --output. If only the wording changed, "
                "delete that column."
            )


def _check_rater(row: Row, rater: str | None) -> None:
    stated = unescaped_text(row, RATER_COLUMN)
    if rater and stated.strip() and not is_same_rater(stated, rater):
        raise row.error(
            f"its label is by {shorten(stated, 60)!r}, not {rater!r}. Give each rater an --output of their own."
        )
