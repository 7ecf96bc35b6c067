"""Reading the cases of an audit, with the label that people gave to each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from evenhand.core.advice import as_typed, option
from evenhand.core.arguments import as_sequence
from evenhand.core.errors import InputError
from evenhand.core.text import fingerprint
from evenhand.data.case import FIELDS, Case, Pair
from evenhand.data.cases.escapes import unescaped_case
from evenhand.data.cases.loader import CaseCheck, Cases
from evenhand.data.cases.shapes import PAIR, PREFERENCE, PairShape
from evenhand.data.cases.slices import SliceColumns, SliceKey, Slicer, is_only_in_rows
from evenhand.data.files import Row, Rows, Source
from evenhand.data.files.columns import fold_name
from evenhand.data.files.rows import FILE
from evenhand.evidence.grouped import Groups, Mask
from evenhand.evidence.intervals import Floats
from evenhand.evidence.raters import RaterLabels
from evenhand.evidence.tie_breaks import tie_breaks
from evenhand.evidence.units import Units, find_units
from evenhand.jobs.labels.agreed import as_arrays, is_split, middle_label
from evenhand.jobs.labels.backup import STATUS_COLUMN
from evenhand.jobs.labels.cut_cells import with_whole_cells
from evenhand.jobs.labels.gaps import deleted_rows
from evenhand.jobs.labels.newest import with_newest_answers
from evenhand.jobs.labels.ratings import (
    MODEL_COLUMNS,
    NAMING_COLUMNS,
    Ratings,
    label_ratings,
    may_have_raters,
    preference_ratings,
    rater_rows,
)
from evenhand.jobs.labels.same_cases import RaterRow, Shown
from evenhand.jobs.labels.sampling import ANSWERS_COLUMN, SOURCE_COLUMN, source_key
from evenhand.jobs.labels.sides import drawn_turned
from evenhand.jobs.labels.skips import skipped_ids
from evenhand.jobs.labels.spellings import Scale, names_a_side
from evenhand.jobs.selection import SelectedCases

_RATERS_COLUMNS = ("rater", "annotator", "note", "labelrevision", "labelorder", "labelsides", "labelgaps", FILE)


class CasesToAudit(SelectedCases):
    """The cases in the rows of labels that `where` and `sample` keep, with the labelling page's newest answers."""

    def __init__(self, source: Source, needs: Sequence[str], also: Sequence[str], **options: Any) -> None:
        super().__init__(source, needs, also, **options)
        for name in needs:
            self._refuse_raters_answers(name)

    def column(self, name: str) -> str:
        self._refuse_raters_answers(name)
        return super().column(name)

    def _refuse_raters_answers(self, name: str) -> None:
        if fold_name(name) == fold_name(ANSWERS_COLUMN):
            raise InputError(
                f"{self.name}: `{ANSWERS_COLUMN}` holds the raters' answers, so it is not for a judge or a slice."
            )

    def _up_to_date(self, rows: Rows) -> Rows:
        rows = with_newest_answers(rows)
        return with_whole_cells([rows])[0] if may_have_raters(rows) else rows

    def count_disputes_left_out(self) -> int:
        """Count the cases of a settled file on which the raters differed, and that a `where` on their status drops."""
        return sum(row.text(STATUS_COLUMN) in ("disputed", "settled") for row in self.rows_left_out_by(STATUS_COLUMN))


@dataclass(frozen=True)
class LabelledCases:
    """The outputs or pairs of an audit and their labels, as parallel sequences with one entry for each case.

    Attributes:
        name: The source's name, for messages.
        ids: Each case's id.
        items: Each case's output or pair.
        labels: A score from 0 to 1, or output a's share of the win. With several raters it is their majority's or,
            on a scale, their mean. It is NaN where there is no label, or the raters are evenly split.
        ratings: What each rater said about each case.
        slices: The slices that each case is in.
        slicer: What put them there.
        skipped: How many of them were drawn for people, and passed over.
        disputes_left_out: How many disputed cases a `where` on their status left out.
    """

    name: str
    ids: list[str]
    items: list[Pair | Case]
    labels: Floats
    ratings: Ratings[float]
    slices: list[list[SliceKey]]
    slicer: Slicer
    skipped: int = 0
    disputes_left_out: int = 0

    @property
    def pairs(self) -> bool:
        """Whether the items are pairs, rather than single outputs."""
        return self.ratings.kind == "pair"

    @property
    def scale(self) -> Scale | None:
        """The lowest and highest label if they are points on a scale, and None if they are classes."""
        return (self.ratings.scale or (0, 1)) if self.ratings.kind == "scale" else None

    @property
    def split_count(self) -> int:
        """How many cases have no label because their raters are evenly split."""
        return sum(is_split(case, self.ratings.kind) for case in self.ratings.cases)

    @cached_property
    def rater_labels(self) -> RaterLabels:
        """Every rater's label, for the statistics."""
        return as_arrays(self.ratings.cases, self.ratings.raters, self.ratings.kind)

    @cached_property
    def unprompted_labels(self) -> RaterLabels:
        """The same, without those that only broke ties."""
        return tie_breaks(self.rater_labels).rest

    @cached_property
    def _rows_as_drawn(self) -> list[tuple[str, RaterRow, bool]]:
        """Each pair's row with its case's id, and whether its id and `source_key` mean the other order."""
        rows = [
            (case_id, row, item)
            for case_id, item, case in zip(self.ids, self.items, self.ratings.cases, strict=True)
            for row in case.rows
            if isinstance(item, Pair)
        ]
        turned = drawn_turned([(row, pair) for _, row, pair in rows])
        return [(case_id, row, is_turned) for (case_id, row, _), is_turned in zip(rows, turned, strict=True)]

    @cached_property
    def _by_id(self) -> dict[str, tuple[str, bool]]:
        as_drawn = {row.id: (case_id, is_turned) for case_id, row, is_turned in self._rows_as_drawn if row.id}
        return {case_id: (case_id, False) for case_id in self.ids} | as_drawn

    @cached_property
    def _by_source_key(self) -> dict[str, set[tuple[str, bool]]]:
        found: dict[str, set[tuple[str, bool]]] = {}
        for case_id, each, is_turned in self._rows_as_drawn:
            if key := each.row.text(SOURCE_COLUMN):
                found.setdefault(key.partition("-")[0], set()).add((case_id, is_turned))
        return found

    def named_by(self, some_id: str) -> set[tuple[str, bool]]:
        """Return the id of each case that an id may mean, and whether it means the sides the other way round.

        A drawn pair has an id for each order of its sides, and one in the file that it was drawn from.
        """
        if some_id in self._by_id:
            return {self._by_id[some_id]}
        return {
            (case_id, is_turned != swapped)
            for swapped in ((False, True) if self._by_source_key else ())
            for case_id, is_turned in self._by_source_key.get(source_key(some_id, swapped=swapped), ())
        }

    @cached_property
    def units(self) -> Units:
        """Each case's independent unit. A pair is one row, as both its sides answer one prompt."""
        return find_units(_cases_in(item)[0] for item in self.items)

    @cached_property
    def groups(self) -> Groups:
        """The number of each case's unit, which does not depend on the order of the rows."""
        return self.units.numbers()

    @cached_property
    def invalid(self) -> Mask:
        """Which cases cannot be judged, and were only let through by `skip_invalid`."""
        return np.array([any(case.fault for case in _cases_in(item)) for item in self.items])

    @cached_property
    def lengths(self) -> Floats:
        """The characters in each output or, for a pair, how many more output a has than output b."""
        return np.array([_length(item) for item in self.items], dtype=float)


def read_labelled(
    cases: CasesToAudit,
    pairs: bool | None,
    label_scale: Scale | None = None,
    scale: Scale | None = None,
    criteria: str | None = None,
    checks: Sequence[CaseCheck] = (),
    *,
    recorded: bool = True,
    by: SliceColumns = None,
) -> LabelledCases:
    """Read the cases, and each rater's label for them.

    If `pairs` is None, the labels tell. If verdicts are `recorded`, each case keeps the id and the order of sides that
    they refer to.
    """
    slicer = Slicer([cases.column(name) for name in as_sequence(by or ())], cases.name)
    row_columns = [column for column in slicer.columns if is_only_in_rows(cases, column)]
    has_sides = isinstance(cases.shape, PairShape)
    rows, cases_by_row = _read_rows(cases, checks, has_sides)
    if pairs is None:
        pairs = any(map(names_a_side, rows))
    items: list[Pair | Case] = []
    for row, row_cases in zip(rows, cases_by_row, strict=True):
        if len(row_cases) > 1 and not has_sides:
            raise row.error("it has several outputs, and a label is for one output or for a pair.")
        items.append(Pair(row_cases[0], row_cases[-1], criteria) if pairs else row_cases[0])

    # The chosen output is always first. Half change sides, or a judge that always said "a" would be right.
    shares = [1.0] * len(items)
    for index, item in enumerate(items):
        if isinstance(item, Pair) and cases.shape is PREFERENCE and not recorded and _changes_sides(item):
            items[index], shares[index] = item.swapped(), 0.0

    ids = case_ids([row_cases[0] for row_cases in cases_by_row], with_models=not recorded and not pairs)
    seen = [_as_case_row(each, items[each.index], ids[each.index]) for each in rater_rows([cases.rows], rows)]
    if cases.shape is PREFERENCE:
        ratings = preference_ratings([cases.rows], seen, shares)
    else:
        ratings = label_ratings([cases.rows], seen, label_scale, pairs=pairs, fallback_scale=scale)

    kept_items, labels, slices = [], [], []
    slices_by_row = {}
    slicer.spell_from([case for item in items for case in _cases_in(item)])
    for case in ratings.cases:
        if recorded and (error := case.two_orders_error()):
            raise error
        item = items[case.rows[0].index]
        kept_items.append(_without_raters_columns(item) if len(case.ratings) > 1 else item)
        has_label = case.ratings and not is_split(case, ratings.kind)
        labels.append(middle_label(case, ratings.kind) if has_label else np.nan)
        copies: list[Case] = []
        for each in case.rows if slicer.columns else ():
            # A row that has the sides exchanged would put the pair under its model_b too.
            cells = {} if each.swapped else {column: each.row.text(column) for column in row_columns}
            sides = [replace(side, metadata={**side.metadata, **cells}) for side in _cases_in(items[each.index])]
            copies += sides
            slices_by_row[each.index] = slices_of(sides, slicer)
        slices.append(slices_of(copies, slicer))
    refuse_slices_of_raters(ratings, slices_by_row, slicer)
    labelled_ids = {each.id for case in ratings.cases if case.ratings for each in case.rows if each.id}
    matched = [each for case in ratings.cases for each in case.rows]
    skipped = skipped_ids([cases.rows], matched, labelled_ids, is_draw=False)
    deleted = deleted_rows([cases.rows])
    if cases.selection_key:  # Whether a deleted row was among those selected is not known, so only the note counts it.
        deleted = 0
    return LabelledCases(
        name=cases.name,
        ids=[ids[case.rows[0].index] for case in ratings.cases],
        items=kept_items,
        labels=np.array(labels, dtype=float),
        ratings=ratings,
        slices=slices,
        slicer=slicer,
        skipped=deleted + sum(any(each.id in skipped for each in case.rows) for case in ratings.cases),
        disputes_left_out=cases.count_disputes_left_out(),
    )


def case_ids(cases: Sequence[Case], *, with_models: bool) -> list[str]:
    """Return each case's id. If that may be `with_models`, it names the model when several models share ids."""
    ids = {str(case.id) for case in cases}
    if with_models and len({(str(case.id), case.model) for case in cases}) > len(ids):
        return [f"{case.id} ({case.model})" for case in cases]
    return [str(case.id) for case in cases]


def slices_of(copies: Sequence[Case], slicer: Slicer) -> list[SliceKey]:
    """Return the slices of a case that has a row from each rater: every slice that any of those rows is in."""
    keys = {key for case in copies for key in slicer.keys(case)}
    with_values = {column for column, value in keys if value is not None}
    return sorted((key for key in keys if key[1] is not None or key[0] not in with_values), key=str)


def notes_on_settled(ratings: Ratings[Any]) -> Iterator[str]:
    """Yield a note if the labels were settled from several raters', since those set a bar that these cannot."""
    if any(case.row.text(STATUS_COLUMN) in ("agreed", "settled") for case in ratings.cases):
        yield (
            "These labels are settled, so this audit does not compare the judge with the raters. "
            "For that, audit the raters' own files."
        )


def refuse_slices_of_raters(
    ratings: Ratings[Any], slices_by_row: Mapping[int, Sequence[SliceKey]], slicer: Slicer
) -> None:
    """Refuse a column that tells one case's raters apart, such as their name, file or team.

    A slice is of cases, so each rater's would have the figures of the majority.
    """
    for column in slicer.columns:
        by_rater: defaultdict[str, set[frozenset[SliceKey]]] = defaultdict(set)
        differs = False
        for case in ratings.cases:
            in_case = set()
            for rating in case.ratings:
                own = slices_by_row[rating.source.index]
                if keys := frozenset(key for key in own if key[0] == column and key[1] is not None):
                    in_case.add(keys)
                    by_rater[rating.rater].add(keys)
            differs |= len(in_case) > 1
        if differs and (fold_name(column) == FILE or all(len(own) == 1 for own in by_rater.values())):
            raise InputError(
                f"{ratings.name}: {option('by')} slices the cases, and {column!r} tells one case's raters apart. Leave "
                "it out: the audit gives each rater's figures anyway (`raters.by_rater`). To measure a judge against "
                f"some raters' labels alone, give {where_advice(column, 'VALUE')}."
            )


def _as_case_row(row: RaterRow, item: Pair | Case, case_id: str) -> RaterRow:
    """Return a row with the id and the texts of its case, which are the same however the file lays them out."""
    if any(case.fault for case in _cases_in(item)):
        return replace(row, id=case_id, shown={})
    names = {name: text for name, text in row.shown.items() if name in (*MODEL_COLUMNS, *NAMING_COLUMNS)}
    return replace(row, id=row.id and case_id, shown={**names, **shown_texts(item)})


def shown_texts(item: Pair | Case) -> Shown:
    """Return all the texts that tell a case or a pair from another."""
    texts = {}
    for case, side in zip(_cases_in(item), ("_a", "_b") if isinstance(item, Pair) else ("",), strict=True):
        texts["images" + side] = case.beside_input
        texts |= {name + side: case.shown(name) for name in (*FIELDS, "system")}
    return texts


def _without_raters_columns(item: Pair | Case) -> Pair | Case:
    """Return a case without the columns that are true of only the one rater whose row stands for it."""

    def without(case: Case) -> Case:
        kept = {name: value for name, value in case.metadata.items() if fold_name(name) not in _RATERS_COLUMNS}
        return replace(case, metadata=kept)

    return replace(item, a=without(item.a), b=without(item.b)) if isinstance(item, Pair) else without(item)


def _read_rows(cases: Cases, checks: Sequence[CaseCheck], has_sides: bool) -> tuple[list[Row], list[list[Case]]]:
    """Return the rows that lack no output, and the cases in each of them."""
    outputs_needed = 2 if has_sides else 1
    rows, cases_by_row = [], []
    for row, row_cases in cases.by_row(*checks):
        if len(row_cases) >= outputs_needed:
            rows.append(row)
            cases_by_row.append(_as_rater_saw(row, row_cases, has_sides))
    if not rows:
        raise InputError(f"{cases.name}: every output is blank.")
    return rows, cases_by_row


def _as_rater_saw(row: Row, row_cases: list[Case], has_sides: bool) -> list[Case]:
    """Return a row's cases with no apostrophe added for a spreadsheet."""
    if not has_sides:
        return [unescaped_case(case, row) for case in row_cases]
    return [unescaped_case(case, row, column) for case, column in zip(row_cases, PAIR.columns, strict=False)]


def _changes_sides(pair: Pair) -> bool:
    """Pick half of all pairs by their text alone, so that the choice is the same in every run."""
    return int(fingerprint(pair.question, pair.output_a), 16) % 2 == 1


def _cases_in(item: Pair | Case) -> list[Case]:
    return [item.a, item.b] if isinstance(item, Pair) else [item]


def _length(item: Pair | Case) -> int:
    if isinstance(item, Pair):
        return len(item.output_a) - len(item.output_b)
    return len(item.shown("output"))


def where_advice(column: str, value: str) -> str:
    """Return how the reader would keep only the rows that have this value."""
    return as_typed(f'--where "{column}={value}"', f"where={ {column: value} }")
