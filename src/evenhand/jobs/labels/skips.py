"""Telling the blank rows that people passed over from those that they never reached, in a table sorted in any way."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from evenhand.core.notes import warn_all
from evenhand.core.text import listed
from evenhand.data.files import Rows
from evenhand.jobs.labels.backup import STATUS_COLUMN, LabelBackup
from evenhand.jobs.labels.ratings import RatedCase
from evenhand.jobs.labels.same_cases import RaterRow
from evenhand.jobs.labels.sampling import ORDER_COLUMN, place_in_draw

SKIPPED, MAYBE_SKIPPED, NOT_REACHED = "skipped", "maybe skipped", "unlabelled"
"""What a settled file says of a case with no label. Its raters may have had different draws, so it has no one order."""
ADDED = "added"
"""What it says of a label for a case that no rater reached."""
LATE_START = 10
"""So many rows before a rater's first suggest that they were another rater's part."""


def skipped_ids(
    tables: Sequence[Rows], rows: Sequence[RaterRow], labelled_ids: Collection[str], *, is_draw: bool = True
) -> set[str]:
    """Return the ids that nobody labelled, and that someone may have passed over.

    The draw is in random order, so a row drawn after a rater's last label says nothing, unless the page skipped it.
    Without that order any blank row may be a skip, unless the table may be no draw at all.
    """
    surely, maybe = _sure_and_possible_skips(tables, rows, labelled_ids)
    if is_draw and (files := sorted({each.file for each in maybe if each.id not in surely})):
        note = (
            f"{listed(files)}: with no `{ORDER_COLUMN}` to go by, each blank row counts as skipped. If the labelled "
            "rows were picked at random, leave out of the labels the blank rows that nobody looked at."
        )
        warn_all([note])
    return surely | {each.id for each in maybe if each.id and is_draw}


def blank_statuses(tables: Sequence[Rows], cases: Sequence[RatedCase[Any]]) -> list[str]:
    """Return the status that each case has in a settled file while it has no label."""
    labelled_ids = {each.id for case in cases if case.ratings for each in case.rows if each.id}
    surely, maybe = _sure_and_possible_skips(tables, [each for case in cases for each in case.rows], labelled_ids)
    maybe_ids = {each.id for each in maybe}
    ids_by_case = ({each.id for each in case.rows} for case in cases)
    return [SKIPPED if ids & surely else MAYBE_SKIPPED if ids & maybe_ids else NOT_REACHED for ids in ids_by_case]


def _sure_and_possible_skips(
    tables: Sequence[Rows], rows: Sequence[RaterRow], labelled_ids: Collection[str]
) -> tuple[set[str], list[RaterRow]]:
    """Return the ids that were passed over, and the blank rows of which there is no telling."""
    blank_ids = {each.id for each in rows if each.id and each.id not in labelled_ids}
    surely = blank_ids.intersection(_skipped_on_page(tables))
    maybe: list[RaterRow] = []
    parts = _rows_of_each_rater(rows, blank_ids)
    surely.update(_deleted_by_another(parts, blank_ids))
    for own in parts:
        blanks = [each for each in own if each.id in blank_ids]
        answered = [each for each in own if (each.row.text("label") or "").strip()]
        if all(each.row.text(STATUS_COLUMN) in (SKIPPED, MAYBE_SKIPPED, NOT_REACHED) for each in blanks):
            surely.update(str(each.id) for each in blanks if each.row.text(STATUS_COLUMN) == SKIPPED)
            # Someone who goes on labelling in the settled file may pass over any row that the raters did not reach.
            went_on = any(each.row.text(STATUS_COLUMN) in (NOT_REACHED, ADDED) for each in answered)
            unsure = (MAYBE_SKIPPED, NOT_REACHED) if went_on else (MAYBE_SKIPPED,)
            maybe += [each for each in blanks if each.row.text(STATUS_COLUMN) in unsure]
        elif answered and any(map(_place, own)):
            surely.update(_skipped_by_order(answered, blanks))
        elif answered:
            maybe += blanks
    return surely, maybe


def _rows_of_each_rater(rows: Sequence[RaterRow], blank_ids: Collection[str]) -> list[list[RaterRow]]:
    """Return each rater's rows of each file. Blank rows with no name may be anyone's, so go with all its labels."""
    by_part = defaultdict(list)
    for each in rows:
        by_part[each.part].append(each)
    nameless = {each.file: by_part[each.part] for each in rows if each.rater == each.file and each.id in blank_ids}
    for each in rows:
        if each.file in nameless and each.rater != each.file and each.id not in blank_ids:
            nameless[each.file].append(each)
    return list(by_part.values())


def _deleted_by_another(parts: Sequence[Sequence[RaterRow]], blank_ids: Collection[str]) -> Iterator[str]:
    """Yield the ids of a rater's blank rows that another, who had mostly the same rows, deleted and went past."""
    numbered = [{(_place(each), each.id) for each in own if _place(each)} for own in parts]
    with_blanks = [rows for rows in numbered if any(row_id in blank_ids for _, row_id in rows)]
    for own, own_rows in zip(parts, numbered, strict=True):
        places = [place for each in own if (each.row.text("label") or "").strip() and (place := _place(each))]
        first, last = min(own_rows, default=(0,), key=lambda row: row[0])[0], max(places, default=0)
        start = first if first > LATE_START else 0
        for rows in with_blanks:
            if 2 * len(own_rows & rows) > len(own_rows):
                absent = rows - own_rows
                yield from (str(row_id) for place, row_id in absent if start < place < last and row_id in blank_ids)


def _skipped_by_order(answered: Sequence[RaterRow], blanks: Sequence[RaterRow]) -> list[str]:
    """Return the ids of one rater's blank rows that were drawn before their last label."""
    file, rater = answered[0].part
    if rater != file and all(each.rater == rater for each in answered):
        file = f"{file} ({rater})"
    places = [_place(each) or math.inf for each in answered]
    first, last = min(places), max(places)
    if last == math.inf:
        warn_all([f"{file} lacks the `{ORDER_COLUMN}` of some labels, so each blank row counts as skipped."])
    elif (earlier := sum(_place(each) < first for each in blanks)) >= LATE_START:
        note = (
            f"{file} has its first label at `{ORDER_COLUMN}` {first}, so {earlier:,} earlier rows count as skipped. "
            "If raters split one sample, delete from each one's file the rows that were not theirs to label."
        )
        warn_all([note])
    return [str(each.id) for each in blanks if _place(each) <= last]


def _place(each: RaterRow) -> int:
    return place_in_draw(each.row.text(ORDER_COLUMN)) or 0


def _skipped_on_page(tables: Sequence[Rows]) -> Iterator[str]:
    for sheet in (layout.sheet for table in tables for layout in table.layouts):
        path = Path(sheet.name)
        if path.name in sheet.folders and (backup := LabelBackup.beside(path)):
            for key, history in backup.histories.items():
                if history.id and key in backup.answers and backup.answers[key].skipped:
                    yield history.id
