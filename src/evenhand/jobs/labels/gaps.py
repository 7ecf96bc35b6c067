"""The rows that were drawn for people and then deleted, which show only as gaps in their numbering."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, listed
from evenhand.data.files import Rows
from evenhand.jobs.labels.backup import GAPS_COLUMN
from evenhand.jobs.labels.ratings import every_rater_row
from evenhand.jobs.labels.same_cases import RaterRow
from evenhand.jobs.labels.sampling import ORDER_COLUMN, ROW_COLUMN, opaque_id, place_in_draw
from evenhand.jobs.labels.tables import plain_number

_WAYS_OUT = (
    "Put them back (`evenhand sample` with the same seed and size draws them again), or give the file of whoever "
    "labelled them. If they were left out for a reason that has nothing to do with the output, delete that column."
)
_SETTLED_WAYS_OUT = (
    "To put them back, run the same `evenhand label --settle` again. If they were left out for a reason that has "
    "nothing to do with the output, delete that column."
)
_ROW_MARK = re.compile(r"row (\d{1,9}) of (\d{1,9}), (\d{1,9}) reached, (\w+)")


@dataclass(frozen=True, slots=True)
class _Missing:
    """How many rows are missing from one draw or settled file, a sentence that says so, and what to do."""

    count: int
    finding: str
    ways_out: str = _WAYS_OUT


@dataclass
class _Draw:
    """What some raters' rows show of one draw: their files, the id at each place, and the last place with a label."""

    files: list[str] = field(default_factory=list)
    ids: dict[int, str] = field(default_factory=dict)
    last_label: int = 0

    def fits(self, ids: dict[int, str]) -> bool:
        return all(self.ids.get(place, row_id) == row_id for place, row_id in ids.items())


def row_marks(reached: Mapping[str, bool]) -> dict[str, str]:
    """Return each row's cell in a settled file's `ROW_COLUMN`, given whether a rater reached it.

    The cell is words, so a spreadsheet leaves it alone. Its last word tells one settled file's rows from another's.
    """
    keys = sorted(reached, key=lambda key: not reached[key])
    whole = f"of {len(keys)}, {sum(reached.values())} reached, {opaque_id('s', *keys)[:7]}"
    return {key: f"row {place} {whole}" for place, key in enumerate(keys, 1)}


def refuse_gaps(tables: Sequence[Rows]) -> None:
    """Refuse labels that lack drawn rows. Their cases are not known, so no corrected interval can allow for them."""
    if missing := list(_missing_rows(tables)):
        findings = " ".join(each.finding for each in missing)
        ways_out = " ".join(dict.fromkeys(each.ways_out for each in missing))
        raise InputError(
            f"{findings} Nobody can know what those rows deserved, so these labels cannot correct a figure. {ways_out}"
        )


def deleted_rows(tables: Sequence[Rows]) -> int:
    """Return how many drawn rows are missing, and say so."""
    missing = list(_missing_rows(tables))
    warn_all([f"{each.finding} Each counts as skipped. {each.ways_out}" for each in missing])
    return sum(each.count for each in missing)


def _missing_rows(tables: Sequence[Rows]) -> Iterator[_Missing]:
    if any(name in table.columns for table in tables for name in (ORDER_COLUMN, GAPS_COLUMN, ROW_COLUMN)):
        rows = every_rater_row(tables)
        yield from _missing_from_draws(rows)
        yield from _missing_from_settled(rows)


def _missing_from_draws(rows: Sequence[RaterRow]) -> Iterator[_Missing]:
    """Yield, for each draw, how many rows came before a labelled one and are in no table.

    Raters who share or split a draw fill each other's gaps. A row that `where` leaves out is no gap.
    """
    ids: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    last_labels, settled = Counter[tuple[str, str]](), Counter[str]()
    names: dict[str, str] = {}
    for each in rows:
        names[each.file] = each.row.place[0]
        settled[each.file] = max(settled[each.file], place_in_draw(each.row.text(GAPS_COLUMN)) or 0)
        if place := place_in_draw(each.row.text(ORDER_COLUMN)):
            ids[each.part][place] = plain_number(each.id) or (each.id or "").lower()
            if _has_label(each):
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
        if gaps := _gaps(draw.ids, draw.last_label):
            yield _Missing(*_count_and_finding(draw.files, ORDER_COLUMN, "drawn row", gaps))
    for file, count in (+settled).items():
        lost = f"{counted(count, 'drawn row')} to be missing from the files that were settled"
        yield _Missing(count, f"{names[file]}: `{GAPS_COLUMN}` shows {lost}.")


def _missing_from_settled(rows: Sequence[RaterRow]) -> Iterator[_Missing]:
    """Yield the rows that each settled file has lost. Those that no rater reached count once one has a label."""
    by_file: defaultdict[tuple[str, ...], list[tuple[int, RaterRow]]] = defaultdict(list)
    for each in rows:
        if mark := _ROW_MARK.search(each.row.text(ROW_COLUMN) or ""):
            by_file[mark.groups()[1:]].append((int(mark[1]), each))
    for (total, reached, _), own in sorted(by_file.items()):
        went_on = any(place > int(reached) and _has_label(each) for place, each in own)
        if gaps := _gaps({place for place, _ in own}, int(total if went_on else reached)):
            files = (each.row.place[0] for _, each in own)
            yield _Missing(*_count_and_finding(files, ROW_COLUMN, "row", gaps), _SETTLED_WAYS_OUT)


def _has_label(each: RaterRow) -> bool:
    return bool((each.row.text("label") or each.row.text("covered") or "").strip())


def _gaps(present: Collection[int], last: int) -> list[tuple[int, int]]:
    """Return the first and last place of each run of missing rows, up to the `last`."""
    places = [0, *sorted(place for place in present if place <= last), last + 1]
    return [(before + 1, after - 1) for before, after in pairwise(places) if after > before + 1]


def _count_and_finding(
    files: Iterable[str], column: str, noun: str, gaps: Sequence[tuple[int, int]]
) -> tuple[int, str]:
    count = sum(last - first + 1 for first, last in gaps)
    places = listed((str(first) if first == last else f"{first} to {last}" for first, last in gaps), most=20)
    names = listed(dict.fromkeys(files), most=3, longest=1000)
    return count, f"{names}: `{column}` shows {counted(count, noun)} to be missing, at {places}."
