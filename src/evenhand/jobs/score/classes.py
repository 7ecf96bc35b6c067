"""A classifier's labels: how often each was given, and how they meet the expected ones."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from evenhand.core.figures import format_figure
from evenhand.core.text import listed
from evenhand.report.sections import Table

BLANK = "(blank)"
"""In place of a label, for an output that was not judged because it said nothing. It is a miss, and no class."""
WIDEST_MATRIX = 12
NAMED_WIDTH = 76

LabelCounts = Mapping[tuple[str | None, str], int]
"""How many rows have each expected label, or None, and each given one."""


class ClassRates(NamedTuple):
    precision: float | None
    recall: float | None
    f1: float


@dataclass(frozen=True, slots=True)
class Classes:
    counts: dict[str, int]
    """The commonest first."""
    confusion: dict[str, dict[str, int]]
    """By expected label, then by given label. It is empty without `expected`."""

    @classmethod
    def of(cls, pairs: LabelCounts) -> "Classes":
        counts = Counter[str]()
        for (_, given), count in pairs.items():
            counts[given] += count
        del counts[BLANK]
        met = {name for pair in pairs if pair[0] is not None for name in pair if name is not None}
        names = sorted(met - {BLANK})
        columns = [*names, *met & {BLANK}]
        confusion = {expected: {given: pairs.get((expected, given), 0) for given in columns} for expected in names}
        return cls(dict(sorted(counts.items(), key=lambda each: (-each[1], each[0]))), confusion)

    @property
    def rates(self) -> dict[str, ClassRates]:
        found = {}
        for label, row in self.confusion.items():
            right, expected, given = row[label], sum(row.values()), sum(each[label] for each in self.confusion.values())
            shares = (right / count if count else None for count in (given, expected))
            found[label] = ClassRates(next(shares), next(shares), 2 * right / (given + expected))
        return found

    @property
    def macro_f1(self) -> float | None:
        """The mean F1 of the labels that were expected or given, as in scikit-learn."""
        return fmean(each.f1 for each in self.rates.values()) if self.confusion else None

    @property
    def tally(self) -> str:
        return listed((f"{label} ({count:,})" for label, count in self.counts.items()), 4, 40)

    def to_dict(self) -> dict[str, Any]:
        rates = {label: each._asdict() for label, each in self.rates.items()}
        against = {"confusion": self.confusion or None, "per_label": rates or None, "macro_f1": self.macro_f1}
        return {"labels": self.counts, **against}

    def tables(self, name: str) -> list[Table]:
        rates, total = self.rates, sum(self.counts.values())
        rows = []
        for label in dict.fromkeys([*self.counts, *rates]):
            count = self.counts.get(label, 0)
            against = map(format_figure, rates.get(label, [None] * 3) if rates else ())
            rows.append([label, f"{count:,}", format_figure(count / total if total else None, ".0%"), *against])
        headers = ["Label", "Given", "Share", *(("Precision", "Recall", "F1") if rates else ())]
        if not rates:
            return [Table(f"Labels of {name}", headers, rows)]
        return [Table(f"Labels of {name} (macro-F1 {format_figure(self.macro_f1)})", headers, rows), self._confusions()]

    def _confusions(self) -> Table:
        """The matrix, with numbers for long names. Of one too wide to read, the cells that are mistakes."""
        columns = list(next(iter(self.confusion.values())))
        if len(columns) > WIDEST_MATRIX:
            cells = Counter({(label, given): n for label, row in self.confusion.items() for given, n in row.items()})
            rows = [[label, given, f"{n:,}"] for (label, given), n in cells.most_common() if n and label != given]
            return Table("The commonest mistakes", ["Expected", "Given", "Rows"], rows, (0, 1))
        named = sum(len(each) + 3 for each in columns) + max(map(len, ["Expected", *columns])) <= NAMED_WIDTH
        heads = [each if named or each == BLANK else f"#{place}" for place, each in enumerate(columns, 1)]
        rows = [
            [label if named else f"{head} {label}", *(f"{count:,}" for count in row.values())]
            for head, (label, row) in zip(heads, self.confusion.items(), strict=False)
        ]
        return Table("Confusion matrix, with a column for each label given", ["Expected", *heads], rows)
