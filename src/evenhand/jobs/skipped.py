"""The blank outputs that a job left out, as its record keeps them for a history and for `why`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from evenhand.core.text import fingerprint
from evenhand.data.case import Case
from evenhand.data.files.cells import value_names

LONGEST_VALUE = 200
"""A column with a longer value holds texts, and is not kept unless the job is sliced by it."""


@dataclass(frozen=True, slots=True)
class SkippedBlanks:
    """The rows that `blanks="skip"` left out.

    Attributes:
        kept: How many rows were left to score.
        rows: A hash for each skipped row, by which a later run of the same log knows it.
        models: Each row's model.
        columns: Each row's values in the columns that a history may slice by.
    """

    kept: int
    rows: list[str]
    models: list[str | None] = field(default_factory=list)
    columns: dict[str, list[list[str]]] = field(default_factory=dict)

    @classmethod
    def of(cls, kept: int, cases: Sequence[Case], by: Sequence[str]) -> Self | None:
        """Return None if no row was skipped. Copies of a row are numbered, so that a further one is new."""
        if not cases:
            return None
        rows, copies = [], Counter[str]()
        for each in map(_fingerprint, cases):
            rows.append(f"{each} {copies[each]}")
            copies[each] += 1
        columns = {}
        for column in dict.fromkeys([*by, "model", *(name for case in cases for name in case.metadata)]):
            values = [list(value_names(case.column(column))) for case in cases]
            if column in by or all(len(name) <= LONGEST_VALUE for names in values for name in names):
                columns[column] = values
        return cls(kept, rows, [case.model for case in cases], columns)

    def count(self, model: str | None = None) -> int:
        """Return how many rows were skipped, of one model or of all."""
        return len(self.rows) if model is None else self.models.count(model)


def _fingerprint(case: Case) -> str:
    """A row's place changes from file to file, so it is no part of this."""
    return fingerprint(str(case.id) if case.has_own_id else None, case.model, case.trial, case.shown("input"))
