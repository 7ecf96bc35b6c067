"""Which part of its source a job read, as its result records it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.text import counted, listed

Where = Mapping[str, Any]
"""For each column, the value or values that a row must have to be kept."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """The rows that `where` and `sample` kept.

    Attributes:
        rows: How many rows the job read.
        source_rows: How many the source has.
        matching_rows: How many of those meet `where`.
        where: The values that were allowed in each column.
        units: How many independent units were drawn, or None if there was no `sample`.
        matching_units: How many they were drawn from.
        seed: The seed of the draw.
    """

    rows: int
    source_rows: int
    matching_rows: int
    where: dict[str, list[str]] = field(default_factory=dict)
    units: int | None = None
    matching_units: int | None = None
    seed: int | None = None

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
        part = "a sample of" if self.is_sample else "only"
        return f"{part} {self.rows:,} of the source's {counted(self.source_rows, 'row')}"

    def __str__(self) -> str:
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
        return f"This is a random sample of {drawn}, drawn with seed {self.seed} from {source}."


def conditions_text(where: Mapping[str, Sequence[str]]) -> str:
    """Return conditions in words, as in "env is 'prod' and topic is one of 'refunds' and 'post'"."""
    clauses = []
    for column, values in where.items():
        several = "one of " if len(values) > 1 else ""
        clauses.append(f"{column} is {several}{listed(map(repr, values))}")
    return " and ".join(clauses)
