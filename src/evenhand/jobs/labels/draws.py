"""What a sample was drawn from. Each of its rows records that, since labels speak only for rows that had a chance."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from evenhand.data.files import Row
from evenhand.evidence.units import digest

DRAW_COLUMN = "label_draw"
_RECORD = re.compile(r"drawn from (\d{1,12}) (outputs|pairs|cases) h([0-9a-f]{16}) m([0-9a-f]{64})", re.IGNORECASE)
_MARKED, _BITS = 64, 256
"""About this many of the items each set one of this many bits."""


@dataclass(frozen=True, slots=True)
class SamplingFrame:
    """The items that a sample is drawn from, or that a job is to correct, each as a hash of its key."""

    noun: Literal["outputs", "pairs", "cases"]
    hashes: frozenset[int]

    @classmethod
    def of(cls, noun: Literal["outputs", "pairs", "cases"], keys: Iterable[str]) -> "SamplingFrame":
        return cls(noun, frozenset(digest(key) % 2**64 for key in keys))

    @property
    def record(self) -> str:
        """Its cell in the `DRAW_COLUMN`, which is stored. It is words, so a spreadsheet leaves it alone."""
        count = len(self.hashes)
        return f"drawn from {count} {self.noun} h{self._total:016x} m{self._marks(count):064x}"

    def refuse_other_draws(self, labelled: Sequence[Row]) -> None:
        """Refuse a label that was drawn from items which lack some of these. A row with no record is let through."""
        first_rows = {found[0]: (row, found) for row in reversed(labelled) for found in _found(row)}
        for row, found in first_rows.values():
            count, total, marks = int(found[1]), int(found[3], 16), int(found[4], 16)
            if found[2].lower() == self.noun and not self._could_be_among(count, total, marks):
                raise row.error(
                    f"its sample was drawn from {count:,} {self.noun} (see `{DRAW_COLUMN}`), and some of this job's "
                    f"{len(self.hashes):,} could not have been drawn, so the labels say nothing of those. Give the "
                    "rows that it was drawn from, chosen in the same way, or label a new sample of all these."
                )

    def _could_be_among(self, count: int, total: int, marks: int) -> bool:
        """As many items or more must be the very same. Fewer are a part, unless one of them sets a new bit."""
        if len(self.hashes) >= count:
            return (len(self.hashes), self._total) == (count, total)
        return not self._marks(count) & ~marks

    @property
    def _total(self) -> int:
        """A sum, so that the order of the items does not count."""
        return sum(self.hashes) % 2**64

    def _marks(self, drawn_from: int) -> int:
        """Return a Bloom filter of the items whose hash picks them, which keeps it short for any number of items."""
        one_in = max(1, math.ceil(drawn_from / _MARKED))
        return sum({1 << (each % _BITS) for each in self.hashes if each // _BITS % one_in == 0})


def joined_records(rows: Iterable[Row]) -> str | None:
    """Return one cell with each record in the rows of a case. Its raters may have drawn it from different items."""
    return "; ".join(sorted({found[0] for row in rows for found in _found(row)})) or None


def _found(row: Row) -> Iterable[re.Match[str]]:
    return _RECORD.finditer(row.text(DRAW_COLUMN) or "")
