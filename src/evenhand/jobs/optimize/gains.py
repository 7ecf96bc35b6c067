"""Whether new prompts did better than the starting ones on the same examples, by the one rule for changes."""

from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.evidence.changes import Change, ChangeRule
from evenhand.evidence.findings import find_changes
from evenhand.evidence.observations import Mark, Observation
from evenhand.jobs.optimize.examples import ExampleUnits
from evenhand.jobs.optimize.trials import Trial


@dataclass(frozen=True, kw_only=True)
class GainCheck:
    """Compares two candidates' trials of the same examples."""

    metrics: Sequence[str]
    units: ExampleUnits
    rule: ChangeRule

    def gain(self, before: Sequence[Trial], after: Sequence[Trial]) -> Change | None:
        """Return the change in the score that the search raises, or None if no example has both scores."""
        units = self.units.keys_of(trial.example for trial in before)
        observations = [
            Observation("score", _overall_mark(old), _overall_mark(new), unit)
            for old, new, unit in zip(before, after, units, strict=True)
        ]
        return next((change for change in find_changes(observations, self.rule).overall if change.cases), None)

    def changes_by_metric(self, before: Sequence[Trial], after: Sequence[Trial]) -> list[Change]:
        """Return the change in each metric, if there are several, with findings that allow for their number."""
        if len(self.metrics) == 1:
            return []
        units = self.units.keys_of(trial.example for trial in before)
        observations = [
            Observation(metric, _metric_mark(old, index), _metric_mark(new, index), unit)
            for index, metric in enumerate(self.metrics)
            for old, new, unit in zip(before, after, units, strict=True)
        ]
        return find_changes(observations, self.rule).overall


def _overall_mark(trial: Trial) -> Mark:
    return Mark(trial.score, failed=trial.passed is False)


def _metric_mark(trial: Trial, index: int) -> Mark:
    """A run that no metric judged, such as a crash or an outage, is the same under all of them."""
    return trial.marks[index] if trial.marks else _overall_mark(trial)
