"""Telling the blank rows that people passed over from those that they never reached, in a table sorted in any way."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from evenhand.core.notes import warn_all
from evenhand.data.files import Rows
from evenhand.jobs.labels.backup import LabelBackup
from evenhand.jobs.labels.same_cases import RaterRow
from evenhand.jobs.labels.sampling import ORDER_COLUMN, place_in_draw


def skipped_ids(
    tables: Sequence[Rows], rows: Sequence[RaterRow], labelled_ids: Collection[str], *, is_draw: bool = True
) -> set[str]:
    """Return the ids that nobody labelled, and that someone may have passed over.

    The draw is in random order, so a row drawn after a file's last label says nothing, unless the page skipped it.
    Without that order any blank row may be a skip, unless the table may be no draw at all.
    """
    blank_ids = {each.id for each in rows if each.id and each.id not in labelled_ids}
    skipped = blank_ids.intersection(_skipped_on_page(tables))
    by_file = defaultdict(list)
    for each in rows:
        by_file[each.file].append(each)
    for file, own in by_file.items():
        places = [place_in_draw(each.row.text(ORDER_COLUMN)) for each in own]
        answered = [place for each, place in zip(own, places, strict=True) if (each.row.text("label") or "").strip()]
        blanks = [(each.id, place) for each, place in zip(own, places, strict=True) if each.id and each.id in blank_ids]
        if not answered or not blanks or not (is_draw or any(places)):
            continue
        reached = max(place or math.inf for place in answered)
        skipped.update(row_id for row_id, place in blanks if (place or 0) <= reached)
        if reached == math.inf:
            warn_all([f"{file} lacks the `{ORDER_COLUMN}` of some labels, so each blank row counts as skipped."])
    return skipped


def _skipped_on_page(tables: Sequence[Rows]) -> Iterator[str]:
    for sheet in (layout.sheet for table in tables for layout in table.layouts):
        path = Path(sheet.name)
        if path.name in sheet.folders and (backup := LabelBackup.beside(path)):
            for key, history in backup.histories.items():
                if history.id and key in backup.answers and backup.answers[key].skipped:
                    yield history.id
