"""The rows that were drawn for people and then deleted, which show only as gaps in the order of the draw."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from evenhand.core.notes import warn_all
from evenhand.core.text import counted, listed
from evenhand.data.files import Rows
from evenhand.jobs.labels.backup import GAPS_COLUMN
from evenhand.jobs.labels.ratings import every_rater_row
from evenhand.jobs.labels.sampling import ORDER_COLUMN, place_in_draw
from evenhand.jobs.labels.tables import plain_number

LATE_START = 10
"""So many rows before a rater's first suggest that they were another rater's part."""


@dataclass
class _Draw:
    """What some raters' rows show of one draw: the id at each place, and each one's first row and last label."""

    ids: dict[int, str] = field(default_factory=dict)
    spans: list[tuple[int, int]] = field(default_factory=list)

    def fits(self, ids: dict[int, str]) -> bool:
        return all(self.ids.get(place, row_id) == row_id for place, row_id in ids.items())

    def count_gaps(self) -> int:
        last_label = max((last for _, last in self.spans), default=0)
        count = 0
        for before, after in pairwise([0, *sorted(place for place in self.ids if place <= last_label)]):
            size = after - before - 1
            if size < LATE_START or any(first <= before and after <= last for first, last in self.spans):
                count += size
        return count


def deleted_rows(tables: Sequence[Rows]) -> int:
    """Return how many rows were drawn before a labelled one and are in no table, and say so.

    Raters who share or split a draw fill each other's gaps. A row that `where` leaves out is no gap.
    """
    if not any(name in table.columns for table in tables for name in (ORDER_COLUMN, GAPS_COLUMN)):
        return 0
    ids: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    last_labels, settled = Counter[tuple[str, str]](), Counter[str]()
    for each in every_rater_row(tables):
        settled[each.file] = max(settled[each.file], place_in_draw(each.row.text(GAPS_COLUMN)) or 0)
        if place := place_in_draw(each.row.text(ORDER_COLUMN)):
            ids[each.part][place] = plain_number(each.id) or (each.id or "").lower()
            if (each.row.text("label") or each.row.text("covered") or "").strip():
                last_labels[each.part] = max(last_labels[each.part], place)
    draws: list[_Draw] = []
    for part, own in sorted(ids.items()):
        draw = next((each for each in draws if each.fits(own)), None)
        if draw is None:
            draws.append(draw := _Draw())
        draw.ids |= own
        draw.spans.append((min(own), last_labels[part]))
    in_order = sum(draw.count_gaps() for draw in draws)
    if count := in_order + settled.total():
        column = ORDER_COLUMN if in_order else GAPS_COLUMN
        note = (
            f"{listed((table.name for table in tables), most=3, longest=1000)}: `{column}` shows "
            f"{counted(count, 'drawn row')} to be missing, and each counts as skipped. Put them back, or give the file "
            "of whoever labelled them. If they are outside the rows that you are measuring, delete that column."
        )
        warn_all([note])
    return count


def stand_ins(count: int, groups: Sequence[Hashable], is_drawn: Sequence[bool]) -> list[int]:
    """Return the positions of undrawn cases to count as skipped in place of deleted rows, whose cases are not known.

    They come first from the groups, such as models, that are furthest short of their share of the draw.
    """
    if count <= 0:
        return []
    sizes = Counter(groups)
    taken = Counter(group for group, drawn in zip(groups, is_drawn, strict=True) if drawn)
    undrawn = [index for index, drawn in enumerate(is_drawn) if not drawn]
    random.Random(0).shuffle(undrawn)
    shares = {}
    for index in undrawn:
        taken[groups[index]] += 1
        shares[index] = taken[groups[index]] / sizes[groups[index]]
    return sorted(shares, key=shares.__getitem__)[:count]
