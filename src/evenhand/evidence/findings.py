"""The one rule for what a change is: from each case's scores before and after, to a finding for each metric and slice.

Comparisons, the gate, probes, alignments and the optimisers all get their findings here.

A change is "worse" or "better" if it is beyond chance (`paired.py`), after Holm's correction for the others that were
tested with it, and is large enough to count (`ChangeRule`). What could not be scored never helps to prove a change. It
never hides a fall either: a change that could be hiding one has a `doubt`, and no gate passes it (`gating.py`).
Where a fitted cascade left scores unchecked, every figure is corrected first (`cascade_correction.py`).
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from evenhand.core.outcomes import reaches
from evenhand.evidence.cascade_correction import NO_CORRECTION, corrected_difference, corrections
from evenhand.evidence.cascade_cut import FEWEST_TO_CORRECT
from evenhand.evidence.changes import LEVEL, Change, ChangeRule, Changes, Doubt
from evenhand.evidence.grouped import numbered
from evenhand.evidence.observations import (
    Mark,
    Measure,
    Observation,
    SliceOrWhole,
    is_judged,
    measures_of,
    partial_metrics,
    pools_of,
)
from evenhand.evidence.paired import FEWEST_TO_PROVE, TINY, Difference, holm, paired_difference, sign_flip_p_value
from evenhand.evidence.within_units import shuffled_trials_p_value

LARGE_FALL = 0.25
"""A fall of this size is never passed as chance."""
FEWEST_TO_DOUBT = 3
"""A pooled metric with fewer cases than this is left to its pool, unless it collapses."""

LevelOf = Callable[[SliceOrWhole, int], float]
"""Gives what stands in for 5% in one part, for a family of so many tests. It is lower for a job that looks often."""


def find_changes(
    observations: Iterable[Observation], rule: ChangeRule, level_of: LevelOf = lambda part, tests: LEVEL
) -> Changes:
    """Return the change in each metric of each target, overall and in each slice.

    The slices are corrected among themselves, so that asking for slices never hides a fall of the whole.
    """
    by_metric: defaultdict[tuple[str, str], list[Observation]] = defaultdict(list)
    for observation in observations:
        by_metric[observation.target, observation.metric].append(observation)
    measured = [each for own in by_metric.values() for each in measures_of(own)]
    pools = pools_of(list(by_metric.values()))
    samples = [sample for measure, own in (*measured, *pools) for sample in _samples(measure, own, level_of)]
    partial = partial_metrics(list(by_metric.values()))
    for sample in samples:
        sample.partial = sample.observations[0].metric in partial

    pooled_targets = {own[0].target for _, own in pools}
    overall = _decide([each for each in samples if each.part is None], rule, level_of, pooled_targets)
    slices = _decide([each for each in samples if each.part is not None], rule, level_of, pooled_targets)
    slices.sort(key=lambda change: (not change.regressed, change.difference or 0, change.metric, change.slice_name))
    return Changes(overall, slices)


@dataclass
class _Sample:
    """The observations behind one change."""

    measure: Measure
    part: SliceOrWhole
    observations: list[Observation]
    level: float
    unseen_rise: float
    """How large the rises could be that the sample has missed by luck."""
    unseen_fall: float | None
    partial: bool = False

    @cached_property
    def pairs(self) -> list[Observation]:
        """Those that were scored on both sides."""
        return [each for each in self.observations if each.before.score is not None and each.after.score is not None]

    @cached_property
    def moved_units(self) -> set[Hashable]:
        return {each.unit for each in self.pairs if abs(_move(each)) > TINY}

    @cached_property
    def lost_units(self) -> set[Hashable]:
        """Those in which the candidate has no score or a 0 for a case, or was scored where the baseline was not."""
        return {
            each.unit
            for each in self.observations
            if (each.before.score and not each.after.score)
            or (each.after.score is not None and not each.before.applies)
        }

    @cached_property
    def at_worst(self) -> list[Observation]:
        """The cases, with a 0 for each score that the candidate lacks.

        Where the baseline was unscored it gets a 1. Where it made no claim, it gets its mean over the other cases.
        """
        known = [each.before.score for each in self.observations if each.before.score is not None]
        usual = Mark(fmean(known) if known else 1.0)
        filled = []
        for each in self.observations:
            if each.before.score is None and each.after.score is None:
                continue
            if each.before.score is None:
                each = replace(each, before=Mark(1.0) if each.before.applies else usual)
            elif each.after.score is None:
                each = replace(each, after=Mark(0.0, failed=True))
            filled.append(each)
        return filled


def _samples(measure: Measure, observations: list[Observation], level_of: LevelOf) -> Iterator[_Sample]:
    """Yield one metric's sample for the whole and for each slice."""
    by_part: defaultdict[SliceOrWhole, list[Observation]] = defaultdict(list)
    for observation in observations:
        for part in observation.parts:
            by_part[part].append(observation)
    moves = list(map(_move, observations))
    rises = [move for move in moves if move > TINY]
    falls = [-move for move in moves if move < -TINY]
    for part, own in by_part.items():
        if part is None:
            # Cases that fell matter in themselves, so a fall need not rule out rare leaps upward. A gain must rule out
            # rare flops, or a version that is a little better and sometimes much worse would pass for better.
            yield _Sample(measure, part, own, level_of(part, 1), unseen_rise=0.0, unseen_fall=None)
        else:
            # A slice is too small to rule out every leap. It need rule out only the moves that other cases show.
            yield _Sample(measure, part, own, level_of(part, 1), fmean(rises or [0]), fmean(falls or [0]))


def _move(observation: Observation) -> float:
    before, after = observation.before.score, observation.after.score
    return 0.0 if before is None or after is None else after - before


@dataclass(frozen=True, slots=True)
class _Tested:
    """A change's figures, with its one-sided p-values before any correction."""

    change: Change
    fall_p_value: float = 1.0
    rise_p_value: float = 1.0
    widest: float = math.inf
    """The largest move, either way, that is not ruled out."""


def _test(sample: _Sample) -> _Tested:
    first = sample.observations[0]
    column, value = sample.part or (None, None)
    applicable = [each for each in sample.observations if each.before.applies and each.after.applies]
    judged = sum(is_judged(each.before) and is_judged(each.after) for each in sample.observations)
    change = Change(
        column,
        value,
        first.target,
        first.metric,
        len(sample.observations),
        measure=sample.measure,
        units=len({each.unit for each in sample.pairs}),
        not_applicable=judged - len(sample.pairs),
        unchecked=sum(each.before.is_unchecked or each.after.is_unchecked for each in sample.pairs),
        partial=sample.partial,
    )
    found = _difference(applicable, sample)
    worst = found
    if len(sample.pairs) < len(sample.observations):
        # A case that neither side was scored on raises no doubt, but it is no part of a proof either.
        unknown = [each for each in applicable if each.before.score is None and each.after.score is None]
        flops = [replace(each, before=Mark(1.0), after=Mark(0.0)) for each in unknown]
        worst = _difference([*sample.at_worst, *flops], sample)
    if worst is not None:
        change = replace(change, possible_fall=min(1.0, max(0.0, _half_step(sample.at_worst) - worst.low)))
    if found is None:
        return _Tested(change)
    widest = max(-found.low, found.high)
    if any(each.is_toss_up for each in applicable):
        # They are taken to go as the pairs do on which the judge took a side. Other ties say nothing of them.
        sided = [each for each in sample.pairs if abs(_move(each)) > TINY]
        share = (len(sided) + sum(each.is_toss_up for each in applicable)) / len(sample.pairs)
        decided = _difference(sided, sample)
        low, high = (share * decided.low, share * decided.high) if decided else (-share, share)
        widest = max(widest, -low, high)
        change = replace(change, possible_fall=max(change.possible_fall or 0.0, -low))
    change = replace(
        change,
        cases=found.pairs,
        before=found.before,
        after=found.after,
        difference=round(found.estimate, 12),
        low=found.low,
        high=found.high,
        better=found.better,
        worse=found.worse,
    )
    return _Tested(change, found.fall_p_value, found.rise_p_value, widest)


def _half_step(observations: Sequence[Observation]) -> float:
    """Return the continuity correction for a mean of passes and fails, which moves by whole units. Others need none."""
    scores = {score for each in observations for score in (each.before.score, each.after.score)}
    return 0.5 / len({each.unit for each in observations}) if scores and scores <= {0, 1} else 0.0


def _difference(observations: Sequence[Observation], sample: _Sample) -> Difference | None:
    found = _uncorrected_difference(observations, sample)
    return found and corrected_difference(found, observations, sample.level)


def _uncorrected_difference(observations: Sequence[Observation], sample: _Sample) -> Difference | None:
    return paired_difference(
        [(each.before.score, each.after.score) for each in observations],
        [each.unit for each in observations],
        sample.level,
        unseen_rise=sample.unseen_rise,
        unseen_fall=sample.unseen_fall,
    )


def _decide(family: Sequence[_Sample], rule: ChangeRule, level_of: LevelOf, pooled_targets: set[str]) -> list[Change]:
    """Return the findings of tests that share 5%, half of it in each direction.

    A test in which too few units moved could find nothing, so it does not count against the others (Tarone, 1990).
    """
    tests = list(map(_test, family))
    counted = [place for place, sample in enumerate(family) if len(sample.moved_units) >= FEWEST_TO_PROVE]
    strictness = {place: LEVEL / level_of(family[place].part, len(counted)) for place in counted}
    falls = dict(zip(counted, holm([tests[at].fall_p_value * strictness[at] for at in counted]), strict=True))
    rises = dict(zip(counted, holm([tests[at].rise_p_value * strictness[at] for at in counted]), strict=True))

    changes = []
    for place, (sample, test) in enumerate(zip(family, tests, strict=True)):
        fall_proved, rise_proved = falls.get(place, 1) <= LEVEL / 2, rises.get(place, 1) <= LEVEL / 2
        change = replace(test.change, p_value=falls.get(place, test.fall_p_value), fall_proved=fall_proved)
        own_level = level_of(sample.part, len(counted) or 1) / (len(counted) or 1)
        if fall_proved and _fall_counts(sample.pairs, rule):
            change = replace(change, finding="worse")
        elif doubt := _doubt(sample, family, rule, level_of, change.target in pooled_targets):
            if doubt in ("large fall", "new zeros") and _is_unconfirmed(sample, change, rule, own_level):
                doubt = "small sample"  # What stands in the way of a proof is the cascade, and not too few cases.
            change = replace(change, doubt=doubt)
        elif _falls_in_trials(sample, family, rule, level_of):
            change = replace(change, doubt="worse trials")
        elif _is_unconfirmed(sample, change, rule, own_level):
            change = replace(change, doubt="small sample")
        elif _is_unchecked(sample):
            change = replace(change, doubt="unchecked")
        elif _has_collapsed(sample):
            change = replace(change, doubt="collapse")
        elif rise_proved and _fall_counts(_reversed(sample.pairs), rule):
            change = replace(change, finding="better")
        elif test.widest <= rule.min_effect:
            change = replace(change, finding="same")
        changes.append(change)
    return changes


def _has_collapsed(sample: _Sample) -> bool:
    """Return whether a metric fell, and no case passes it now, in any trial, though two or more did.

    Of many slices, one often does that by chance. So every unit of a slice must have passed, and as many as a proof
    takes. An unchanged slice does that at most once in 1,024 times.
    """
    if sample.measure != "metric" or _mean_fall(sample.pairs) <= TINY:
        return False
    passed = [each for each in sample.observations if each.before.score is not None and not each.before.failed]
    units = {each.unit for each in passed}
    scored_units = {each.unit for each in sample.observations if each.before.score is not None}
    if sample.part is not None and (len(units) < FEWEST_TO_PROVE or units != scored_units):
        return False
    # Cases may share a unit, but one case has each trial only once.
    are_several = len(units) > 1 or any(count > 1 for count in Counter(each.trial for each in passed).values())
    now = [each.after for each in sample.observations if is_judged(each.after)]
    return are_several and bool(now) and all(mark.failed for mark in now)


def _falls_in_trials(sample: _Sample, family: Sequence[_Sample], rule: ChangeRule, level_of: LevelOf) -> bool:
    """Return whether the trials show that these very cases got worse, though too few may have moved for a proof."""
    trials = [each for each in sample.pairs if each.trial is not None]
    if not trials or sample.part is not None or sample.partial or not _fall_counts(sample.pairs, rule, fewest=1):
        return False
    tests = sum(bool(each.moved_units) and not each.partial for each in family) or 1
    return shuffled_trials_p_value(trials) * tests <= level_of(None, tests) / 2


def _is_unconfirmed(sample: _Sample, change: Change, rule: ChangeRule, level: float) -> bool:
    """Return whether a cascade's own scores prove a fall that its sample can neither confirm nor rule out.

    Otherwise its wider interval would let through a regression that is there to be seen.
    """
    if corrections(sample.pairs) == (NO_CORRECTION, NO_CORRECTION):
        return False
    if reaches(-(change.difference or 0), LARGE_FALL):  # A slice's sample can be too small to prove what it shows.
        return True
    sampled = [each for each in sample.pairs if each.before.stands_for and each.after.stands_for]
    by_strong_judge = _uncorrected_difference(sampled, sample) if sampled else None
    if by_strong_judge and by_strong_judge.fall_p_value <= level / 2 and _fall_counts(sampled, rule):
        return True
    seen = _uncorrected_difference(sample.pairs, replace(sample, level=level))
    if seen is None:
        return False
    if seen.high - seen.estimate < -(change.difference or 0) and _fall_counts(sample.pairs, rule):
        return True  # The corrected fall would be proved, but for the correction's own margin.
    if seen.fall_p_value > level / 2:
        return False
    is_possible = reaches(-seen.estimate, rule.min_effect) and reaches(change.possible_fall or 0, -seen.estimate)
    return is_possible or _fall_counts(sample.pairs, rule)


def _is_unchecked(sample: _Sample) -> bool:
    """Return whether cheap passes stand with too few sampled beside them, as in a slice that was chosen afterwards."""
    before, after = [each.before for each in sample.observations], [each.after for each in sample.observations]
    if sample.part is None and not any(mark.score for mark in before):  # Only a version that passes all can beat it.
        return any(mark.is_unchecked for mark in after)
    return any(
        any(mark.is_unchecked for mark in marks) and sum(mark.stands_for > 0 for mark in marks) < FEWEST_TO_CORRECT
        for marks in (before, after)
    )


def _reversed(observations: Sequence[Observation]) -> list[Observation]:
    return [Observation(each.metric, each.after, each.before, each.unit) for each in observations]


def _mean_fall(pairs: Sequence[Observation]) -> float:
    before, after = corrections(pairs)
    return before.shift - after.shift - fmean(map(_move, pairs)) if pairs else 0.0


def _fall_counts(pairs: Sequence[Observation], rule: ChangeRule, fewest: int = FEWEST_TO_PROVE) -> bool:
    """Return whether the pairs fell far enough to matter, were that proved."""
    fall = _mean_fall(pairs)
    if fall <= TINY:
        return False
    if reaches(fall, rule.min_effect):
        return True
    # One more failure doubles a share of almost none, so it takes as many as any proof does, if there are so many.
    needed = fewest if len({each.unit for each in pairs}) >= fewest else 1
    newly_failing = {each.unit for each in pairs if each.after.failed and not each.before.failed}
    before, after = corrections(pairs)
    failed_before = sum(each.before.failed for each in pairs) + before.failures
    doubled = sum(each.after.failed for each in pairs) + after.failures >= 2 * failed_before
    return rule.doubling and doubled and len(newly_failing) >= needed


def _doubt(
    sample: _Sample, family: Sequence[_Sample], rule: ChangeRule, level_of: LevelOf, has_pool: bool
) -> Doubt | None:
    """Return why a change that is not proved worse could still be hiding a fall that counts, if it could."""
    if not _fall_counts(sample.at_worst, rule):
        return None
    has_gaps = len(sample.at_worst) > len(sample.pairs)
    if sample.part is None and not sample.partial:  # Of many slices, one small one often falls far by chance.
        has_few_units = len({each.unit for each in sample.at_worst}) < FEWEST_TO_PROVE
        is_large = reaches(_mean_fall(sample.at_worst), LARGE_FALL)
        if has_pool and len(sample.at_worst) < FEWEST_TO_PROVE:
            return "few units" if is_large and len(sample.at_worst) >= FEWEST_TO_DOUBT else None
        if has_few_units or is_large:
            reason: Doubt = "few units" if has_few_units else "large fall"
            return "missing answers" if has_gaps and not _fall_counts(sample.pairs, rule) else reason
    if (has_gaps or sample.lost_units) and _falls_at_worst(sample, family, level_of):
        return "missing answers" if has_gaps else "new zeros"
    return None


def _falls_at_worst(sample: _Sample, family: Sequence[_Sample], level_of: LevelOf) -> bool:
    """Return whether the sign-flip test alone finds a fall, once the candidate's missing scores are 0.

    A few zeros among small falls widen the spread, and so can undo the other tests of a proof. Lowering a score can
    only strengthen this one. Zeros on the same cases must not raise the correction, so they count for no other test.

    One trial and the mean of many could not as well be swapped. So where the sides have different numbers of trials,
    that test has only those that both have, and the fall in all of them must pass every test.
    """
    units = numbered(each.unit for each in sample.at_worst)
    even = (replace(each, before=each.same_trial) if each.same_trial else each for each in sample.at_worst)
    p_value = sign_flip_p_value(np.bincount(units, list(map(_move, even))))
    if any(each.same_trial for each in sample.at_worst) and (whole := _uncorrected_difference(sample.at_worst, sample)):
        p_value = min(p_value, whole.fall_p_value)
    if p_value > sample.level / 2:
        return False
    others = (each for each in family if each is not sample)
    tests = 1 + sum(len(each.moved_units - sample.lost_units) >= FEWEST_TO_PROVE for each in others)
    return p_value * tests <= level_of(sample.part, tests) / 2
