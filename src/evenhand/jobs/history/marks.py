"""Sorts each metric's runs by their judge, wording and filter, since only means that share them can be compared."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from evenhand.core.selection import RowFilter
from evenhand.core.text import listed
from evenhand.jobs.history.readings import TESTS_PASSED, RunReadings, SnapshotMix
from evenhand.jobs.score.scored_by import ScoredBy
from evenhand.judging.metrics.expectations import PASS_RATE

MarkKind = Literal["judge changed", "metric changed", "filter changed"]

DERIVED = (PASS_RATE, TESTS_PASSED)
"""These are worked out from the other metrics' verdicts, so they change with any of them."""
_UNKNOWN = ScoredBy(judges=[], snapshots={}, versions=[])


@dataclass(frozen=True, slots=True, kw_only=True)
class HistoryMark:
    """A change in how a metric is measured. A run is compared only with those that were measured like it.

    Attributes:
        metric: The metric's name.
        kind: "judge changed", "metric changed" or "filter changed".
        reason: What changed, as a clause.
    """

    metric: str
    kind: MarkKind
    reason: str


class HistorySetup:
    """One way of measuring a metric, with all that has scored it in that way. Its runs need not be neighbours."""

    def __init__(self, metric: str, row_filter: RowFilter, mix: SnapshotMix | None) -> None:
        self.row_filter = row_filter
        self._metric = metric
        self._last_judges: list[str] = []
        self._last_versions: list[str] = []
        self._judges: set[str] = set()
        self._versions: set[str] = set()
        self._snapshots: dict[str, set[str]] = {}
        self._last_snapshots: dict[str, list[str]] = {}
        self._parts: dict[str, HistorySetup] = {}
        self._mix = mix

    def add(self, scored_by: ScoredBy, parts: Mapping[str, "HistorySetup"]) -> None:
        """Take in a run. `parts` has the setup of each metric that this one is worked out from."""
        self._parts |= parts
        self._last_judges = scored_by.judges or self._last_judges
        self._last_versions = scored_by.versions or self._last_versions
        self._judges.update(scored_by.judges)
        self._versions.update(scored_by.versions)
        self._last_snapshots |= scored_by.snapshots
        for model, names in scored_by.snapshots.items():
            self._snapshots.setdefault(model, set()).update(names)

    def difference(self, run: RunReadings, parts: Mapping[str, "HistorySetup"]) -> HistoryMark | None:
        """Return why a run cannot join these, if it cannot."""
        now = run.scored_by.get(self._metric, _UNKNOWN)
        if run.row_filter != self.row_filter:
            return self._mark("filter changed", f"it was of {self.row_filter}, and is now of {run.row_filter}")
        if reason := self._judge_change(now):
            return self._mark("judge changed", reason)
        if mix := run.mixes.get(self._metric, self._mix):
            return self._mark("judge changed", f"a mean that mixes {mix.name} is compared with nothing")
        if self._is_reworded(now.versions):
            reason = "the metric's text or code, or a value that it holds, has changed"
            if self._metric == PASS_RATE:
                reason = "the suite has other metrics or pass marks"
            return self._mark("metric changed", reason)
        for metric, setup in parts.items():
            if (own := self._parts.get(metric, setup)) is not setup:
                cause = own.mark_on_leaving(run, {})
                return self._mark(cause.kind, f"for {metric}, {cause.reason}")
        return None

    def mark_on_leaving(self, run: RunReadings, parts: Mapping[str, "HistorySetup"]) -> HistoryMark:
        """Return the mark before a run that has another setup. It may be only that an earlier one fits better."""
        same_judges, _ = self.fit(run)
        kind: MarkKind = "metric changed" if same_judges else "judge changed"
        return self.difference(run, parts) or self._mark(kind, "it is scored as in earlier runs again")

    def fit(self, run: RunReadings) -> tuple[bool, bool]:
        """Return whether a run has just the judges that these have had, and whether it has just their versions."""
        now = run.scored_by.get(self._metric, _UNKNOWN)
        same_snapshots = all(set(names) == self._snapshots.get(model) for model, names in now.snapshots.items())
        return same_snapshots and set(now.judges) == self._judges, set(now.versions) == self._versions

    def _mark(self, kind: MarkKind, reason: str) -> HistoryMark:
        return HistoryMark(metric=self._metric, kind=kind, reason=reason)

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


@dataclass(frozen=True, slots=True)
class Measuring:
    """How one run measured one metric, with a mark if the metric's last run did it in another way."""

    setup: HistorySetup
    mark: HistoryMark | None


def find_setups(runs: Sequence[RunReadings]) -> list[dict[str, Measuring]]:
    """Return, for each run, how it measured each metric of which it has a figure."""
    known = defaultdict[str, list[HistorySetup]](list)  # The last to be used comes first.
    found = []
    for run in runs:
        measured: dict[str, Measuring] = {}
        metrics = dict.fromkeys([*run.scored_by, *(key.metric for key, each in run.readings.items() if each)])
        for metric in sorted(metrics, key=DERIVED.__contains__):
            parts = {name: each.setup for name, each in measured.items()} if metric in DERIVED else {}
            earlier = known[metric]
            fitting = [each for each in earlier if each.difference(run, parts) is None]
            new = HistorySetup(metric, run.row_filter, run.mixes.get(metric))
            setup = max(fitting, key=lambda each: each.fit(run), default=new)
            last = earlier[0] if earlier else setup
            measured[metric] = Measuring(setup, None if last is setup else last.mark_on_leaving(run, parts))
            setup.add(run.scored_by.get(metric, _UNKNOWN), parts)
            known[metric] = [setup, *(each for each in earlier if each is not setup)]
        found.append(measured)
    return found


def _is_other(now: Sequence[str], last: Sequence[str], seen: set[str]) -> bool:
    """Return whether a run brings in a name, or has none of the last run's."""
    return not seen.issuperset(now) or set(now).isdisjoint(last)
