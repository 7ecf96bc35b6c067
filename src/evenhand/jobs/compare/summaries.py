"""What a comparison says of each target by itself, and of the cases and checklist items that fell."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from evenhand.core.figures import Interval
from evenhand.core.outcomes import Cost
from evenhand.core.text import as_text, shorten
from evenhand.evidence.cascade_correction import CascadeCorrection
from evenhand.evidence.changes import Change, ChangeRule
from evenhand.evidence.findings import LevelOf, find_changes
from evenhand.evidence.grouped import grouped_mean, numbered
from evenhand.evidence.observations import Mark, Observation
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.evidence.trials import TrialSummary
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.compare.trials import trial_summaries
from evenhand.jobs.compare.wording import win_rate
from evenhand.jobs.marks import mark_of
from evenhand.jobs.targets.activity import TargetActivity
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.judging.results.scores import Result

FALLS_KEPT = 20


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetSummary:
    """One target's own figures.

    Attributes:
        outputs: How many outputs it made.
        failed: On how many cases it failed.
        blank: How many of its outputs were blank.
        cost: The dollars for all its outputs, when they were first made. None for a function that gives no `cost`.
        latency_p50: The median seconds for an output.
        latency_p95: The seconds within which 95% of its outputs came.
        scores: Each metric's mean or, in pairs, the win rate against the baseline.
        failure: Its commonest failure.
        trials: Each metric's pass^k, pass@k and flaky cases, if the cases were tried several times.
    """

    outputs: int
    failed: int
    blank: int
    cost: Cost
    latency_p50: float | None
    latency_p95: float | None
    scores: dict[str, Interval | None]
    failure: str | None = None
    trials: dict[str, TrialSummary] = field(default_factory=dict)

    @property
    def cost_of_1000(self) -> Cost:
        return None if self.cost is None else 1000 * self.cost / self.outputs


@dataclass(frozen=True, slots=True, kw_only=True)
class FallenCase:
    """A case on which a target scored lower than the baseline."""

    id: str
    input: str
    target: str
    metric: str
    change: float
    reason: str


def summarise_target(name: str, cases: Sequence[ComparedCase], changes: Sequence[Change]) -> TargetSummary:
    """Return the figures of one target, which may be the baseline."""
    is_baseline = name == cases[0].before.target
    candidate = cases[0].after.target if is_baseline else name
    own_cases = [case for case in cases if case.after.target == candidate]
    outputs = [case.before if is_baseline else case.after for case in own_cases]
    activity = TargetActivity.of(outputs)
    answered = [output for output in outputs if not (output.failure or output.unscored or output.value is None)]
    failures = Counter(output.failure for output in outputs if output.failure)

    sample = [case for case in own_cases if case.overall]
    units = numbered(case.group for case in sample)
    scores: dict[str, Interval | None] = {}
    for change in changes:
        if change.target != candidate or change.measure != "metric":
            continue
        if change.metric != PURPOSE:
            values = [case.scores.get(change.metric, (None, None))[0 if is_baseline else 1] for case in sample]
            mean = grouped_mean(np.array(values, dtype=float), units)
            correction = _correction(sample, change.metric, of_baseline=is_baseline)
            scores[change.metric] = correction.applied_to(mean) if correction and mean else mean
        elif is_baseline:
            scores[PURPOSE] = Interval(0.5, 0.5, 0.5)
        else:
            scores[PURPOSE] = change.interval and win_rate(change.interval)
    return TargetSummary(
        outputs=activity.outputs,
        failed=activity.failed,
        blank=sum(output.case.blank for output in answered),
        cost=activity.cost,
        latency_p50=activity.latency_p50,
        latency_p95=activity.latency_p95,
        scores=scores,
        failure=failures.most_common(1)[0][0] if failures else None,
        trials=trial_summaries(own_cases, candidate, of_baseline=is_baseline),
    )


def _correction(cases: Sequence[ComparedCase], metric: str, *, of_baseline: bool) -> CascadeCorrection | None:
    """Return what a fitted cascade's sample says of one side's mean, if any of its scores are unchecked."""
    results = [old if of_baseline else new for case in cases for old, new in case.results if old.metric == metric]
    if not any(result.unchecked for result in results):
        return None
    return CascadeCorrection.of([mark for mark in map(mark_of, results) if mark.score is not None])


def greatest_falls(cases: Sequence[ComparedCase]) -> list[FallenCase]:
    """Return the cases that fell most, on any metric. A case's worst trial stands for the rest."""
    worst: dict[tuple[object, str], tuple[float, int, str]] = {}
    for place, case in enumerate(cases):
        question = case.after.question
        which = place if question.trial is None else (as_text(question.id), case.after.target)
        for metric, move in case.changes.items():
            if move < 0:
                fall = (move, place, metric)
                worst[which, metric] = min(fall, worst.get((which, metric), fall))
    return [
        FallenCase(
            id=shorten(as_text(cases[place].after.question.id), 40),
            input=shorten(cases[place].asked, 80),
            target=cases[place].after.target,
            metric=metric,
            change=move,
            reason=shorten(cases[place].reason(metric), 200),
        )
        for move, place, metric in heapq.nsmallest(FALLS_KEPT, worst.values())
    ]


def item_changes(cases: Sequence[ComparedCase], rule: ChangeRule, level_of: LevelOf) -> list[Change]:
    """Return the change in each checklist item that enough cases have, the worst first.

    An item scores 1 if it is covered, and a penalty if it is avoided. These explain a verdict, and do not decide it.
    """
    observations = [each for case in cases if case.overall for each in _item_observations(case)]
    counts = Counter((each.target, each.metric) for each in observations)
    common = [each for each in observations if counts[each.target, each.metric] >= FEWEST_TO_PROVE]
    changes = [change for change in find_changes(common, rule, level_of).overall if change.measure == "metric"]
    return sorted(changes, key=lambda change: change.difference or 0)


def _item_observations(case: ComparedCase) -> Iterator[Observation]:
    for before, after in case.results:
        earlier, later = _item_marks(before), _item_marks(after)
        for name in earlier:
            if name in later:
                yield Observation(name, earlier[name], later[name], case.group, target=case.after.target)


def _item_marks(result: Result) -> dict[str, Mark]:
    marks = {}
    for item in () if result.metric == "context_precision" else result.items:  # Its items are passages.
        if item.covered is None or not item.out_of:
            continue
        is_penalty = item.out_of < 0
        is_met = item.covered != is_penalty
        marks[f"Avoids: {item.description}" if is_penalty else item.description] = Mark(float(is_met), not is_met)
    return marks
