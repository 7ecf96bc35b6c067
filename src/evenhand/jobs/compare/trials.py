"""The trials of a comparison: each target's own figures, and the change in pass^k."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from math import isnan

from evenhand.evidence.changes import Change, ChangeRule
from evenhand.evidence.findings import LevelOf, find_changes
from evenhand.evidence.observations import Mark, Observation
from evenhand.evidence.trials import CaseTrials, TrialSummary
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.on_disk import DiskList
from evenhand.jobs.trials import TrialTally


@dataclass
class _BothSides:
    """The trials of the baseline and of one other target, on one metric."""

    before: TrialTally = field(default_factory=TrialTally)
    after: TrialTally = field(default_factory=TrialTally)
    units: list[int] = field(default_factory=list)


def trial_summaries(cases: Iterable[ComparedCase], target: str, *, of_baseline: bool) -> dict[str, TrialSummary]:
    """Return, for each metric, the figures of a target or of the baseline beside it."""
    summaries = {}
    for (name, metric), sides in _tallies(cases).items():
        if name == target and (summary := (sides.before if of_baseline else sides.after).summary(sides.units)):
            summaries[metric] = summary
    return summaries


def trial_changes(cases: Iterable[ComparedCase], rule: ChangeRule, level_of: LevelOf) -> list[Change]:
    """Return each metric's change in pass^k, where k is the number of trials."""
    changes = find_changes(_observations(cases), rule, level_of).overall
    return [change for change in changes if change.measure == "metric"]


def _observations(cases: Iterable[ComparedCase]) -> Iterator[Observation]:
    for (target, metric), sides in _tallies(cases).items():
        earlier, later = sides.before.cases(), sides.after.cases()
        k = min((counts.asked for _, counts in earlier), default=1)
        if k > 1:
            for (place, before), (_, after) in zip(earlier, later, strict=True):
                unit = sides.units[place]
                yield Observation(f"{metric} (pass^{k})", _mark(before, k), _mark(after, k), unit, target=target)


def _mark(counts: CaseTrials, k: int) -> Mark:
    """Return a case's pass^k. With a trial unscored it has none, or only the cases that failed would count."""
    value = counts.pass_all(k)
    return Mark(None) if isnan(value) else Mark(value, failed=value < 1)


def has_uneven_trials(cases: DiskList[ComparedCase]) -> bool:
    """Return whether some questions were asked so much more often than others that a change is skewed."""
    tally = TrialTally()
    for case in cases:
        question = case.before.question
        if case.overall and question.trial is not None and case.after.target == cases[0].after.target:
            tally.add(replace(question, model=None), None)
    return tally.is_uneven()


def _tallies(cases: Iterable[ComparedCase]) -> dict[tuple[str, str], _BothSides]:
    """Return the trials by target and metric."""
    tallies: defaultdict[tuple[str, str], _BothSides] = defaultdict(_BothSides)
    for case in cases:
        question = case.before.question
        if not case.overall or question.trial is None:
            continue
        # In a file of answers the question is one model's row, which must not split the case.
        question = replace(question, model=None)
        for before, after in case.results:
            sides = tallies[case.after.target, before.metric]
            is_void = case.is_void(after)
            sides.before.add(question, None if is_void or before.no_claims else before.passed)
            sides.after.add(question, None if is_void or after.no_claims else after.passed)
            sides.units.append(case.unit)
    return tallies
