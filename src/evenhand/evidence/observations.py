"""Each case's mark before and after a change, and the further measures that are derived from those marks."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from evenhand.data.cases.slices import SliceKey
from evenhand.evidence.paired import FEWEST_TO_PROVE, TINY

POOLED = "the mean of rare metrics"

SliceOrWhole = SliceKey | None
"""A slice, or None for all the cases."""
Measure = Literal["metric", "claims", "unfloored", "required", "pool"]


@dataclass(frozen=True, slots=True)
class Mark:
    """What one version got for one case on one metric."""

    score: float | None
    """None if the case is unscored or absent, or if the metric does not apply."""
    failed: bool = False
    """Whether the score is under the pass mark."""
    applies: bool = True
    """False if the metric has nothing to say, as when an answer makes no claim."""
    unfloored: float | None = None
    """For a checklist with penalties, the points from 0 (every penalty and nothing else) to 1."""
    has_required: bool | None = None
    """For a checklist with required items, whether they were all covered."""
    is_blank: bool = False
    """Whether there was no answer, which scores 0 and makes no claim."""
    is_expectation: bool = False
    """Whether the metric is a suite's expectation. A case that does not have it gives no observation."""
    is_unchecked: bool = False
    """Whether it is a fitted cascade's cheap pass. A mean of such marks needs `cascade_correction.py`."""
    cheap_score: float | None = None
    """The cheap judge's score, if the case is in the sample that stands for the unchecked ones."""
    stands_for: float = 0.0
    """How many of them it stands for. That differs between files and models, which are each sampled by themselves."""


UNSCORED = Mark(None)


@dataclass(frozen=True, slots=True)
class Observation:
    """One case on one metric, in the baseline and in the candidate."""

    metric: str
    before: Mark
    after: Mark
    unit: Hashable
    """The independent unit that the case belongs to, as `units.py` finds it."""
    parts: Sequence[SliceOrWhole] = (None,)
    """What the case counts toward: the whole, and its slices."""
    target: str = ""
    """The candidate's name, where there may be several."""
    is_toss_up: bool = False
    """Whether it is a tie only because the judge's two orders disagreed. That is no proof that nothing changed."""
    same_trial: Mark | None = None
    """Where the two sides have different numbers of trials, `before` is the mean of the baseline's. This is then its
    mark for this very trial, which is unscored if it has no such trial."""
    trial: Hashable = None
    """Which trial of its case it is, if the case has several."""


def measures_of(observations: list[Observation]) -> Iterator[tuple[Measure, list[Observation]]]:
    """Yield a metric's observations, and those of any measure of what its scores cannot show."""
    yield "metric", observations
    metric = observations[0].metric

    judged = [each for each in observations if is_judged(each.before) and is_judged(each.after)]
    if any(each.before.applies != each.after.applies for each in judged):
        name = f"{metric} (answers with a claim)"
        yield "claims", [_derived(each, name, _share_with_claim) for each in observations]
    if any(map(_is_hidden_by_floor, judged)):
        name = f"{metric} (penalties in full)"
        yield "unfloored", [_derived(each, name, _points_unfloored) for each in observations]
    if any({each.before.has_required, each.after.has_required} == {True, False} for each in judged):
        name = f"{metric} (required items)"
        yield "required", [_derived(each, name, _share_with_required) for each in observations]


def partial_metrics(by_metric: Sequence[list[Observation]]) -> set[str]:
    """Return the expectations that only some cases have. The suite's pass rate holds them, as a whole holds a slice."""
    most = max(map(len, by_metric), default=0)
    return {own[0].metric for own in by_metric if _is_expectation(own) and len(own) < most}


def _is_expectation(observations: list[Observation]) -> bool:
    return any(each.after.is_expectation for each in observations)


def is_judged(mark: Mark) -> bool:
    return mark.score is not None or not mark.applies


def _is_hidden_by_floor(observation: Observation) -> bool:
    before, after = observation.before, observation.after
    if before.unfloored is None or after.unfloored is None or abs(after.unfloored - before.unfloored) < TINY:
        return False
    return after.score == 0 or after.score == before.score


def _derived(observation: Observation, name: str, derive: Callable[[Mark], Mark]) -> Observation:
    before, after, same_trial = observation.before, observation.after, observation.same_trial
    same_trial = same_trial and derive(same_trial)
    return replace(observation, metric=name, before=derive(before), after=derive(after), same_trial=same_trial)


def _share_with_claim(mark: Mark) -> Mark:
    has_claim = mark.applies and not mark.is_blank
    if not is_judged(mark):
        return UNSCORED
    cheap_score = None if mark.cheap_score is None else 1.0  # A cascade trusts only the answers with a claim.
    return Mark(
        float(has_claim),
        failed=not has_claim,
        is_unchecked=mark.is_unchecked,
        cheap_score=cheap_score,
        stands_for=mark.stands_for,
    )


def _share_with_required(mark: Mark) -> Mark:
    """Return 1 if every required item was covered. A row that has none counts as 1, unless it was blank."""
    is_met = not mark.is_blank if mark.has_required is None else mark.has_required
    return UNSCORED if mark.score is None else Mark(float(is_met), failed=not is_met)


def _points_unfloored(mark: Mark) -> Mark:
    """Return the points with penalties in full. A row with no penalty, or a blank one, keeps its score."""
    return mark if mark.unfloored is None else Mark(mark.unfloored, mark.failed)


def pools_of(by_metric: Sequence[list[Observation]]) -> list[tuple[Measure, list[Observation]]]:
    """Return, as one more metric, those that have too few units to prove anything, such as a rubric for each test."""
    rare: defaultdict[str, list[Observation]] = defaultdict(list)
    for observations in by_metric:
        if len({each.unit for each in observations}) < FEWEST_TO_PROVE and not _is_expectation(observations):
            rare[observations[0].target] += [replace(each, metric=POOLED, parts=(None,)) for each in observations]
    return [("pool", own) for own in rare.values() if len({each.unit for each in own}) >= FEWEST_TO_PROVE]
