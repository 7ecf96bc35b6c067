"""Telling which rows of several raters' labels are about the same case.

Rows are matched by id or, with none, by what they show. Two raters may have seen one pair with its sides exchanged.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from evenhand.core.advice import field_option
from evenhand.core.text import fingerprint, shorten
from evenhand.data.files import Row
from evenhand.jobs.labels.tables import comparable_text, is_same_text, plain_number

Shown = Mapping[str, str]
"""The texts that a row showed to its rater, by column. Those of one side of a pair have names that end in _a or _b."""

_DRAWN_PAIR_ID = re.compile(r"p[0-9a-f]{16}|v[0-9a-f]{16}-[0-9a-f]{8}-[0-9a-f]{8}")
"""The id of a pair in a sample. It changes with the order of the sides."""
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
    for row in _with_zeros_restored(rows):
        if row.id is not None:
            by_id[row.id].append(row)
    cases = [*by_id.values(), *_without_ids([row for row in rows if row.id is None])]
    cases = [_facing_one_way(case) for case in cases]
    if join_drawn_pairs:
        cases = _with_drawn_pairs_joined(cases)
    return sorted(cases, key=lambda case: min(row.index for row in case))


def _with_zeros_restored(rows: Sequence[RaterRow]) -> Iterable[RaterRow]:
    """Give back its id to a row in a file where a spreadsheet has turned 007 into 7."""
    padded = [row for row in rows if row.id and re.fullmatch(r"0\d+", row.id)]
    intact_files = {row.file for row in padded}
    by_number = {str(row.id).lstrip("0") or "0": row for row in padded}
    for row in rows:
        original = by_number.get(row.id or "")
        if original and row.file not in intact_files and _alike(row.shown, original.shown, exactly=False):
            yield replace(row, id=original.id)
        else:
            yield row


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
        by_texts[min(_key(row.shown), _key(_mirrored(row.shown)))].append(row)
    if all(len({row.rater for row in case}) == 1 for case in by_texts.values()):
        return [[row] for row in rows]
    return list(by_texts.values())


def _facing_one_way(case: list[RaterRow]) -> list[RaterRow]:
    """Put first the row that stands for a case, and mark those whose sides are the other way round.

    That row has the commonest texts, since a spreadsheet may have changed one rater's. A hash decides between equals.
    """
    if len(case) == 1:
        return case
    keys = {row.index: _key(row.shown) for row in case}
    counts = Counter(keys.values())
    ranks = {
        key: (not key, -count, -sum(len(text) for _, text in key), fingerprint(key)) for key, count in counts.items()
    }
    first, *others = sorted(case, key=lambda row: (ranks[keys[row.index]], row.rater))
    return [first, *(replace(row, swapped=_is_swapped(row, first)) for row in others)]


def _is_swapped(row: RaterRow, first: RaterRow) -> bool:
    """Exact texts are tried first, because the two sides of a pair may differ only in punctuation."""
    for exactly in (True,) if row.file == first.file else (True, False):
        if _alike(row.shown, first.shown, exactly=exactly):
            return False
        if _alike(_mirrored(row.shown), first.shown, exactly=exactly):
            return True
    earlier, later = sorted((row, first), key=attrgetter("index"))
    raise later.row.error(
        f"a conflicting duplicate: {earlier.named_from(later)} has the id {shorten(str(row.id), 60)!r} too, with "
        "other texts. Give each case an id of its own."
    )


def _with_drawn_pairs_joined(cases: list[list[RaterRow]]) -> list[list[RaterRow]]:
    """Join the two orders of each pair that a sample drew, under the lesser of their ids.

    Two models may give the same answer. One rater then has two such ids, and they are two pairs.
    """
    joined = []
    waiting: defaultdict[object, list[list[RaterRow]]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: case[0].id or ""):
        first = case[0]
        if not _DRAWN_PAIR_ID.fullmatch(first.id or ""):
            joined.append(case)
            continue
        loose = {name: plain_number(text) or comparable_text(text) for name, text in first.shown.items()}
        # Sides that are this much alike can be told apart only by their exact texts.
        shown = first.shown if _key(loose) == _key(_mirrored(loose)) else loose
        key, mirror_key = _key(shown), _key(_mirrored(shown))
        raters = {row.rater for row in case}
        mirrors = [] if key == mirror_key else waiting[mirror_key]
        mirror = next((each for each in mirrors if raters.isdisjoint(row.rater for row in each)), None)
        if mirror is None:
            waiting[key].append(case)
            joined.append(case)
        else:
            mirrors.remove(mirror)
            mirror.extend(replace(row, swapped=not row.swapped) for row in case)
    return joined


def _alike(first: Shown, second: Shown, *, exactly: bool) -> bool:
    """Return whether two rows agree in each column that both have. If not `exactly`, allow for a spreadsheet."""
    different = [name for name in first.keys() & second.keys() if first[name] != second[name]]
    if exactly:
        return not different
    return all(is_same_text(first[name], second[name]) for name in different)


def _mirrored(shown: Shown) -> Shown:
    return {name[:-2] + _OTHER_SIDE.get(name[-2:], name[-2:]): text for name, text in shown.items()}


def _key(shown: Shown) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((name, text.replace("\r\n", "\n").strip()) for name, text in shown.items() if text))
