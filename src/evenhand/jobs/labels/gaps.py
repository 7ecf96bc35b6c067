"""The rows that were drawn for people and then deleted, which show only as gaps in the order of the draw."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, listed
from evenhand.data.files import Rows
from evenhand.jobs.labels.backup import GAPS_COLUMN
from evenhand.jobs.labels.ratings import every_rater_row
from evenhand.jobs.labels.sampling import ORDER_COLUMN, place_in_draw
from evenhand.jobs.labels.tables import plain_number

_WAYS_OUT = (
    "Put them back (`evenhand sample` with the same seed and size draws them again), or give the file of whoever "
    "labelled them. If they were left out for a reason that has nothing to do with the output, delete that column."
)


@dataclass
class _Draw:
    """What some raters' rows show of one draw: their files, the id at each place, and the last place with a label."""

    files: list[str] = field(default_factory=list)
    ids: dict[int, str] = field(default_factory=dict)
    last_label: int = 0

    def fits(self, ids: dict[int, str]) -> bool:
        return all(self.ids.get(place, row_id) == row_id for place, row_id in ids.items())

    def gaps(self) -> list[tuple[int, int]]:
        """Return the first and last place of each run of missing rows."""
        places = [0, *sorted(place for place in self.ids if place <= self.last_label)]
        return [(before + 1, after - 1) for before, after in pairwise(places) if after > before + 1]


def refuse_gaps(tables: Sequence[Rows]) -> None:
    """Refuse labels that lack drawn rows. Their cases are not known, so no corrected interval can allow for them."""
    if findings := [finding for _, finding in _missing_rows(tables)]:
        raise InputError(
            f"{' '.join(findings)} Nobody can know what those rows deserved, so these labels cannot correct a figure. "
            f"{_WAYS_OUT}"
        )


def deleted_rows(tables: Sequence[Rows]) -> int:
    """Return how many drawn rows are missing, and say so."""
    missing = list(_missing_rows(tables))
    warn_all([f"{finding} Each counts as skipped. {_WAYS_OUT}" for _, finding in missing])
    return sum(count for count, _ in missing)


def _missing_rows(tables: Sequence[Rows]) -> Iterator[tuple[int, str]]:
    """Yield, for each draw, how many rows came before a labelled one and are in no table, and a sentence on them.

    Raters who share or split a draw fill each other's gaps. A row that `where` leaves out is no gap.
    """
    if not any(name in table.columns for table in tables for name in (ORDER_COLUMN, GAPS_COLUMN)):
        return
    ids: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    last_labels, settled = Counter[tuple[str, str]](), Counter[str]()
    names: dict[str, str] = {}
    for each in every_rater_row(tables):
        names[each.file] = each.row.place[0]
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
        draw.files.append(names[part[0]])
        draw.ids |= own
        draw.last_label = max(draw.last_label, last_labels[part])
    for draw in draws:
        if gaps := draw.gaps():
            count = sum(last - first + 1 for first, last in gaps)
            places = listed((str(first) if first == last else f"{first} to {last}" for first, last in gaps), most=20)
            files = listed(dict.fromkeys(draw.files), most=3, longest=1000)
            yield count, f"{files}: `{ORDER_COLUMN}` shows {counted(count, 'drawn row')} to be missing, at {places}."
    for file, count in (+settled).items():
        rows = counted(count, "drawn row")
        yield count, f"{names[file]}: `{GAPS_COLUMN}` shows {rows} to be missing from the files that were settled."
