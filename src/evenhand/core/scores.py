"""One output against one metric."""

from dataclasses import dataclass
from typing import Any

from evenhand.core.tabular import Tabular

FIELDS = ("output", "input", "context", "expected", "trajectory")


@dataclass(frozen=True, slots=True)
class Case:
    """What is judged, with values as the user gave them. None means absent."""

    output: Any
    input: Any = None
    context: Any = None
    expected: Any = None
    trajectory: Any = None


@dataclass(frozen=True, slots=True)
class Claim:
    text: str
    supported: bool


@dataclass(frozen=True, slots=True)
class Scored:
    score: float
    reason: str
    claims: tuple[Claim, ...] = ()


@dataclass(frozen=True, slots=True)
class Result(Tabular):
    """A judge's verdict on one output. A failed judgment has an `error`, and no `score` or `passed`."""

    score: float | None
    passed: bool | None
    reason: str
    error: str | None
    cost: float | None
    metric: str
    metric_version: str
    judge: str
    threshold: float
    claims: tuple[Claim, ...] = ()
    samples: tuple[float, ...] = ()
    """Each score, when the judge was sampled more than once."""
    votes: tuple["Result", ...] = ()
    """Each member's result, when the judge is a panel."""

    def __bool__(self) -> bool:
        return self.passed is True

    @property
    def spread(self) -> float | None:
        """The highest repeat less the lowest."""
        return max(self.samples) - min(self.samples) if self.samples else None

    @property
    def disagreement(self) -> float | None:
        """The highest vote less the lowest."""
        scores = [vote.score for vote in self.votes if vote.score is not None]
        return max(scores) - min(scores) if scores else None

    def to_rows(self) -> list[dict[str, Any]]:
        """This verdict, then each vote."""
        columns = ("judge", "metric", "score", "passed", "reason", "error", "cost")
        return [{column: getattr(each, column) for column in columns} for each in (self, *self.votes)]

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "metric": self.metric,
            "score": self.score,
            "passed": self.passed,
            "reason": self.reason,
            "error": self.error,
            "cost": self.cost,
            "threshold": self.threshold,
            "judge": self.judge,
            "metric_version": self.metric_version,
        }
        if self.claims:
            data["claims"] = [{"claim": claim.text, "supported": claim.supported} for claim in self.claims]
        if self.samples:
            data |= {"samples": list(self.samples), "spread": self.spread}
        if self.votes:
            data |= {"votes": [vote.to_dict() for vote in self.votes], "disagreement": self.disagreement}
        return data
