"""The one reader of several raters' labels: for each case, its row and each rater's label and note.

A label's rater is the name in its `rater` or `annotator` column or, with none, its file.
"""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from os import PathLike
from pathlib import Path
from typing import Generic, Literal, TypeVar, Unpack

from evenhand.core.advice import option
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import caseless, counted, listed, shorten
from evenhand.data.cases.escapes import unescaped_text
from evenhand.data.files import ReadOptions, Row, Rows, Source, read_rows
from evenhand.data.files.columns import Columns
from evenhand.data.files.frames import LazyFrame, is_frame
from evenhand.data.files.reading import refuse_repeated_files
from evenhand.data.files.rows import FILE
from evenhand.jobs.labels.backup import BOTH_WAYS, SIDES_COLUMN, STATUS_COLUMN
from evenhand.jobs.labels.cut_cells import with_whole_cells
from evenhand.jobs.labels.misplaced import note_further_labels, refuse_misplaced_labels
from evenhand.jobs.labels.newest import with_newest_answers
from evenhand.jobs.labels.same_cases import TEXT_COLUMNS, TEXT_FIELDS, RaterRow, Shown, note_parted_cases, same_cases
from evenhand.jobs.labels.spellings import (
    ASKED_COLUMN,
    SCALE_COLUMN,
    Scale,
    names_a_side,
    read_covered,
    read_number_or_flag,
    read_scores,
    read_shares,
    scale_of,
)
from evenhand.jobs.labels.tables import question_key

L = TypeVar("L", float, frozenset[str])
"""A label: a score from 0 to 1 or output a's share of the win, or else the ids of the items that were found."""
LabelKind = Literal["yes or no", "scale", "pair", "checklist"]

MODEL_COLUMNS = ("model_a", "model_b")
NAMING_COLUMNS = ("prompt_id", "model", "trial")
"""With no id, these tell apart the cases that have the same texts."""
OTHER_WAY_ROUND = "(With A and B the other way round:)"
"""What goes before a note or a reason whose A and B are its case's b and a."""
_SIDES = {1.0: "a", 0.5: "tie", 0.0: "b"}


@dataclass(frozen=True, slots=True)
class RaterLabel(Generic[L]):
    """What one rater said about one case.

    Attributes:
        rater: The rater's name.
        label: The label. For a pair, it is about the sides as the case's own row has them.
        note: The rater's note, or an empty text.
        source: The row that it is from.
        swapped: Whether the rater saw the sides the other way round, so that "A" in the note is the case's b.
    """

    rater: str
    label: L
    note: str
    source: RaterRow
    swapped: bool = False

    @property
    def oriented_note(self) -> str:
        """The note, with a warning if its A and B are the case's b and a."""
        return f"{OTHER_WAY_ROUND} {self.note}" if self.swapped and self.note else self.note


@dataclass(frozen=True, slots=True)
class RatedCase(Generic[L]):
    """One case, with the label of each rater who gave one.

    Attributes:
        rows: Every row that is about it, labelled or not. The first stands for the case.
        ratings: One for each rater, in the order of their names. It is empty if nobody has labelled the case.
    """

    rows: Sequence[RaterRow]
    ratings: Sequence[RaterLabel[L]]

    @property
    def row(self) -> Row:
        """The row that has the case's id and texts."""
        return self.rows[0].row

    @property
    def id(self) -> str | None:
        return self.rows[0].id

    @property
    def disputed(self) -> bool:
        """Whether two raters gave it different labels."""
        return len({rating.label for rating in self.ratings}) > 1

    def two_orders_error(self) -> InputError | None:
        """Return the error for a pair that has one id for both orders of its sides. A verdict knows only the id."""
        doubt = "with the sides exchanged, so there is no telling which output the id means by a"
        first_rows: dict[str | None, RaterRow] = {}
        for each in sorted(self.rows, key=lambda row: row.index):
            first = first_rows.setdefault(each.id, each)
            if first.swapped != each.swapped:
                return each.row.error(
                    f"{first.named_from(each)} has the same id {doubt}. Put both rows' sides, and their labels, the "
                    "same way round."
                )
            if each.row.text(SIDES_COLUMN) == BOTH_WAYS:
                return each.row.error(
                    f"its raters had the same id {doubt} (see `{SIDES_COLUMN}`). Put their rows' sides and labels "
                    "the way round that the judge saw, and settle them again."
                )
        return None


@dataclass(frozen=True, slots=True, kw_only=True)
class Ratings(Generic[L]):
    """All the labels of one rater or several.

    Attributes:
        name: What messages call the source.
        kind: What sort of label they are.
        cases: Each case, in the order in which they first appear.
        question: What the raters were asked, if the rows say.
        scale: The lowest and highest label, if there is such a scale.
    """

    name: str
    kind: LabelKind
    cases: Sequence[RatedCase[L]]
    question: str | None = None
    scale: Scale | None = None

    @property
    def shared(self) -> bool:
        """Whether several raters labelled any one case. Files of different cases are only parts of one set."""
        return any(len(case.ratings) > 1 for case in self.cases)

    @property
    def raters(self) -> list[str]:
        """The names of those who gave a label, in order."""
        return sorted({rating.rater for case in self.cases for rating in case.ratings})

    def counts_of_parts(self) -> dict[str, int]:
        """Return how many labels each rater gave, if there are several and each labelled a part of their own."""
        counts = Counter(rating.rater for case in self.cases for rating in case.ratings)
        return dict(sorted(counts.items())) if len(counts) > 1 and not self.shared else {}

    def spelled(self, label: L) -> str | list[str]:
        """Return a label as a file has it: yes or no, a point, a, b or tie, or a list of items."""
        if isinstance(label, frozenset):
            return sorted(label)
        if self.kind == "pair":
            return _SIDES[label]
        if self.kind == "yes or no":
            return "yes" if label else "no"
        low, high = self.scale or (0, 1)
        return f"{low + label * (high - low):g}"


def read_ratings(
    source: Source, scale: Scale | None = None, *, pairs: bool | None = None, **reading: Unpack[ReadOptions]
) -> Ratings[float]:
    """Read the `label` of outputs or pairs from one source or several files.

    Args:
        source: A path, several paths, rows or a frame.
        scale: The lowest and highest label, if the rows do not state it.
        pairs: Whether the cases are pairs. By default the columns or the labels tell.
        **reading: How to read the source.

    Raises:
        InputError: If one rater has two labels for a case, or the raters were asked different questions.
    """
    tables = open_tables(source, "label", **reading)
    return label_ratings(tables, rater_rows(tables), scale, pairs=pairs)


def read_item_ratings(
    source: Source, items: Collection[str] | None = None, **reading: Unpack[ReadOptions]
) -> Ratings[frozenset[str]]:
    """Read which of a checklist's items each rater found, from `covered`. A blank cell is no label.

    Args:
        source: A path, several paths, rows or a frame.
        items: The ids of the checklist's items. By default any id is taken as it is written.
        **reading: How to read the source.
    """
    tables = open_tables(source, "covered", **reading)
    rows = rater_rows(tables, column="covered")
    labels = [frozenset(read_covered(each.row, items)) if each.row.text("covered") else None for each in rows]
    return item_ratings(tables, rows, labels)


def open_tables(source: Source, *required: str, **reading: Unpack[ReadOptions]) -> list[Rows]:
    """Open each file of labels by itself, since one rater's may have columns that another's lacks."""
    parts = [source] if isinstance(source, str | PathLike | LazyFrame) or is_frame(source) else list(source)
    are_paths = bool(parts) and all(isinstance(part, str | PathLike) for part in parts)
    refuse_repeated_files(parts if are_paths else ())
    sources: list[Source] = [*parts] if are_paths else [parts]
    optional = ("id", *TEXT_FIELDS, *MODEL_COLUMNS, *NAMING_COLUMNS)
    tables = [with_newest_answers(read_rows(each, required, optional, **reading)) for each in sources]
    return with_whole_cells(tables) if tables[1:] or may_have_raters(tables[0]) else tables


def may_have_raters(table: Rows) -> bool:
    """Return whether a table's labels could be by several people, going by its columns and its files."""
    several_files = len(table.layouts) > 1 or len(table.layouts[0].sheet.folders) > 1
    return several_files or any(_columns_named("rater", [table]).values())


def rater_rows(tables: Sequence[Rows], rows: Sequence[Row] | None = None, column: str = "label") -> list[RaterRow]:
    """Return rows with their raters, ids and texts. By default they are all the rows of the tables.

    Raises:
        InputError: If a file or a rater has no label in `column`, or has some in another.
    """
    if rows is None:
        rows = [row for table in tables for row in table]
    refuse_unsettled(rows)
    refuse_missing_labels(tables, rows, column)
    if column == "label":
        note_further_labels(tables, rows)
    return _with_raters(tables, rows, TEXT_COLUMNS)


def refuse_missing_labels(tables: Sequence[Rows], rows: Collection[Row], column: str) -> None:
    """Refuse these rows if the file or the rater of one has no label in `column`, or has some in another."""
    if blank := {row.place for row in rows if not (row.text(column) or "").strip()}:
        every_row = every_rater_row(tables)
        wanted = {each.part for each in every_row if each.row.place in blank}
        refuse_misplaced_labels(tables, every_row, wanted, column)


def every_rater_row(tables: Sequence[Rows]) -> list[RaterRow]:
    """Return each readable row with its rater and id but not its texts, even if `where` leaves it out."""
    return _with_raters(tables, [row for table in tables for row, _ in table.marked() if not row.fault], ())


def _with_raters(tables: Sequence[Rows], rows: Sequence[Row], text_columns: Sequence[str]) -> list[RaterRow]:
    file_of = _file_function(tables)
    columns = _columns_named("rater", tables)
    written = [" ".join(_cells(row, columns)[:1]) for row in rows]
    spellings: dict[str, str] = {}
    for name in sorted(set(written)):
        spellings.setdefault(caseless(name), name)
    found = []
    for index, (row, name) in enumerate(zip(rows, written, strict=True)):
        row_id = (row.text("id") or "").lstrip("'") or None  # An apostrophe kept it from being taken for a formula.
        names = (*text_columns, *MODEL_COLUMNS, *(() if row_id else NAMING_COLUMNS))
        shown: Shown = {column: unescaped_text(row, column) for column in names if row.has(column)}
        file = file_of(row)
        rater = spellings[caseless(name)] or file
        found.append(RaterRow(index=index, row=row, file=file, rater=rater, id=row_id, shown=shown))
    return found


def refuse_unsettled(rows: Iterable[Row]) -> None:
    """Refuse settled labels that lack some disputed cases. Those are the hard ones, so the rest are no fair sample."""
    unsettled = [
        row
        for row in rows
        # An old copy of the file may have a status that is older than the label.
        if row.text(STATUS_COLUMN) in ("disputed", "settled", "agreed")
        and not (row.text("label") or row.text("covered") or "").strip()
    ]
    if unsettled:
        raise unsettled[0].error(
            f"it is still in dispute ({counted(len(unsettled), 'case')} in all). Without the hard cases, the figures "
            "would be wrong. Finish with `evenhand label --settle`, or give the raters' own files in place of this one."
        )


def label_ratings(
    tables: Sequence[Rows],
    rows: Sequence[RaterRow],
    scale: Scale | None,
    *,
    pairs: bool | None = None,
    fallback_scale: Scale | None = None,
    join_drawn_pairs: bool = True,
) -> Ratings[float]:
    """Return the ratings in the `label` column of some rows.

    Args:
        tables: The tables that the rows are from.
        rows: What `rater_rows` gives.
        scale: The lowest and highest label, if the rows do not state it.
        pairs: Whether the cases are pairs. By default the columns or the labels tell.
        fallback_scale: The scale to assume if there is no other, and some label is outside 0 to 1.
        join_drawn_pairs: Whether to join a sample's two ids for one pair. A job that has the pairs can do it exactly.
    """
    plain = [each.row for each in rows]
    labelled = [each for each in rows if (each.row.text("label") or "").strip()]
    question = _one_question(labelled)
    if pairs is None:
        pairs = any("output_b" in each.shown or names_a_side(each.row) for each in rows)
    kind: LabelKind = "pair"
    if pairs:
        labels, scale = read_shares(plain), None
    else:
        _refuse_different(SCALE_COLUMN, labelled)
        _refuse_mixed_scales(labelled)
        if scale is None:
            _refuse_borrowed_scale(labelled)
        scale = scale_of(plain, scale, fallback_scale)
        labels = read_scores(plain, scale)
        has_points = any(row.text(SCALE_COLUMN) for row in plain) or not set(labels) <= {0, 1, None}
        if scale and scale[1] - scale[0] > 1:  # Labels that happen to use only the ends of a scale are still points.
            has_points |= any(not isinstance(read_number_or_flag(each.row), bool) for each in labelled)
        kind = "scale" if has_points else "yes or no"
    cases = _rated_cases(tables, rows, labels, join_drawn_pairs)
    return Ratings(name=_name_of(tables), kind=kind, cases=cases, question=question, scale=scale)


def preference_ratings(tables: Sequence[Rows], rows: Sequence[RaterRow], shares: Sequence[float]) -> Ratings[float]:
    """Return the ratings of pairs that have no `label`, given output a's share of each one's win."""
    return Ratings(name=_name_of(tables), kind="pair", cases=_rated_cases(tables, rows, shares, join_drawn_pairs=False))


def item_ratings(
    tables: Sequence[Rows], rows: Sequence[RaterRow], labels: Sequence[frozenset[str] | None]
) -> Ratings[frozenset[str]]:
    """Return the ratings of some rows, given the items that each one's rater found. None is no label."""
    question = _one_question([row for row, label in zip(rows, labels, strict=True) if label is not None])
    cases = _rated_cases(tables, rows, labels, join_drawn_pairs=False)
    return Ratings(name=_name_of(tables), kind="checklist", cases=cases, question=question)


def joined(case: RatedCase[float], other_order: RatedCase[float]) -> RatedCase[float]:
    """Return a pair with the ratings that it has the other way round too, under another id."""
    rows = [*case.rows, *(replace(row, swapped=not row.swapped) for row in other_order.rows)]
    return RatedCase(rows, _one_for_each_rater([*case.ratings, *map(turned, other_order.ratings)]))


def _rated_cases(
    tables: Sequence[Rows], rows: Sequence[RaterRow], labels: Sequence[L | None], join_drawn_pairs: bool
) -> list[RatedCase[L]]:
    label_of = {row.index: label for row, label in zip(rows, labels, strict=True)}
    note_columns, rater_columns = _columns_named("note", tables), _columns_named("rater", tables)
    _refuse_nameless([row for row in rows if label_of[row.index] is not None], rater_columns)
    cases = []
    for case_rows in same_cases(rows, join_drawn_pairs=join_drawn_pairs):
        ratings = []
        for each in case_rows:
            label = label_of[each.index]
            if label is not None:
                rating = RaterLabel(each.rater, label, "\n".join(_cells(each.row, note_columns)), each)
                ratings.append(turned(rating) if each.swapped else rating)
        if len(ratings) > 1:
            _refuse_different(ASKED_COLUMN, [rating.source for rating in ratings])
        cases.append(RatedCase(case_rows, _one_for_each_rater(ratings)))
    note_parted_cases([case.rows for case in cases])
    _note_copies(cases)
    return cases


def _note_copies(cases: Sequence[RatedCase[L]]) -> None:
    """Say if two raters' files are the same, byte for byte. Two people can agree on everything, so both count."""
    shared = (rating.source for case in cases if len(case.ratings) > 1 for rating in case.ratings)
    names = sorted({each.row.place[0] for each in shared if each.rater == each.file})
    for first, second in combinations([name for name in names if Path(name).is_file()], 2):
        if filecmp.cmp(first, second, shallow=False):
            note = f"{first} and {second} are identical, and count as two raters. If one is a copy, leave it out."
            warn_all([note])
            return


def turned(rating: RaterLabel[L]) -> RaterLabel[L]:
    """Return a rating of a pair as it reads with the sides exchanged."""
    if isinstance(rating.label, frozenset):
        return rating
    return replace(rating, label=1 - rating.label, swapped=not rating.swapped)


def _one_for_each_rater(ratings: Sequence[RaterLabel[L]]) -> list[RaterLabel[L]]:
    """Return the ratings in the order of their raters. A label that a rater repeats counts once."""
    by_rater: dict[str, RaterLabel[L]] = {}
    for rating in sorted(ratings, key=lambda rating: (rating.rater, rating.source.index)):
        first = by_rater.setdefault(rating.rater, rating)
        if first.label != rating.label:
            raise _two_labels(first.source, rating.source)
        if first.note != rating.note:
            by_rater[rating.rater] = replace(first, note="\n".join(sorted({first.note, rating.note})).strip())
    _refuse_settled_as_rater([rating.source for rating in by_rater.values()])
    return list(by_rater.values())


def _refuse_settled_as_rater(rows: Sequence[RaterRow]) -> None:
    """Refuse a settled label beside another for its case. It was made from the raters', so is no further opinion."""
    for each in rows if len(rows) > 1 else ():
        if each.row.text(STATUS_COLUMN) in ("agreed", "settled", "one rater"):
            other = next(row for row in rows if row is not each)
            raise each.row.error(
                f"it is a settled label (see `{STATUS_COLUMN}`), and {other.named_from(each)} labels the same case. "
                "As one more rater it would inflate their agreement. Give the raters' own labels or the settled ones."
            )


def _two_labels(first: RaterRow, second: RaterRow) -> InputError:
    case = "the same texts" if second.id is None else f"the id {shorten(second.id, 60)!r}"
    conflict = f"a conflicting duplicate: its label conflicts with that of {first.named_from(second)}, for {case}"
    if second.rater == second.file:
        advice = "Keep one or, if they are different people's, name each in a `rater` column."
        return second.row.error(f"{conflict}. {advice}")
    return second.row.error(
        f"{conflict}, and both are by {shorten(second.rater, 60)!r}. Keep one or, if they answer different questions, "
        f"take one question at a time ({option('where')} does that in an audit)."
    )


def _refuse_nameless(rows: Sequence[RaterRow], columns: Mapping[str, Sequence[str]]) -> None:
    """Refuse labels with no rater's name in a file that names others, as they may or may not be by one of those."""
    named = {each.file: each for each in reversed(rows) if _cells(each.row, columns)}
    nameless = [each for each in rows if each.file in named and not _cells(each.row, columns)]
    if nameless:
        first = nameless[0]
        numbers = [str(each.row.number) for each in nameless if each.file == first.file]
        other = named[first.file]
        raise first.row.error(
            f"it names no rater, and {other.named_from(first)} names {shorten(other.rater, 60)!r}, so there is no "
            f"telling whose label it is. Fill in the name in {counted(len(numbers), 'row')} ({listed(numbers, 12)})."
        )


def _one_question(labelled: Sequence[RaterRow]) -> str | None:
    """Return the question that the rows state, if they state one. Raters who each state another are refused.

    A column that changes within one rater's rows is the user's own, whatever its name.
    """
    by_part: defaultdict[tuple[str, str], dict[str, RaterRow]] = defaultdict(dict)
    for each in labelled:
        if text := each.row.text(ASKED_COLUMN):
            by_part[each.part].setdefault(text, each)
    if any(len(set(map(question_key, texts))) > 1 for texts in by_part.values()):
        return None
    firsts = [row for rows in by_part.values() for row in rows.values()]
    _refuse_different(ASKED_COLUMN, firsts)
    return min((unescaped_text(each.row, ASKED_COLUMN) for each in firsts), default=None)


def _refuse_different(column: str, rows: Sequence[RaterRow]) -> None:
    """Refuse rows that differ in a column which says what the rater was asked."""
    by_text: dict[str, RaterRow] = {}
    for each in sorted(rows, key=lambda row: row.index):
        if text := each.row.text(column):
            by_text.setdefault(text, each)
    if len(by_text) < 2:
        return
    (first_text, first), *others = by_text.items()
    for text, second in others:
        if question_key(text) != question_key(first_text):
            raise second.row.error(
                f"its label answers another question than that of {first.named_from(second)}: `{column}` is "
                f"{shorten(text, 80)!r} here and {shorten(first_text, 80)!r} there. Take one question at a time or, "
                "if only the wording differs, make it the same."
            )


def _refuse_mixed_scales(labelled: Sequence[RaterRow]) -> None:
    """Refuse one rater who only says yes or no beside another who gives points."""
    first_rows: dict[str, RaterRow] = {}
    with_numbers, with_points = set(), None
    for each in labelled:
        first_rows.setdefault(each.rater, each)
        label = read_number_or_flag(each.row)
        if not isinstance(label, bool):
            with_numbers.add(each.rater)
            if with_points is None and label not in (0, 1):
                with_points = each
    with_words = next((row for rater, row in first_rows.items() if rater not in with_numbers), None)
    if with_points and with_words:
        raise with_words.row.error(
            f"its label answers another question than that of {with_points.named_from(with_words)}: one rater says yes "
            "or no, and the other gives points. Take one question at a time."
        )


def _refuse_borrowed_scale(labelled: Sequence[RaterRow]) -> None:
    """Refuse to read a file of only 1 and 0 on the scale that another states, since those also spell yes and no."""
    stating = [each for each in labelled if each.row.text(SCALE_COLUMN)]
    if not stating or scale_of([each.row for each in stating], None) == (0, 1):
        return
    with_points = {each.file for each in stating}
    with_points.update(each.file for each in labelled if read_number_or_flag(each.row) not in (0, 1))
    for each in labelled:
        if each.file not in with_points and not isinstance(read_number_or_flag(each.row), bool):
            raise each.row.error(
                f"its file has only 1 and 0, which may mean yes and no, while {stating[0].named_from(each)} is on the "
                f"scale {stating[0].row.text(SCALE_COLUMN)}. If they are points too, give {option('label_scale')}."
            )


def _columns_named(name: str, tables: Sequence[Rows]) -> dict[str, list[str]]:
    """Return the columns that have this name or a synonym of it, by the name of their file."""
    layouts = (layout for table in tables for layout in table.layouts)
    return {layout.sheet.name: Columns((), [name]).candidates(layout.keys).get(name, []) for layout in layouts}


def _cells(row: Row, columns: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the texts in those of a row's columns that are not blank."""
    texts = (unescaped_text(row, column).strip() for column in columns[row.place[0]])
    return [text for text in texts if text]


def _file_function(tables: Sequence[Rows]) -> Callable[[Row], str]:
    """Return a function that names a row's file: by its stem or, if two files share one, by its path."""
    sheets = [layout.sheet for table in tables for layout in table.layouts]
    if len(sheets) == 1 and len(sheets[0].folders) > 1:  # A tool's layout has made one sheet of several files.
        return lambda row: row.text(FILE) or ""
    stems = {sheet.name: Path(sheet.name).stem for sheet in sheets}
    if len(set(stems.values())) < len(stems):
        return lambda row: row.place[0]
    return lambda row: stems[row.place[0]]


def _name_of(tables: Sequence[Rows]) -> str:
    return listed((table.name for table in tables), most=3, longest=1000)
