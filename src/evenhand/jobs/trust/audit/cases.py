"""The cases of an audit, with what people said about each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import fingerprint, shorten
from evenhand.data.case import FIELDS, Case, Pair
from evenhand.data.cases.loader import CaseCheck, Cases
from evenhand.data.cases.shapes import PAIR, PREFERENCE, PairShape
from evenhand.data.files import Row, Rows
from evenhand.data.files.columns import fold_name
from evenhand.evidence.grouped import Groups, Mask
from evenhand.evidence.intervals import Floats
from evenhand.jobs.labels.sampling import FEWEST_PROMPTS, STEPS
from evenhand.jobs.labels.spellings import Scale, read_scores, read_shares
from evenhand.jobs.labels.tables import unescaped

RowFilter = Mapping[str, str | Sequence[str]]
"""Keeps the rows whose column holds this value, or one of these."""


@dataclass(frozen=True)
class LabelledCases:
    name: str
    ids: list[str]
    items: list[Pair | Case]
    prompts: list[str]
    """What the cases that are not independent have in common."""
    labels: Floats
    """From 0 to 1, or output a's share of the win. NaN where there is none."""
    pairs: bool

    @property
    def by_prompt(self) -> bool:
        return len(set(self.prompts)) >= FEWEST_PROMPTS

    @cached_property
    def groups(self) -> Groups:
        """Numbered in sorted order, so that the order of the rows changes no figure."""
        keys = self.prompts if self.by_prompt else list(map(_identity, self.ids, self.items))
        numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
        return np.array([numbers[key] for key in keys])

    @cached_property
    def refused(self) -> Mask:
        """The rows that could not be judged, and were let through."""
        return np.array(
            [bool(each.a.fault or each.b.fault if isinstance(each, Pair) else each.fault) for each in self.items]
        )

    @cached_property
    def lengths(self) -> Floats:
        """Characters in the output, or how many more output a has than output b."""
        return np.array(
            [
                len(item.output_a) - len(item.output_b) if isinstance(item, Pair) else len(item.shown("output"))
                for item in self.items
            ],
            dtype=float,
        )


def read_labelled(
    cases: Cases,
    pairs: bool,
    where: RowFilter,
    label_scale: Scale | None = None,
    scale: Scale | None = None,
    criteria: str | None = None,
    checks: Sequence[CaseCheck] = (),
) -> LabelledCases:
    """`checks` are for cases that are to be judged now."""
    sides = isinstance(cases.shape, PairShape)
    wanted = {row.place for row in matching(cases.rows, where)}
    given = cases.by_row(*checks, only=wanted)
    rows = [(row, _as_labelled(row, found, sides)) for row, found in given if len(found) > sides]
    if not rows:
        raise InputError(f"{cases.name}: every output is blank.")
    bare = [row for row, _ in rows]
    labels = read_shares(bare) if pairs else read_scores(bare, label_scale, otherwise=scale)
    shared_ids = len({(str(found[0].id), found[0].model) for _, found in rows}) > len(
        {str(found[0].id) for _, found in rows}
    )
    kept: dict[str, tuple[Row, Pair | Case, float | None, str]] = {}
    for (row, found), label in zip(rows, labels, strict=True):
        if len(found) > 1 and not sides:
            raise row.error("it has several outputs, and a label is for one output or for a pair.")
        item = Pair(found[0], found[-1], criteria) if pairs else found[0]
        if isinstance(item, Pair) and cases.shape is PREFERENCE:
            # Half change sides, by their text alone, or a judge that always said "a" would always be right.
            swap = bool(checks) and int(fingerprint(item.question, item.output_a), 16) % 2
            item, label = (item.swapped(), 0.0) if swap else (item, 1.0)
        name = str(found[0].id) + f" ({found[0].model})" * (shared_ids and bool(checks) and not pairs)
        first, first_item, first_label, _ = kept.setdefault(name, (row, item, label, found[0].group))
        if not (same := _texts(first_item) == _texts(item)) or first_label != label:
            raise row.error(
                f"a conflicting duplicate: row {first.number} has the id {shorten(name, 60)!r} too, with "
                f"{'another label' if same else 'other texts'}. "
                f"Keep one row a case, with the label that most people gave, or choose with {option('where')}."
            )
    _, items, values, prompts = zip(*kept.values(), strict=True)
    return LabelledCases(cases.name, list(kept), list(items), list(prompts), np.array(values, dtype=float), pairs)


def _as_labelled(row: Row, found: list[Case], sides: bool) -> list[Case]:
    """As the person saw them: with no apostrophe added for a spreadsheet, and each side of a pair with its steps."""
    if not sides:
        return [unescaped(case, row) for case in found]
    both = (unescaped(case, row, column) for case, column in zip(found, PAIR.columns, strict=False))
    return [
        replace(case, trajectory=case.metadata.get(steps) or case.trajectory)
        for case, steps in zip(both, STEPS, strict=True)
    ]


def _identity(id: str, item: Pair | Case) -> str:
    """The same for copies of a case, if the file has its texts."""
    return id if (item.a if isinstance(item, Pair) else item).output is None else "\0".join(_texts(item))


def _texts(item: Pair | Case) -> list[str]:
    return [case.shown(name) for case in ((item.a, item.b) if isinstance(item, Pair) else [item]) for name in FIELDS]


def where_advice(column: str, value: str) -> str:
    """Return how the reader would keep only the rows that have this value."""
    return as_typed(f'--where "{column}={value}"', f"where={ {column: value} }")


def check_where(where: RowFilter, *tables: Rows) -> None:
    columns = {column for table in tables for column in table.columns}
    for column in where:
        if fold_name(column) not in map(fold_name, columns):
            raise InputError(f"{option('where')}: {unknown_name('column', column, columns)}")


def matching(table: Rows, where: RowFilter) -> Iterator[Row]:
    """A condition holds for a file that lacks its column, because it is meant for the other file."""
    columns = {fold_name(column): column for column in table.columns}
    conditions = {
        columns[fold_name(column)]: {str(each) for each in (values if isinstance(values, list | tuple) else [values])}
        for column, values in where.items()
        if fold_name(column) in columns
    }
    seen: dict[str, set[str]] = {column: set() for column in conditions}
    found = False
    for row in table:
        cells = {column: (row.text(column) or "").strip() for column in conditions}
        for column, cell in cells.items():
            seen[column].add(cell)
        if all(cells[column] in values for column, values in conditions.items()):
            found = True
            yield row
    for column, values in conditions.items():
        if absent := values - seen[column]:
            raise InputError(f"{table.name}: {shorten(unknown_name(column, min(absent), seen[column]), 300)}")
    if not found:
        raise InputError(f"{table.name}: no row meets every {option('where')} condition.")
