"""A metric's results in a few figures. Unscored rows count toward coverage and nothing else."""

import heapq
from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.outcomes import reaches
from evenhand.core.text import shorten
from evenhand.stats.intervals import Interval, mean_interval

WORST_ROWS = 5
MAX_CAUSES = 100


@dataclass
class MetricSummary:
    """Fed one result at a time, as plain data, so that a live job and a stored run sum up alike."""

    metric: str
    min_coverage: float
    judge: str = ""
    asked: int = 0
    passed: int = 0
    scores: "array[float]" = field(default_factory=lambda: array("d"))
    causes: Counter[str] = field(default_factory=Counter)
    _worst: list[tuple[float, int, Mapping[str, Any]]] = field(default_factory=list)

    def add(self, result: Mapping[str, Any]) -> None:
        self.asked += 1
        self.judge = result["judge"]
        if result["score"] is None:
            cause = shorten(result["error"], 300)
            self.causes[cause if cause in self.causes or len(self.causes) < MAX_CAUSES else "Other causes."] += 1
            return
        self.scores.append(result["score"])
        self.passed += result["passed"]
        keep = heapq.heappush if len(self._worst) < WORST_ROWS else heapq.heappushpop
        keep(self._worst, (-result["score"], -self.asked, result))

    @property
    def coverage(self) -> float:
        return len(self.scores) / self.asked

    @property
    def conclusive(self) -> bool:
        return bool(self.scores) and reaches(self.coverage, self.min_coverage)

    @property
    def mean(self) -> Interval | None:
        return mean_interval(self.scores) if self.scores else None

    @property
    def pass_rate(self) -> float | None:
        return self.passed / len(self.scores) if self.scores else None

    @property
    def worst(self) -> list[Mapping[str, Any]]:
        return [result for _, _, result in sorted(self._worst, reverse=True) if result["score"] < 1]

    @property
    def conclusion(self) -> str:
        scored = f"{len(self.scores):,} of {self.asked:,} scored"
        mean = self.mean
        if mean is None or not self.conclusive:
            return f"{self.metric} is inconclusive: {scored}."
        return (
            f"{self.metric} averages {mean.estimate:.2f} (95% interval {mean.low:.2f} to {mean.high:.2f}), "
            f"and {self.passed:,} passed; {scored}."
        )

    def to_dict(self) -> dict[str, Any]:
        mean = self.mean
        return {
            "mean": mean and mean.estimate,
            "low": mean and mean.low,
            "high": mean and mean.high,
            "pass_rate": self.pass_rate,
            "coverage": self.coverage,
            "scored": len(self.scores),
            "asked": self.asked,
            "conclusive": self.conclusive,
            "judge": self.judge,
        }
