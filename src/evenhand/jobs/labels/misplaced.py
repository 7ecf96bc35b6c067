"""Refusing labels that would be left out unseen: a file or a rater with none, and answers in another column."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from math import prod

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import caseless, counted, listed, shorten
from evenhand.data.case import FIELDS
from evenhand.data.cases.shapes import COLUMNS
from evenhand.data.files import Row, Rows
from evenhand.data.files.columns import UNNAMED, field_named
from evenhand.jobs.labels.backup import GAPS_COLUMN, SIDES_COLUMN, STATUS_COLUMN
from evenhand.jobs.labels.draws import DRAW_COLUMN
from evenhand.jobs.labels.same_cases import RaterRow
from evenhand.jobs.labels.sampling import ANSWERS_COLUMN, ORDER_COLUMN, RESERVED_COLUMNS, ROW_COLUMN
from evenhand.jobs.labels.spellings import looks_like_label

_NEVER_LABELS = (
    *(*FIELDS, *COLUMNS, "id", "prompt_id", "model", "trial", "rater"),
    *(ORDER_COLUMN, DRAW_COLUMN, GAPS_COLUMN, ROW_COLUMN, ANSWERS_COLUMN),
)
_OWN_COLUMNS = (*RESERVED_COLUMNS, GAPS_COLUMN, SIDES_COLUMN, STATUS_COLUMN, "label_score")
_LIKE_LABEL = re.compile(r"label([\s_-].+|\d+)", re.IGNORECASE)
_BY_CHANCE = 0.01
"""A source's own rare flag may happen to be only on unlabelled rows. Below this chance, it is taken for labels."""


def refuse_misplaced_labels(
    tables: Sequence[Rows], rows: Sequence[RaterRow], wanted: Collection[tuple[str, str]], column: str
) -> None:
    """Refuse a file or a named rater with no label, and a rater who answered partly in another column.

    Args:
        tables: The tables of labels.
        rows: All their rows, since a rater is not at fault if `where` keeps only their blank ones.
        wanted: The file and rater of each row that the job keeps. No other is refused.
        column: The column that should hold the labels.
    """
    by_part: defaultdict[tuple[str, str], list[RaterRow]] = defaultdict(list)
    for each in rows:
        by_part[each.part].append(each)
    labelled = [each for each in rows if _cell(each.row, column)]
    if len(labelled) == len(rows):
        return
    files, raters = {each.file for each in labelled}, {each.rater for each in labelled}
    others = [name for table in tables for name in table.columns if not field_named(name, (column, *_NEVER_LABELS))]
    others = list(dict.fromkeys(others))
    is_label = looks_like_label if column == "label" else _item_test(_cell(each.row, column) for each in labelled)
    for (file, rater), own in by_part.items():
        if (file, rater) not in wanted:
            continue
        plain = [each.row for each in own]
        who = plain[0].place[0]
        if file in files and rater != file:
            who += f": the rater {shorten(rater, 60)!r}"
        if file in files and (rater == file or rater in raters):
            _refuse_answers_elsewhere(who, plain, column, others, is_label)
            continue
        filled = [repr(name) for name in others if _answered_in(plain, name, is_label) and not _is_index(plain, name)]
        # With no label anywhere, nobody is left out, and the job says what it can do without labels.
        if labelled or (filled and plain[0].has(column)):
            hint = f" What look like labels are in {listed(filled)}." if filled else ""
            way_out = "leave those rows out" if labelled else "delete that column"
            raise InputError(f"{who} has no labels in `{column}`.{hint} Put the labels in `{column}`, or {way_out}.")


def note_further_labels(tables: Sequence[Rows], rows: Sequence[Row]) -> None:
    """Say that a column such as `label_ben` is not read, since it may be a second rater's."""
    names = dict.fromkeys(name for table in tables for name in table.columns if _LIKE_LABEL.fullmatch(name))
    others = [name for name in names if not field_named(name, _OWN_COLUMNS)]
    if unread := [repr(name) for name in others if _answered_in(rows, name, looks_like_label)]:
        advice = "For several raters, give a file for each, or a row for each rating with a `rater` column."
        warn_all([f"Only `label` is read, and not the labels in {listed(unread)}. {advice}"])


def _refuse_answers_elsewhere(
    who: str, rows: Sequence[Row], column: str, others: Sequence[str], is_label: Callable[[str], bool]
) -> None:
    """Refuse a column that has answers just where the labels are missing. One of the source's has values throughout."""
    blank = [row for row in rows if not _cell(row, column)]
    labelled = [row for row in rows if _cell(row, column)]
    for name in others if blank else ():
        strays = _answered_in(blank, name, is_label)
        beside_labels = [row for row in labelled if is_label(_cell(row, name))] if strays else []
        are_copies = all(caseless(_cell(row, name)) == caseless(_cell(row, column)) for row in beside_labels)
        if not strays or not are_copies or len(beside_labels) == len(labelled):
            continue
        finding = (
            f"{who} has no `{column}` in {counted(len(strays), 'row')} where {name!r} has what looks like one, "
            f"such as row {strays[0].number}."
        )
        unanswered = len(rows) - len(beside_labels)
        if prod((len(blank) - n) / (unanswered - n) for n in range(len(strays))) < _BY_CHANCE:
            raise InputError(f"{finding} Move those to `{column}` or, if they are no labels, clear them.")
        warn_all([f"{finding} Only `{column}` is read."])


def _answered_in(rows: Sequence[Row], name: str, is_label: Callable[[str], bool]) -> list[Row]:
    """Return the rows with a likely label in a column, if most of its filled cells are such."""
    filled = [row for row in rows if _cell(row, name)]
    answered = [row for row in filled if is_label(_cell(row, name))]
    return answered if 2 * len(answered) > len(filled) else []


def _is_index(rows: Sequence[Row], name: str) -> bool:
    return bool(UNNAMED.fullmatch(name)) and len({_cell(row, name) for row in rows}) == len(rows)


def _item_test(labels: Iterable[str]) -> Callable[[str], bool]:
    """Return a function that says whether a cell is an empty list, or names only items that these labels do."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"\w+", caseless(text)))

    known = set[str]().union(*map(words, labels))
    return lambda text: text == "[]" or set() < words(text) <= known


def _cell(row: Row, column: str) -> str:
    return (row.text(column) or "").strip()
