"""The cases of an audit, with what people said about each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from evenhand.core.errors import InputError, unknown
from evenhand.core.pairs import Pair, Winner
from evenhand.core.scores import FIELDS, Case
from evenhand.core.text import as_text, shorten
from evenhand.datasets import Row, Table, read_table, read_winner
from evenhand.datasets.columns import folded
from evenhand.scoring.cases import cases_in
from evenhand.scoring.labels import Scale, read_labels
from evenhand.stats.grouped import Groups
from evenhand.stats.intervals import Floats

Where = Mapping[str, str | Sequence[str]]
"""Keeps the rows whose column holds this value, or one of these."""

PAIR_COLUMNS = ("output_a", "output_b", "instruction")
FEWEST_PROMPTS = 10


@dataclass(frozen=True)
class Cases:
    path: Path
    ids: list[str]
    items: list[Pair | Case]
    prompts: list[str]
    """What the cases that are not independent have in common."""
    labels: Floats
    """From 0 to 1, or output a's share of the win. NaN where there is none."""
    pairs: bool

    @property
    def by_prompt(self) -> bool:
        """A handful of prompts is the whole task, not a sample of prompts, so then each case stands alone."""
        return len(set(self.prompts)) >= FEWEST_PROMPTS

    @cached_property
    def groups(self) -> Groups:
        """Numbered in sorted order, so that the order of the rows changes no figure."""
        keys = self.prompts if self.by_prompt else self.ids
        numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
        return np.array([numbers[key] for key in keys])

    @cached_property
    def lengths(self) -> Floats:
        """Characters in the output, or how many more output a has than output b."""
        return np.array(
            [
                len(item.output_a) - len(item.output_b) if isinstance(item, Pair) else len(as_text(item.output or ""))
                for item in self.items
            ],
            dtype=float,
        )


def open_labelled(path: str | PathLike[str], recorded_pairs: bool | None) -> tuple[Table, bool]:
    """The table, and whether it is of pairs. Recorded verdicts settle that, and need ids but no texts."""
    columns = read_table(path, optional=("id", "label", "output", "output_a", "output_b")).columns
    has_pairs = "output_a" in columns or "output_b" in columns
    if has_pairs and recorded_pairs is False:
        raise InputError(f"{path} holds pairs, so its verdicts need `order` and `winner` columns, not `score`.")
    pairs = has_pairs or bool(recorded_pairs)
    texts = PAIR_COLUMNS if pairs else FIELDS
    required: Sequence[str] = ("id",)
    if recorded_pairs is None:
        required = texts if pairs else () if "trajectory" in columns else ("output",)
    return read_table(path, required, ("id", "label", "prompt_id", *texts)), pairs


def read_cases(
    table: Table,
    pairs: bool,
    where: Where,
    label_scale: Scale | None = None,
    scale: Scale | None = None,
    criteria: str | None = None,
) -> Cases:
    rows = list(matching(table, where))
    labels = _pair_labels(rows) if pairs else read_labels(rows, label_scale, otherwise=scale)
    kept: dict[str, tuple[Row, Pair | Case, float | None]] = {}
    # Single outputs are read as `score` reads them, so that the two share stored replies.
    for (row, name, case), label in zip(cases_in(Table(table.path, table.columns, rows.__iter__)), labels, strict=True):
        item = _pair(row, criteria) if pairs else case
        first, first_item, first_label = kept.setdefault(str(name), (row, item, label))
        if (first_item, first_label) != (item, label):
            difference = "another label" if first_item == item else "other texts"
            raise row.error(
                f"a conflicting duplicate: row {first.number} has the id {shorten(str(name), 60)!r} too, with "
                f"{difference}. Keep one row a case, with the label that most people gave, or choose with --where."
            )
    prompts = [
        row.text("prompt_id") or row.text("instruction" if pairs else "input") or f"\0{name}"
        for name, (row, _, _) in kept.items()
    ]
    _, items, values = zip(*kept.values(), strict=True)
    return Cases(table.path, list(kept), list(items), prompts, np.array(values, dtype=float), pairs)


def check_where(where: Where, *tables: Table) -> None:
    columns = {column for table in tables for column in table.columns}
    for column in where:
        if folded(column) not in map(folded, columns):
            raise InputError(f"--where: {unknown('column', column, columns)}")


def matching(table: Table, where: Where) -> Iterator[Row]:
    """A condition holds for a file that lacks its column, because it is meant for the other file."""
    columns = {folded(column): column for column in table.columns}
    conditions = {
        columns[folded(column)]: {str(each) for each in (values if isinstance(values, list | tuple) else [values])}
        for column, values in where.items()
        if folded(column) in columns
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
            raise InputError(f"{table.path}: {shorten(unknown(column, min(absent), seen[column]), 300)}")
    if not found:
        raise InputError(f"{table.path}: no row meets every --where condition.")


def _pair_labels(rows: list[Row]) -> list[float | None]:
    texts = [(row.text("label") or "").strip() for row in rows]
    # Beside a 2, a 1 is the first output. Beside a 0 it could be either, and `read_winner` refuses it.
    numbered = {"1": Winner.A, "2": Winner.B} if "2" in texts and "0" not in texts else {}
    winners = (numbered.get(text) or read_winner(row, "label") for row, text in zip(rows, texts, strict=True))
    return [None if winner is None else winner.share for winner in winners]


def _pair(row: Row, criteria: str | None) -> Pair:
    return Pair(row.text("instruction") or "", row.text("output_a") or "", row.text("output_b") or "", criteria)
