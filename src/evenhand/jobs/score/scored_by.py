"""What scored a metric's rows. Two means can be compared only if that is the same."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from evenhand.judging.metrics.revisions import unrevised
from evenhand.judging.results.pairs import Comparison
from evenhand.judging.results.scores import Result, ScoredCase


@dataclass(frozen=True, slots=True, kw_only=True)
class ScoredBy:
    """The judges and the versions of a metric behind some scores.

    Attributes:
        judges: The judges' names. There is none if every output was blank.
        snapshots: For each model that was asked, what its provider said had answered.
        versions: The metric's versions. A suite's expectation has none, as what a case expects is part of the case.
    """

    judges: list[str]
    snapshots: dict[str, list[str]]
    versions: list[str]


class ScoredByTally:
    """Gathers what scored some rows, one row at a time."""

    def __init__(self) -> None:
        self._judges: set[str] = set()
        self._judges_that_answered: set[str] = set()
        self._snapshots: defaultdict[str, set[str]] = defaultdict(set)
        self._versions: set[str] = set()

    def add(self, item: ScoredCase) -> None:
        snapshots = snapshots_by_model(item)
        # A row that code settles, such as a blank one, names every model that a local judge might have asked.
        if snapshots:
            self._judges_that_answered.add(item.result.judge)
        elif item.result.score != 0 or not (item.case.failure or item.case.blank):
            self._judges.add(item.result.judge)
        if not item.result.is_expectation:
            self._versions.add(item.result.metric_version)
        for model, names in snapshots.items():
            self._snapshots[model].update(names)

    def summary(self) -> ScoredBy:
        return ScoredBy(
            judges=sorted(filter(None, self._judges_that_answered or self._judges)),
            snapshots={model: sorted(names) for model, names in sorted(self._snapshots.items())},
            versions=sorted(set(map(unrevised, self._versions))),
        )


def is_mix(model: str, snapshots: Collection[str]) -> bool:
    """Return whether a model had several snapshots. The local judge's name lists its models, which have one each."""
    return len(snapshots) > len(model.split(" + "))


def snapshots_by_model(item: ScoredCase) -> dict[str, list[str]]:
    """Return, for each model that was asked about a case, what its provider said had answered."""
    return _snapshots_behind(item.compared.comparison if item.compared else item.result)


def _snapshots_behind(verdict: Result | Comparison) -> dict[str, list[str]]:
    if verdict.votes:
        return {model: names for vote in verdict.votes for model, names in _snapshots_behind(vote).items()}
    return {verdict.judge: list(verdict.snapshots)} if verdict.snapshots else {}
