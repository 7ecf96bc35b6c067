"""What a comparison says of each target by itself, and of the cases and checklist items that fell."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from evenhand.core.figures import Interval
from evenhand.core.outcomes import Cost
from evenhand.core.streams import Reiterable
from evenhand.core.text import as_text, shorten
from evenhand.evidence.cascade_correction import CascadeCorrection
from evenhand.evidence.changes import Change, ChangeRule
from evenhand.evidence.findings import LevelOf, find_changes
from evenhand.evidence.grouped import grouped_mean, numbered
from evenhand.evidence.observations import UNSCORED, Mark, Observation
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.evidence.trials import TrialSummary
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.compare.trials import trial_summaries
from evenhand.jobs.compare.wording import win_rate
from evenhand.jobs.marks import mark_of
from evenhand.jobs.on_disk import DiskList
from evenhand.jobs.targets.activity import TargetActivity
from evenhand.judging.metrics.expectations import is_untested_prohibition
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


class ComparedCounts:
    """What one pass over the cases finds, for all the targets together.

    Attributes:
        candidates: The targets beside the baseline, in order.
        trials: The trials' names.
        judges: The judges that were asked.
        errors: How often each reason for an unscored case came.
        changed: How many cases moved on any metric.
        flipped: How many pairs were ties only because the judge followed position.
        unopposed: For each candidate, how many cases it fails on which the baseline is unscored.
    """

    def __init__(self, cases: Iterable[ComparedCase]) -> None:
        self.candidates: dict[str, None] = {}
        self.trials: set[str | int | None] = set()
        self.judges: set[str] = set()
        self.errors = Counter[str]()
        self.changed = self.flipped = 0
        self.unopposed = Counter[str]()
        for case in cases:
            self.candidates[case.after.target] = None
            self.trials.add(case.after.question.trial)
            self.judges.update(_judges(case))
            self.errors.update(shorten(error, 300) for error in case.errors)
            self.changed += any(case.changes.values())
            self.flipped += case.flipped
            self.unopposed[case.after.target] += case.fails_unopposed


def _judges(case: ComparedCase) -> list[str]:
    verdicts = [case.comparison] if case.comparison is not None else [each for pair in case.results for each in pair]
    return [each.judge for each in verdicts if each.judge != "code"]


def summarise_target(name: str, cases: DiskList[ComparedCase], changes: Sequence[Change]) -> TargetSummary:
    """Return the figures of one target, which may be the baseline."""
    is_baseline = name == cases[0].before.target
    candidate = cases[0].after.target if is_baseline else name
    own_cases = Reiterable(lambda: (case for case in cases if case.after.target == candidate))
    activity = TargetActivity.of(case.before if is_baseline else case.after for case in own_cases)
    tally = _SideTally(is_baseline)
    for case in own_cases:
        tally.add(case)

    scores: dict[str, Interval | None] = {}
    for change in changes:
        if change.measure != "metric" or change.metric in scores:
            continue
        if change.metric != PURPOSE:  # Of any target's changes, since one that only crashed may lack an expectation's.
            scores[change.metric] = tally.mean(change.metric)
        elif is_baseline:
            scores[PURPOSE] = Interval(0.5, 0.5, 0.5)
        elif change.target == candidate:
            scores[PURPOSE] = change.interval and win_rate(change.interval)
    return TargetSummary(
        outputs=activity.outputs,
        failed=activity.failed,
        blank=tally.blank,
        cost=activity.cost,
        latency_p50=activity.latency_p50,
        latency_p95=activity.latency_p95,
        scores=scores,
        failure=tally.failures.most_common(1)[0][0] if tally.failures else None,
        trials=trial_summaries(own_cases, candidate, of_baseline=is_baseline),
    )


class _SideTally:
    """Collects one side of the cases, the baseline's or the other target's. It keeps no text but the failures."""

    def __init__(self, is_baseline: bool) -> None:
        self._side = 0 if is_baseline else 1
        self._units: list[int] = []
        self._marks: defaultdict[str, dict[int, Mark]] = defaultdict(dict)
        """By metric, and then by the case's place in `_units`. A case may lack one of a suite's expectations."""
        self.blank = 0
        self.failures = Counter[str]()

    def add(self, case: ComparedCase) -> None:
        output = (case.before, case.after)[self._side]
        if output.failure:
            self.failures[output.failure] += 1
        elif not output.unscored and output.value is not None:
            self.blank += output.case.blank
        if case.overall:
            for pair in case.results:
                if not is_untested_prohibition(output.case, pair[self._side]):
                    self._marks[pair[0].metric][len(self._units)] = mark_of(pair[self._side])
            self._units.append(case.unit)

    def mean(self, metric: str) -> Interval | None:
        """Return a metric's mean, corrected by a fitted cascade's sample if any of its scores are unchecked."""
        marks = self._marks[metric]
        scores = [marks.get(place, UNSCORED).score for place in range(len(self._units))]
        mean = grouped_mean(np.array(scores, dtype=float), numbered(self._units))
        if mean is None or not any(mark.is_unchecked for mark in marks.values()):
            return mean
        correction = CascadeCorrection.of([mark for mark in marks.values() if mark.score is not None])
        return correction.applied_to(mean) if correction else mean


def greatest_falls(cases: DiskList[ComparedCase]) -> list[FallenCase]:
    """Return the cases that fell most, on any metric. A case's worst metric and trial stand for the rest."""
    worst: dict[object, tuple[float, int, str]] = {}
    for place, case in enumerate(cases):
        question = case.after.question
        which = place if question.trial is None else (as_text(question.id), case.after.target)
        for metric, move in case.changes.items():
            if move < 0:
                fall = (move, place, metric)
                worst[which] = min(fall, worst.get(which, fall))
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


def item_changes(cases: Iterable[ComparedCase], rule: ChangeRule, level_of: LevelOf) -> list[Change]:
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
                yield Observation(name, earlier[name], later[name], case.unit, target=case.after.target)


def _item_marks(result: Result) -> dict[str, Mark]:
    marks = {}
    for item in () if result.metric == "context_precision" else result.items:  # Its items are passages.
        if item.covered is None or not item.out_of:
            continue
        is_penalty = item.out_of < 0
        is_met = item.covered != is_penalty
        marks[f"Avoids: {item.description}" if is_penalty else item.description] = Mark(float(is_met), not is_met)
    return marks
