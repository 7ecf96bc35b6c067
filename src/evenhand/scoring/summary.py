"""A metric's results in a few figures. Unscored rows count toward coverage and nothing else."""

from array import array
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.core.figures import Interval, figure, span
from evenhand.core.outcomes import reaches
from evenhand.core.text import shorten
from evenhand.results.scores import ScoredCase
from evenhand.stats.intervals import mean_interval

MAX_CAUSES = 100
BINS = 10
HEADERS = ("Mean", "95% interval", "Passed", "Scored")


@dataclass(frozen=True, slots=True)
class MetricSummary:
    metric: str
    judge: str
    asked: int
    scored: int
    passed: int
    mean: Interval | None
    conclusive: bool
    histogram: list[int]
    causes: dict[str, int]
    """The commonest reasons for unscored rows."""

    @property
    def coverage(self) -> float:
        return self.scored / self.asked

    @property
    def pass_rate(self) -> float | None:
        return self.passed / self.scored if self.scored else None

    @property
    def conclusion(self) -> str:
        scored = f"{self.scored:,} of {self.asked:,} scored"
        mean = f"{figure(self.mean)} (95% interval {span(self.mean)})"
        return f"{self.metric} averages {mean}, and {self.passed:,} passed; {scored}."

    def cells(self) -> list[str]:
        """Under `HEADERS`."""
        return [figure(self.mean), span(self.mean), figure(self.pass_rate, ".0%"), f"{self.scored:,} of {self.asked:,}"]

    def to_dict(self) -> dict[str, Any]:
        mean = self.mean
        ends = {"mean": mean and mean.estimate, "low": mean and mean.low, "high": mean and mean.high}
        return ends | {
            name: getattr(self, name) for name in ("pass_rate", "coverage", "scored", "asked", "conclusive", "judge")
        }


class MetricTally:
    """Fed one result at a time, so that a live job and a stored run sum up alike, in little memory."""

    def __init__(self) -> None:
        self._metric = self._judge = ""
        self._asked = self._passed = 0
        self._scores = array("d")
        self._causes: Counter[str] = Counter()

    def add(self, item: ScoredCase) -> None:
        result = item.result
        self._metric, self._judge = result.metric, result.judge
        self._asked += 1
        if result.score is None:
            cause = shorten(result.error or "", 300)
            self._causes[cause if cause in self._causes or len(self._causes) < MAX_CAUSES else "Other causes."] += 1
        else:
            self._scores.append(result.score)
            self._passed += bool(result.passed)

    def summary(self, min_coverage: float) -> MetricSummary:
        scores = np.array(self._scores)
        return MetricSummary(
            self._metric,
            self._judge,
            self._asked,
            len(scores),
            self._passed,
            mean_interval(scores) if len(scores) else None,
            bool(len(scores)) and reaches(len(scores) / self._asked, min_coverage),
            np.bincount((scores * BINS + 1e-9).astype(int).clip(max=BINS - 1), minlength=BINS).tolist(),
            dict(self._causes.most_common(3)),
        )
