"""Which part of its source a job read, as its result records it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.text import caseless, counted, listed, shorten

Where = Mapping[str, Any]
"""For each column, the value or values that a row must have to be kept."""
OTHER_VALUES_KEPT = "The rows with the other values are kept."
"""How the note on a value of `where` that no row has ends."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """The rows that `where` and `sample` kept.

    Attributes:
        rows: How many rows the job read.
        source_rows: How many the source has.
        matching_rows: How many of those meet `where`.
        where: The values that were allowed in each column.
        units: How many independent units were drawn, whole or in part, or None if there was no `sample`.
        matching_units: How many they were drawn from.
        large_units: How many of those were so large that they were drawn case by case.
        large_unit_cases: How many cases the large units have.
        large_unit_cases_drawn: How many of those cases were drawn.
        seed: The seed of the draw.
        verdicts_where: The values that were allowed in each column of a file of recorded verdicts.
        drawn_from: A hash of all the rows that a `sample` was drawn from, in any order.
        is_fresh_draw: Whether the draw went by the rows as well as by their questions, as in a history.
    """

    rows: int
    source_rows: int
    matching_rows: int
    where: dict[str, list[str]] = field(default_factory=dict)
    units: int | None = None
    matching_units: int | None = None
    large_units: int = 0
    large_unit_cases: int = 0
    large_unit_cases_drawn: int = 0
    seed: int | None = None
    verdicts_where: dict[str, list[str]] = field(default_factory=dict)
    drawn_from: str | None = field(default=None, repr=False, compare=False)
    is_fresh_draw: bool = field(default=False, repr=False, compare=False)

    @property
    def is_partial(self) -> bool:
        """Whether any row was left out."""
        return self.rows < self.source_rows

    @property
    def is_sample(self) -> bool:
        """Whether any row was left out by chance."""
        return self.rows < self.matching_rows

    @property
    def brief(self) -> str:
        """A phrase with only the counts, such as "a sample of 200 of the source's 5,000 rows"."""
        if self.is_sample and self.matching_rows < self.source_rows:
            matching = f"the {self.matching_rows:,} rows that met the filter"
            return f"a sample of {self.rows:,} of {matching}, among the source's {self.source_rows:,}"
        part = "a sample of" if self.is_sample else "only"
        return f"{part} {self.rows:,} of the source's {counted(self.source_rows, 'row')}"

    def __str__(self) -> str:
        if not self.verdicts_where:
            return self._of_rows()
        return f"{self._of_rows()} It uses only the verdicts where {conditions_text(self.verdicts_where)}."

    def _of_rows(self) -> str:
        source = f"the source's {counted(self.source_rows, 'row')}"
        if self.where:
            source = f"the {self.matching_rows:,} of {source} where {conditions_text(self.where)}"
        elif self.matching_rows < self.source_rows:
            source = f"{self.matching_rows:,} of {source}"
        if self.units is None or self.matching_units is None:
            return f"This covers {source}."
        units = counted(self.matching_units, "independent unit")
        if not self.is_sample:
            return f"This covers {source}, as the sample has room for all {units}."
        drawn = f"{self.units:,} of {units} ({counted(self.rows, 'row')})"
        sentence = f"This is a random sample of {drawn}, drawn with seed {self.seed} from {source}."
        if not self.large_units:
            return sentence
        were = "was" if self.large_units == 1 else "were"
        return (
            f"{sentence} {counted(self.large_units, 'unit')} far larger than the usual one {were} drawn case by case: "
            f"{self.large_unit_cases_drawn:,} of {self.large_unit_cases:,} cases."
        )


@dataclass(frozen=True, slots=True)
class RowFilter:
    """Which rows a run's jobs were to read. Figures can be compared only if their filters are equal.

    A sample is no part of it, as it stands for the rows that it was drawn from. Nor do order and letter case count.
    """

    keys: frozenset[Hashable] = frozenset({None})
    text: str | None = field(default=None, compare=False)
    """As in "the rows where env is 'prod'". It is None if no job had a `where`."""

    @classmethod
    def of(cls, selections: Iterable[Selection | None]) -> "RowFilter":
        """Return the filter of some jobs that are taken together."""
        texts = dict(map(_key_and_text, selections))
        return cls(frozenset(texts), ", and ".join(texts.values())) if any(texts) else cls()

    def __str__(self) -> str:
        return self.text or "all rows"


def _key_and_text(selection: Selection | None) -> tuple[Hashable, str]:
    if selection and selection.where:
        key = frozenset((caseless(name), frozenset(map(caseless, values))) for name, values in selection.where.items())
        return key, f"the rows where {shorten(conditions_text(selection.where), 200)}"
    if selection and selection.matching_rows < selection.source_rows:
        return object(), "the rows of a filter that was erased"  # As by `forget`. It is then like no other.
    return None, "all rows"


def conditions_text(where: Mapping[str, Sequence[str]]) -> str:
    """Return conditions in words, as in "env is 'prod' and topic is one of 'refunds' and 'post'"."""
    clauses = []
    for column, values in where.items():
        several = "one of " if len(values) > 1 else ""
        clauses.append(f"{column} is {several}{listed(map(repr, values))}")
    return " and ".join(clauses)
