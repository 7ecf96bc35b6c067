"""Finds where a metric's judge or wording changed, since means from before and after cannot be compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evenhand.core.text import listed
from evenhand.jobs.history.readings import TESTS_PASSED, RunReadings
from evenhand.jobs.score.scored_by import ScoredBy
from evenhand.judging.metrics.expectations import PASS_RATE


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryMark:
    """A break in a metric's history. No run from the mark on is compared with one before it.

    Attributes:
        metric: The metric's name.
        kind: "judge changed" or "metric changed".
        reason: What changed, as a clause.
    """

    metric: str
    kind: Literal["judge changed", "metric changed"]
    reason: str


def find_marks(runs: Sequence[RunReadings]) -> list[dict[str, HistoryMark]]:
    """Return, for each run, the marks that come just before it, by their metric."""
    stretches: dict[str, _Stretch] = {}
    found = []
    for run in runs:
        marks = {}
        for metric, scored_by in run.scored_by.items():
            stretch = stretches.get(metric)
            if stretch and (mark := stretch.mark_before(scored_by)):
                marks[metric] = mark
            if stretch is None or metric in marks:
                stretch = stretches[metric] = _Stretch(metric)
            stretch.add(scored_by)
        # These two are worked out from the other metrics' verdicts, so they change with any of them.
        if cause := next(iter(marks.values()), None):
            for metric in (PASS_RATE, TESTS_PASSED):
                reason = f"for {cause.metric}, {cause.reason}"
                marks.setdefault(metric, HistoryMark(metric=metric, kind=cause.kind, reason=reason))
        found.append(marks)
    return found


class _Stretch:
    """What has scored one metric since its last mark."""

    def __init__(self, metric: str) -> None:
        self._metric = metric
        self._last_judges: list[str] = []
        self._last_versions: list[str] = []
        self._judges: set[str] = set()
        self._versions: set[str] = set()
        self._snapshots: dict[str, set[str]] = {}
        self._last_snapshots: dict[str, list[str]] = {}

    def add(self, scored_by: ScoredBy) -> None:
        self._last_judges = scored_by.judges or self._last_judges
        self._last_versions = scored_by.versions
        self._judges.update(scored_by.judges)
        self._versions.update(scored_by.versions)
        self._last_snapshots |= scored_by.snapshots
        for model, names in scored_by.snapshots.items():
            self._snapshots.setdefault(model, set()).update(names)

    def mark_before(self, now: ScoredBy) -> HistoryMark | None:
        """Return the mark that a further run needs, if it needs one."""
        if reason := self._judge_change(now):
            return HistoryMark(metric=self._metric, kind="judge changed", reason=reason)
        if self._is_reworded(now.versions):
            reason = "the metric's text or code, or a value that it holds, has changed"
            if self._metric == PASS_RATE:
                reason = "the suite has other metrics or pass marks"
            return HistoryMark(metric=self._metric, kind="metric changed", reason=reason)
        return None

    def _judge_change(self, now: ScoredBy) -> str | None:
        if now.judges and self._last_judges and _is_other(now.judges, self._last_judges, self._judges):
            return f"the judge was {listed(self._last_judges)}, and is now {listed(now.judges)}"
        for model, names in now.snapshots.items():  # Model by model, as a cascade does not always ask the same ones.
            last = self._last_snapshots.get(model)
            if last and _is_other(names, last, self._snapshots[model]):
                return f"{model} was {listed(last)}, and is now {listed(names)}"
        return None

    def _is_reworded(self, versions: Sequence[str]) -> bool:
        """Tests may each have a rubric of their own under one name. To add one or remove one changes no other."""
        now, last = set(versions), set(self._last_versions)
        if now and last and now.isdisjoint(last):
            return True
        # A pass rate has a version for each set of checks that a case has, which follows the cases.
        return self._metric != PASS_RATE and bool(now - self._versions) and bool(last - now)


def _is_other(now: Sequence[str], last: Sequence[str], seen: set[str]) -> bool:
    """Return whether a run brings in a name, or has none of the last run's. The cache can make a change gradual."""
    return not seen.issuperset(now) or set(now).isdisjoint(last)
