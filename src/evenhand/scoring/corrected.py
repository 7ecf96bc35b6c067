"""A metric's mean as people's labels correct it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.core.figures import Interval, figure, span
from evenhand.core.plain import plain
from evenhand.core.text import counted
from evenhand.display.sections import Table
from evenhand.labels.correction import corrected_mean
from evenhand.stats.intervals import Floats


@dataclass(frozen=True, slots=True)
class Corrected:
    """The mean label that people would give over all the rows, beside the judge's own figures."""

    mean: float
    low: float
    high: float
    labels: int
    raw_mean: float | None
    raw_pass_rate: float | None


@dataclass(frozen=True, slots=True)
class Correction:
    overall: Corrected
    models: dict[str, Corrected]
    """For each model with a label, when the file has a `model` column."""
    pass_fail: bool
    """With pass and fail labels, the mean label is a pass rate."""

    @classmethod
    def of(cls, labels: Floats, judged: Sequence[tuple[str | None, float | None, bool | None]]) -> "Correction":
        """From each case's label, and its model, score and whether it passed."""
        models = np.array([each[0] for each in judged], dtype=object)
        table = np.column_stack([labels, np.array([each[1:] for each in judged], dtype=float)])
        found = {name: _corrected(table[models == name]) for name in sorted(set(models) - {None})}
        overall = _corrected(table)
        assert overall is not None
        return cls(
            overall, {name: each for name, each in found.items() if each}, set(labels[np.isfinite(labels)]) <= {0, 1}
        )

    @property
    def conclusion(self) -> str:
        found = self.overall
        verb, style = ("pass", ".0%") if self.pass_fail else ("give a mean of", ".2f")
        return (
            f"Going by {counted(found.labels, 'label')}, people would {verb} {found.mean:{style}} "
            f"(95% interval {found.low:{style}} to {found.high:{style}})."
        )

    def table(self) -> Table:
        title, style = ("pass rate", ".0%") if self.pass_fail else ("mean", ".2f")
        rows = []
        for name, each in [*self.models.items(), ("All rows", self.overall)]:
            raw, found = (
                each.raw_pass_rate if self.pass_fail else each.raw_mean,
                Interval(each.mean, each.low, each.high),
            )
            rows.append([name, figure(raw, style), figure(found, style), span(found, style), f"{each.labels:,}"])
        return Table(
            "Corrected by people's labels", ["", f"Judge's {title}", "Corrected", "95% interval", "Labels"], rows
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            **plain(self.overall),
            "pass_fail": self.pass_fail,
            "models": plain(self.models),
            "conclusion": self.conclusion,
        }


def _corrected(table: Floats) -> Corrected | None:
    labels, scores, passed = table.T
    if (found := corrected_mean(labels, scores)) is None:
        return None
    (mean, count), scored = found, np.isfinite(scores)
    raw = [float(values[scored].mean()) if scored.any() else None for values in (scores, passed)]
    return Corrected(mean.estimate, mean.low, mean.high, count, *raw)
