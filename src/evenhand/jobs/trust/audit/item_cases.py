"""Reading the cases of a checklist audit, with the items that each rater found in them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

from evenhand.core.errors import InputError
from evenhand.core.text import counted
from evenhand.data.case import Case
from evenhand.data.cases.escapes import unescaped_case
from evenhand.data.cases.loader import CaseCheck
from evenhand.data.cases.shapes import OutputShape
from evenhand.data.cases.slices import SliceColumns, SliceKey, Slicer
from evenhand.data.files import Dataset, ReadOptions, Row, Source
from evenhand.data.files.columns import Columns
from evenhand.evidence.units import Units, find_units
from evenhand.jobs.labels.gaps import deleted_rows
from evenhand.jobs.labels.ratings import Ratings, item_ratings, rater_rows, refuse_missing_labels, refuse_unsettled
from evenhand.jobs.labels.same_cases import RaterRow
from evenhand.jobs.labels.spellings import read_covered
from evenhand.jobs.labels.tables import text_key
from evenhand.jobs.trust.audit.cases import CasesToAudit, refuse_slices_of_raters, shown_texts, slices_of
from evenhand.judging.checklists.checklist import Checklist
from evenhand.judging.metrics.checklist import ChecklistMetric

ItemNames = Mapping[str, str]
"""For the id of each item that a case was asked, the name under which the audit reports that item."""


@dataclass(frozen=True, kw_only=True)
class CasesWithItems:
    """The labelled cases of a checklist audit, as parallel sequences with one entry for each case.

    Attributes:
        cases: The cases.
        items: The items that each was asked. A case that cannot be read has none.
        ratings: The ids of those that each rater found.
        slices: The slices that each case is in.
        slicer: What put them there.
        notes: What the user should know about blank cells.
        disputes_left_out: How many disputed cases a `where` on their status left out.
    """

    cases: list[Case]
    items: list[ItemNames]
    ratings: Ratings[frozenset[str]]
    slices: list[list[SliceKey]]
    slicer: Slicer
    notes: list[str]
    disputes_left_out: int

    @cached_property
    def units(self) -> Units:
        return find_units(self.cases)


def has_only_items(source: Source, **reading: Unpack[ReadOptions]) -> bool:
    """Return whether a source's labels are the items in `covered`, with no `label` beside them."""
    dataset = Dataset(source, Columns((), ("id", "input", "output", "messages", "label", "covered")), **reading)
    return dataset.has("covered") and not dataset.has("label")


def read_item_cases(
    cases: CasesToAudit, metric: ChecklistMetric | None, by: SliceColumns, check: CaseCheck
) -> CasesWithItems:
    """Read the labelled cases. With no `metric`, the items are all those that anyone found."""
    if "covered" not in cases.rows.fields:
        raise InputError(f"{cases.name}: there is no 'covered' column, with the ids of the items that people found.")
    if type(cases.shape) is not OutputShape:
        raise InputError(f"{cases.name}: each row needs one output, for its `covered` to be about.")
    slicer = Slicer.of(cases, by)
    wanted = {row.place: row for row in cases.rows}
    refuse_unsettled(wanted.values())
    refuse_missing_labels([cases.rows], wanted.values(), "covered")
    deleted_rows([cases.rows])
    unlabelled = _unlabelled_places(wanted.values())
    read = [
        _with_items(unescaped_case(case, row), row, metric, cases.rows.lenient)
        for row, row_cases in cases.by_row(check, only=wanted.keys() - unlabelled)
        for case in row_cases
    ]
    blanks = [each.row for each in read if each.covered is not None and each.row.get("covered") in (None, "")]
    if len(blanks) == len(read):
        raise InputError(f"{cases.name}: `covered` is blank in every row, so there are no labels.")
    if blanks:
        raise blanks[0].error(
            f"`covered` is blank in {counted(len(blanks), 'row')}, which could mean no item or no label. "
            "Write [] where people found no item, or leave out the rows that nobody has labelled."
        )

    with_raters = rater_rows([cases.rows], [each.row for each in read], "covered")
    rows = [_as_case_row(row, read[row.index]) for row in with_raters]
    ratings = item_ratings([cases.rows], rows, [each.covered for each in read])
    slicer.spell_from([each.case for each in read])
    refuse_slices_of_raters(ratings, {row.index: slices_of([read[row.index].case], slicer) for row in rows}, slicer)
    firsts = [read[case.rows[0].index] for case in ratings.cases]
    all_found = {item: item for item in sorted(set[str]().union(*(each.covered or () for each in read)))}
    notes = []
    if unlabelled:
        notes.append(f"Left out {counted(len(unlabelled), 'row')} with no label. For no item, `covered` is [].")
    return CasesWithItems(
        cases=[each.case for each in firsts],
        items=[all_found if metric is None and not each.case.fault else each.items for each in firsts],
        ratings=ratings,
        slices=[slices_of([read[row.index].case for row in case.rows], slicer) for case in ratings.cases],
        slicer=slicer,
        notes=notes,
        disputes_left_out=cases.count_disputes_left_out(),
    )


@dataclass(frozen=True, slots=True)
class _RowWithItems:
    """One row, with its case, the items that it was asked and those that its rater found. None is unreadable."""

    row: Row
    case: Case
    items: ItemNames
    covered: frozenset[str] | None


def _as_case_row(row: RaterRow, read: _RowWithItems) -> RaterRow:
    """Return a row that is matched on its id and texts together, as several models' outputs may share an id."""
    texts = {**shown_texts(read.case), "criteria": "\n".join(read.items.values())}
    if row.id:  # It makes sure of the match, so the texts need agree only as far as a spreadsheet keeps them.
        texts = {name: text_key(text) for name, text in texts.items()}
    names = {"id": row.id or "", "model": read.case.model or "", "trial": str(read.case.trial or "")}
    return replace(row, id=None, shown=texts | names)


def _unlabelled_places(rows: Collection[Row]) -> set[tuple[str, int]]:
    """Return the places of the rows that nobody has labelled.

    A file that holds lists has an empty list for "no item", so a blank there means no label. In any other file, a
    blank is ambiguous.
    """
    if not any(isinstance(row.structured("covered"), list) for row in rows):
        return set()
    return {row.place for row in rows if row.has("covered") and not row.text("covered")}


def _with_items(case: Case, row: Row, metric: ChecklistMetric | None, skip_invalid: bool) -> _RowWithItems:
    if case.fault:
        return _RowWithItems(row, case, {}, None)
    try:
        if metric is None:
            return _RowWithItems(row, case, {}, frozenset(read_covered(row, None)))
        checklist = metric.checklist(case)
        if "criteria" not in metric.columns:
            ids = {item_id: item_id for item_id in checklist.questions}
            return _RowWithItems(row, case, ids, frozenset(read_covered(row, ids)))
        descriptions = {item.id: item.description for item in checklist.items}
        return _RowWithItems(row, case, descriptions, _own_criteria_covered(row, checklist))
    except InputError as error:
        if not skip_invalid:
            raise
        return _RowWithItems(row, replace(case, fault=str(error)), {}, None)


def _own_criteria_covered(row: Row, checklist: Checklist) -> frozenset[str]:
    """Return the ids of those of a row's own criteria that people found.

    The cell names them by id or by their words, or else has a true or false for each one in turn.
    """
    cell, ids = row.structured("covered"), [item.id for item in checklist.items]
    if isinstance(cell, list) and _are_flags(cell, ids):
        if len(cell) != len(ids):
            criteria = "1 criterion" if len(ids) == 1 else f"{len(ids)} criteria"
            raise row.error(f"`covered` has {counted(len(cell), 'answer')} for {criteria}.")
        return frozenset(item_id for item_id, found in zip(ids, cell, strict=True) if found)
    by_name = {" ".join(item.description.split()): item.id for item in checklist.items} | {each: each for each in ids}
    return frozenset(by_name[name] for name in read_covered(row, by_name))


def _are_flags(values: Sequence[object], ids: Sequence[str]) -> bool:
    """Return whether a list holds answers and not ids. As ids count from 1, a 0 or a second 1 shows that it does."""
    if not values or any(value not in (0, 1) for value in values):
        return False
    has_stray_zero = 0 in values and "0" not in ids
    return all(isinstance(value, bool) for value in values) or has_stray_zero or len(set(values)) < len(values)
