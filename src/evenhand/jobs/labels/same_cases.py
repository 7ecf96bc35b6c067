"""Telling which rows of several raters' labels are about the same case.

Rows are matched by id or, with none, by what they show. Two raters may have seen one pair with its sides exchanged.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from evenhand.core.advice import field_option
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, fingerprint, shorten
from evenhand.data.files import Row
from evenhand.jobs.labels.sampling import SOURCE_COLUMN, marks_in
from evenhand.jobs.labels.tables import (
    LOST_LETTERS,
    about_ids_made_dates,
    comparable_text,
    has_lost_letters,
    is_either_resaved,
    is_same_text,
    may_be_cut,
    plain_number,
    text_key,
)

Shown = Mapping[str, str]
"""The texts that a row showed to its rater, by column. Those of one side of a pair have names that end in _a or _b."""

TEXT_FIELDS = ("system", "context", "expected", "messages", "trajectory", "output", "output_a", "output_b")
TEXT_COLUMNS = ("input", "instruction", "prompt", "trajectory_a", "trajectory_b", *TEXT_FIELDS)
DRAWN_PAIR_ID = re.compile(r"p[0-9a-f]{16}|v[0-9a-f]{16}-[0-9a-f]{8}-[0-9a-f]{8}")
"""The id of a pair in a sample. It changes with the order of the sides."""
_ANSWERS = ("output", "output_a", "output_b", "messages", "trajectory", "trajectory_a", "trajectory_b")
_OTHER_SIDE = {"_a": "_b", "_b": "_a"}


@dataclass(frozen=True, slots=True, kw_only=True)
class RaterRow:
    """One row of labels, as one rater saw it.

    Attributes:
        index: Its position among all the rows.
        row: The row itself.
        file: The name of its file.
        rater: Whose label it holds.
        id: Its case's id, or None if it has none.
        shown: Its texts.
        swapped: Whether its sides are the other way round from those of its case.
    """

    index: int
    row: Row
    file: str
    rater: str
    id: str | None
    shown: Shown
    swapped: bool = False

    @property
    def part(self) -> tuple[str, str]:
        """Its file and its rater. One rater's rows in a file of several are read as a file of their own would be."""
        return self.file, self.rater

    @property
    def cut_cells(self) -> int:
        """How many of its texts Excel may have cut."""
        return sum(map(may_be_cut, self.shown.values()))

    def named_from(self, other: "RaterRow") -> str:
        """Return where this row is, for a message about another row."""
        file, number = self.row.place
        return f"row {number}" if file == other.row.place[0] else f"row {number} of {file}"


def same_cases(rows: Sequence[RaterRow], *, join_drawn_pairs: bool) -> list[list[RaterRow]]:
    """Return the rows of each case, in the order in which the cases first appear.

    A case's first row stands for it, and the order of the rows has no part in choosing that one.

    Args:
        rows: Every row.
        join_drawn_pairs: Whether to go by the texts to find a sample's two ids for one pair.

    Raises:
        InputError: If two rows have one id and different texts.
    """
    by_id: defaultdict[str, list[RaterRow]] = defaultdict(list)
    for row in with_zeros_restored(rows):
        if row.id is not None:
            by_id[row.id].append(row)
    cases = [*by_id.values(), *_without_ids([row for row in rows if row.id is None])]
    cases = [_facing_one_way(case) for case in cases]
    if join_drawn_pairs:
        cases = _with_drawn_pairs_joined(cases)
    return sorted(cases, key=lambda case: min(row.index for row in case))


def with_zeros_restored(rows: Sequence[RaterRow]) -> Iterable[RaterRow]:
    """Give back its id to each row in which a spreadsheet has turned 007 into 7, unless one rater has both.

    Raises:
        InputError: If some such ids of two raters have the same texts, and another has not.
    """
    by_number: defaultdict[str, dict[str, RaterRow]] = defaultdict(dict)
    for row in rows:
        if row.id and re.fullmatch(r"0\d+", row.id):
            by_number[row.id.lstrip("0") or "0"].setdefault(row.id, row)
    by_part_and_id = {(row.part, row.id): row for row in rows} if by_number else {}

    def may_be_respelt(row: RaterRow, original: RaterRow) -> bool:
        namesake = by_part_and_id.get((original.part, row.id))
        is_namesake = namesake and _alike(row.shown, namesake.shown, exactly=False)
        return not is_namesake and (row.part, original.id) not in by_part_and_id

    restored, unlike = [], []
    restored_ids: defaultdict[tuple[str, str], set[str | None]] = defaultdict(set)
    for row in rows:
        originals = [each for each in by_number.get(row.id or "", {}).values() if may_be_respelt(row, each)]
        ids = [each.id for each in originals if _alike(row.shown, each.shown, exactly=False)]
        restored.append(replace(row, id=ids[0]) if len(ids) == 1 else row)
        restored_ids[row.part].update(ids)
        if not ids:
            unlike += [(row, each) for each in originals]
    for row, original in unlike:
        if any((original.part, each) in by_part_and_id for each in restored_ids[row.part]):
            raise row.row.error(_about_lost_zeros(row, original))
    return restored


def _about_lost_zeros(row: RaterRow, original: RaterRow) -> str:
    shared = row.shown.keys() & original.shown.keys()
    column = min(name for name in shared if not is_either_resaved(row.shown[name], original.shown[name]))
    return (
        f"its id {row.id!r} seems to be {original.id!r} without its zeros, as in other rows, but "
        f"{original.named_from(row)} has another {column}. A spreadsheet may have changed both. Copy the labels into "
        "the table as it was drawn or, if these are different cases, give each an id of its own."
    )


def note_parted_cases(cases: Sequence[Sequence[RaterRow]]) -> None:
    """Name the texts that different raters have under different ids. Two models may give one answer, so they stay."""
    everyone = {row.rater for case in cases for row in case}
    by_texts: defaultdict[object, list[tuple[RaterRow, set[str]]]] = defaultdict(list)
    parted = []
    for case in cases:
        first, raters = case[0], {row.rater for row in case}
        if raters == everyone or not any(first.shown.get(name) for name in _ANSWERS):
            continue
        loose = {
            name: text_key(text)
            for name, text in first.shown.items()
            if not name.startswith(("model", "prompt_id", "trial"))
        }
        alike = by_texts[min(_key(loose), _key(mirrored(loose)))]
        others = (row for row, theirs in alike if raters.isdisjoint(theirs) and _could_be_respelt(row.id, first.id))
        if other := next(others, None):
            parted.append((first, other))
        alike.append((first, raters))
    if parted:
        later, earlier = parted[0]
        file, number = later.row.place
        ids = later.id or "", earlier.id or ""
        dates = about_ids_made_dates(ids[:1], ids[1:]) or about_ids_made_dates(ids[1:], ids[:1])
        advice = dates or "If they are the same cases, give each one id."
        note = (
            f"Different raters have the same texts under different ids, in {counted(len(parted), 'case')}: see row "
            f"{number} of {file} and {earlier.named_from(later)}. Their labels are not compared. {advice}"
        )
        warn_all([note])


def _could_be_respelt(first: str | None, second: str | None) -> bool:
    """A sample's two ids for one pair are both right, and are joined by the job."""
    return first != second and not all(DRAWN_PAIR_ID.fullmatch(each or "") for each in (first, second))


def _without_ids(rows: Sequence[RaterRow]) -> list[list[RaterRow]]:
    """Match rows by their texts. If no two raters share any, each row is a case of its own, as it is in any job."""
    if len({row.rater for row in rows}) < 2:
        return [[row] for row in rows]
    if not any(text for row in rows for text in row.shown.values()):
        raise rows[0].row.error(
            "it has no id and no texts, so there is no telling which raters labelled the same case. "
            f"Name the column that tells, as in {field_option('id', 'COLUMN')}."
        )
    by_texts: defaultdict[object, list[RaterRow]] = defaultdict(list)
    for row in rows:
        by_texts[min(_key(row.shown), _key(mirrored(row.shown)))].append(row)
    if all(len({row.rater for row in case}) == 1 for case in by_texts.values()):
        return [[row] for row in rows]
    return list(by_texts.values())


def _facing_one_way(case: list[RaterRow]) -> list[RaterRow]:
    """Put first the row that stands for a case, and mark those whose sides are the other way round.

    That row has the commonest texts of those that are whole, since a spreadsheet may have changed one rater's. A hash
    decides between equals.
    """
    if len(case) == 1:
        return case
    keys = {row.index: _key(row.shown) for row in case}
    counts = Counter(keys.values())
    ranks = {key: (-count, -sum(len(text) for _, text in key), fingerprint(key)) for key, count in counts.items()}
    first, *others = sorted(
        case,
        key=lambda row: (not keys[row.index], row.cut_cells, is_damaged(row, case), ranks[keys[row.index]], row.rater),
    )
    return [first, *(replace(row, swapped=_is_swapped(row, first)) for row in others)]


def is_damaged(row: RaterRow, case: Sequence[RaterRow]) -> bool:
    """Return whether a row has "?" for symbols that another row of its case has kept."""
    marks = "".join(row.shown.values()).count("?")
    return marks > 0 and any(
        other.shown.keys() >= row.shown.keys()
        and not other.cut_cells
        and sum(other.shown[name].count("?") for name in row.shown) < marks
        for other in case
    )


def _is_swapped(row: RaterRow, first: RaterRow) -> bool:
    """Exact texts are tried first, because the two sides of a pair may differ only in spacing."""
    for exactly in (True,) if row.part == first.part else (True, False):
        if _alike(row.shown, first.shown, exactly=exactly):
            return False
        if _alike(mirrored(row.shown), first.shown, exactly=exactly):
            return True
    for damaged, whole in ((row, first), (first, row)):
        if any(_only_lost_letters(whole.shown, shown) for shown in (damaged.shown, mirrored(damaged.shown))):
            raise damaged.row.error(f"its texts are not those of {whole.named_from(damaged)}: {LOST_LETTERS}")
    earlier, later = sorted((row, first), key=attrgetter("index"))
    raise later.row.error(
        f"a conflicting duplicate: {earlier.named_from(later)} has the id {shorten(str(row.id), 60)!r} too, with "
        "other texts. Give each case an id of its own."
    )


def _only_lost_letters(whole: Shown, damaged: Shown) -> bool:
    changed = [name for name in whole.keys() & damaged.keys() if not is_same_text(whole[name], damaged[name])]
    return bool(changed) and all(has_lost_letters(whole[name], damaged[name]) for name in changed)


def _with_drawn_pairs_joined(cases: list[list[RaterRow]]) -> list[list[RaterRow]]:
    """Join the two orders of each pair that a sample drew, under the lesser of their ids.

    Two models may give the same answer. One rater then has two such ids, and they are two pairs.
    """
    joined = []
    waiting: defaultdict[object, list[list[RaterRow]]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: case[0].id or ""):
        first = case[0]
        if not DRAWN_PAIR_ID.fullmatch(first.id or ""):
            joined.append(case)
            continue
        loose = {name: plain_number(text) or comparable_text(text) for name, text in first.shown.items()}
        # Sides that are this much alike can be told apart only by their exact texts.
        shown = first.shown if _key(loose) == _key(mirrored(loose)) else loose
        key, mirror_key = _key(shown), _key(mirrored(shown))
        raters = {row.rater for row in case}
        mirrors = [] if key == mirror_key else waiting[mirror_key]
        mirrors = [each for each in mirrors if _alike(mirrored(each[0].shown), first.shown, exactly=False)]
        alike = [each for each in waiting[key] if _alike(each[0].shown, first.shown, exactly=False)]
        exchanged = [each for each in alike if _were_drawn_opposite(each[0], first)]
        other = next((each for each in (*mirrors, *exchanged) if raters.isdisjoint(row.rater for row in each)), None)
        if other is None:
            waiting[key].append(case)
            joined.append(case)
        elif other in exchanged:
            waiting[key].remove(other)
            other.extend(case)
        else:
            waiting[mirror_key].remove(other)
            other.extend(replace(row, swapped=not row.swapped) for row in case)
    return joined


def _were_drawn_opposite(first: RaterRow, second: RaterRow) -> bool:
    """Two such rows show the same order once someone has exchanged the sides of one."""
    marks, others = (marks_in(each.row.text(SOURCE_COLUMN)) for each in (first, second))
    return marks != others and marks == others[::-1]


def _alike(first: Shown, second: Shown, *, exactly: bool) -> bool:
    """Return whether two rows agree in each column that both have. If not `exactly`, allow for a spreadsheet."""
    different = [name for name in first.keys() & second.keys() if first[name] != second[name]]
    if exactly:
        return not different
    return all(is_either_resaved(first[name], second[name]) for name in different)


def mirrored(shown: Shown) -> Shown:
    return {name[:-2] + _OTHER_SIDE.get(name[-2:], name[-2:]): text for name, text in shown.items()}


def _key(shown: Shown) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((name, text.replace("\r\n", "\n").strip()) for name, text in shown.items() if text))
