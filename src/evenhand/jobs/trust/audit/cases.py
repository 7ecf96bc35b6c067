"""Reading the cases of an audit, with the label that people gave to each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import fingerprint, shorten
from evenhand.data.case import FIELDS, Case, Pair
from evenhand.data.cases.escapes import unescaped_case
from evenhand.data.cases.loader import CaseCheck, Cases
from evenhand.data.cases.shapes import PAIR, PREFERENCE, PairShape
from evenhand.data.files import Row, Rows
from evenhand.data.files.columns import fold_name
from evenhand.evidence.grouped import Groups, Mask
from evenhand.evidence.intervals import Floats
from evenhand.evidence.units import Units, find_units
from evenhand.jobs.labels.spellings import Scale, read_scores, read_shares, scale_of

RowFilter = Mapping[str, str | Sequence[str]]
"""For each column, the value or values that a row must have to be kept."""


@dataclass(frozen=True)
class LabelledCases:
    """The outputs or pairs of an audit and their labels, as parallel sequences with one entry for each case.

    Attributes:
        name: The source's name, for messages.
        ids: Each case's id.
        items: Each case's output or pair.
        labels: A score from 0 to 1, or output a's share of the win. It is NaN where there is no label.
        pairs: Whether the items are pairs, rather than single outputs.
    """

    name: str
    ids: list[str]
    items: list[Pair | Case]
    labels: Floats
    pairs: bool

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


@dataclass(frozen=True, slots=True)
class _LabelledRow:
    """One row of the source, with the output or pair that it holds and its label."""

    row: Row
    item: Pair | Case
    label: float | None


def read_labelled(
    cases: Cases,
    pairs: bool,
    where: RowFilter,
    label_scale: Scale | None = None,
    scale: Scale | None = None,
    criteria: str | None = None,
    checks: Sequence[CaseCheck] = (),
) -> LabelledCases:
    """Read the cases that meet `where` and their labels. Exact duplicates count once, and conflicting ones are refused.

    `checks` are given only if the cases are to be judged now. Without them, each case keeps the id and the order of
    sides that recorded verdicts refer to.
    """
    judged_now = bool(checks)
    has_sides = isinstance(cases.shape, PairShape)
    rows, cases_by_row = _read_rows(cases, where, checks, has_sides)
    labels = read_shares(rows) if pairs else read_scores(rows, scale_of(rows, label_scale, scale))
    ids_need_model = judged_now and not pairs and _models_share_ids([row_cases[0] for row_cases in cases_by_row])

    by_id: dict[str, _LabelledRow] = {}
    for row, row_cases, label in zip(rows, cases_by_row, labels, strict=True):
        if len(row_cases) > 1 and not has_sides:
            raise row.error("it has several outputs, and a label is for one output or for a pair.")
        case = row_cases[0]
        item = Pair(case, row_cases[-1], criteria) if pairs else case
        if isinstance(item, Pair) and cases.shape is PREFERENCE:
            # The chosen output is always first. Half change sides, or a judge that always said "a" would be right.
            if judged_now and _changes_sides(item):
                item, label = item.swapped(), 0.0
            else:
                label = 1.0
        case_id = f"{case.id} ({case.model})" if ids_need_model else str(case.id)
        labelled = _LabelledRow(row=row, item=item, label=label)
        if case_id in by_id:
            _check_duplicate(case_id, by_id[case_id], labelled)
        else:
            by_id[case_id] = labelled
    return LabelledCases(
        name=cases.name,
        ids=list(by_id),
        items=[labelled.item for labelled in by_id.values()],
        labels=np.array([labelled.label for labelled in by_id.values()], dtype=float),
        pairs=pairs,
    )


def _read_rows(
    cases: Cases, where: RowFilter, checks: Sequence[CaseCheck], has_sides: bool
) -> tuple[list[Row], list[list[Case]]]:
    """Return the rows that meet `where` and lack no output, and the cases in each of them."""
    wanted = {row.place for row in matching_rows(cases.rows, where)}
    outputs_needed = 2 if has_sides else 1
    rows, cases_by_row = [], []
    for row, row_cases in cases.by_row(*checks, only=wanted):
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


def _models_share_ids(cases: Sequence[Case]) -> bool:
    ids = {str(case.id) for case in cases}
    ids_with_models = {(str(case.id), case.model) for case in cases}
    return len(ids_with_models) > len(ids)


def _changes_sides(pair: Pair) -> bool:
    """Pick half of all pairs by their text alone, so that the choice is the same in every run."""
    return int(fingerprint(pair.question, pair.output_a), 16) % 2 == 1


def _check_duplicate(case_id: str, first: _LabelledRow, second: _LabelledRow) -> None:
    if _texts(first.item) != _texts(second.item):
        difference = "other texts"
    elif first.label != second.label:
        difference = "another label"
    else:
        return
    raise second.row.error(
        f"a conflicting duplicate: row {first.row.number} has the id {shorten(case_id, 60)!r} too, with {difference}. "
        f"Keep one row a case, with the label that most people gave, or choose with {option('where')}."
    )


def _cases_in(item: Pair | Case) -> list[Case]:
    return [item.a, item.b] if isinstance(item, Pair) else [item]


def _texts(item: Pair | Case) -> list[str]:
    return [text for case in _cases_in(item) for text in (case.beside_input, *map(case.shown, FIELDS))]


def _length(item: Pair | Case) -> int:
    if isinstance(item, Pair):
        return len(item.output_a) - len(item.output_b)
    return len(item.shown("output"))


def where_advice(column: str, value: str) -> str:
    """Return how the reader would keep only the rows that have this value."""
    return as_typed(f'--where "{column}={value}"', f"where={ {column: value} }")


def check_where(where: RowFilter, *tables: Rows) -> None:
    """Refuse a condition on a column that none of the tables has."""
    columns = {column for table in tables for column in table.columns}
    for column in where:
        if fold_name(column) not in map(fold_name, columns):
            raise InputError(f"{option('where')}: {unknown_name('column', column, columns)}")


def matching_rows(table: Rows, where: RowFilter) -> Iterator[Row]:
    """Yield the rows that meet every condition. At the end, refuse a value that no row has, or an empty result."""
    conditions = _conditions_on(table, where)
    values_seen: dict[str, set[str]] = {column: set() for column in conditions}
    any_matched = False
    for row in table:
        cells = {column: (row.text(column) or "").strip() for column in conditions}
        for column, cell in cells.items():
            values_seen[column].add(cell)
        if all(cells[column] in values for column, values in conditions.items()):
            any_matched = True
            yield row
    for column, values in conditions.items():
        if absent := values - values_seen[column]:
            raise InputError(f"{table.name}: {shorten(unknown_name(column, min(absent), values_seen[column]), 300)}")
    if not any_matched:
        raise InputError(f"{table.name}: no row meets every {option('where')} condition.")


def _conditions_on(table: Rows, where: RowFilter) -> dict[str, set[str]]:
    """Return the values allowed in each of this table's columns.

    One `where` serves both the labels and the recorded verdicts, so a column that this table lacks is passed over.
    """
    columns = {fold_name(column): column for column in table.columns}
    conditions = {}
    for name, allowed in where.items():
        if fold_name(name) in columns:
            values = allowed if isinstance(allowed, list | tuple) else [allowed]
            conditions[columns[fold_name(name)]] = {str(value) for value in values}
    return conditions
