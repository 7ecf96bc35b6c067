"""One case, answered by the baseline and by another target."""

from dataclasses import dataclass
from typing import Any

from evenhand.core.text import as_text
from evenhand.data.cases.slices import Slice, SliceKey
from evenhand.jobs.targets.base import Output
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.judging.results.pairs import Comparison
from evenhand.judging.results.scores import Result

Scores = tuple[float | None, float | None]
"""The baseline's, then the other target's."""


@dataclass(frozen=True, slots=True)
class ComparedCase:
    before: Output
    after: Output
    results: tuple[tuple[Result, Result], ...] = ()
    """For each metric."""
    comparison: Comparison | None = None
    """When there is no metric. The baseline is output a."""
    group: str = ""
    slices: tuple[SliceKey, ...] = ()
    overall: bool = True
    """False for a case that an adaptive job judged only for a slice."""

    @property
    def asked(self) -> str:
        """The input or, for a function that takes other columns, those."""
        question = self.before.question
        columns = (f"{name}: {as_text(each)}" for name, each in question.metadata.items() if each is not None)
        return question.shown("input") or ", ".join(columns)

    @property
    def scores(self) -> dict[str, Scores]:
        """In a pair, each side scores its share of the win."""
        if self.comparison is None:
            return {before.metric: (before.score, after.score) for before, after in self.results}
        share = self.comparison.share
        return {PURPOSE: (share, None if share is None else 1 - share)}

    @property
    def changes(self) -> dict[str, float]:
        known = ((name, old, new) for name, (old, new) in self.scores.items() if old is not None and new is not None)
        return {name: round(new - old, 9) for name, old, new in known}

    @property
    def errors(self) -> list[str]:
        if self.comparison is not None:
            return list(filter(None, [self.comparison.error]))
        return list(dict.fromkeys(each.error for pair in self.results for each in pair if each.error))

    def reason(self, metric: str) -> str:
        """Why the other target scored as it did."""
        if self.after.failure:
            return self.after.failure
        if self.comparison is None:
            return next(after.reason for _, after in self.results if after.metric == metric)
        verdict = self.comparison
        leaning = (each.reason for vote in (verdict, *verdict.votes) for each in vote.rounds if each.slot != "tie")
        return next(filter(None, leaning), verdict.reason)

    @property
    def flags(self) -> dict[str, bool]:
        changes = self.changes.values()
        return {
            "worse": any(change < 0 for change in changes),
            "better": any(change > 0 for change in changes),
            "unchanged": not any(changes) and not self.errors,
            "failed": bool(self.before.failure or self.after.failure),
            "unscored": bool(self.errors),
        }

    @property
    def facets(self) -> list[tuple[str, str]]:
        slices = [(column, Slice(column, value, None).name) for column, value in self.slices]
        return [("target", self.after.target), *slices]

    @property
    def urgency(self) -> tuple[float, ...]:
        """To sort by: the greatest fall first, then trouble, then the greatest rise."""
        changes = [0, *self.changes.values()]
        return min(changes), not (self.errors or self.after.failure), -max(changes)

    def to_rows(self) -> list[dict[str, Any]]:
        """One for each metric."""
        question, changes = self.after.question, self.changes
        return [
            {
                "id": question.id,
                "input": question.input,
                "target": self.after.target,
                "metric": metric,
                "before": before,
                "after": after,
                "difference": changes.get(metric),
                "output_before": self.before.value,
                "output_after": self.after.value,
                "reason": self.reason(metric),
                "reason_before": next((old.reason for old, _ in self.results if old.metric == metric), None),
                "error": None if metric in changes else " ".join(self.errors),
                "metadata": self.after.case.metadata,
            }
            for metric, (before, after) in self.scores.items()
        ]
