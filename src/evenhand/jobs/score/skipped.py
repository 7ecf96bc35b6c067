"""The blank outputs that a scoring left out, as its record keeps them for a history."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class SkippedBlanks:
    """The rows that `blanks="skip"` left out.

    Attributes:
        kept: How many rows were left to score.
        rows: A hash for each skipped row, by which a later run of the same log knows it.
    """

    kept: int
    rows: list[str]

    @classmethod
    def of(cls, kept: int, fingerprints: Iterable[str]) -> Self | None:
        """Return None if no row was skipped. Copies of a row are numbered, so that a further one is new."""
        rows = [f"{each} {copy}" for each, copies in Counter(fingerprints).items() for copy in range(copies)]
        return cls(kept, rows) if rows else None
