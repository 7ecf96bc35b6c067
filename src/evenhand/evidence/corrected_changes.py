"""The changes of a comparison as people's labels correct them, with findings by the rules of `findings.py`.

Two more rules keep a gate from passing for want of labels. A fall that the judge finds stays in doubt until the labels
rule it out. So does one that the candidate's missing, unscored or empty answers could be hiding.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from evenhand.core.outcomes import reaches
from evenhand.evidence.changes import LEVEL, Change, ChangeRule, Changes, Doubt
from evenhand.evidence.findings import LARGE_FALL
from evenhand.evidence.gating import apply_gate
from evenhand.evidence.grouped import numbered
from evenhand.evidence.label_correction import chosen_by, has_long_gap, predictions
from evenhand.evidence.observations import Observation, SliceOrWhole
from evenhand.evidence.paired import FEWEST_TO_PROVE, TINY, holm
from evenhand.evidence.ppi import CorrectedDifference, VersionScores, ppi_difference

TAIL = LEVEL / 2


@dataclass(frozen=True, slots=True)
class LabelledObservation:
    """One case as the judge scored it, with any labels that people gave its two outputs, from 0 to 1."""

    judged: Observation
    before: float | None = None
    after: float | None = None
    has_outputs: bool = True
    """False if a side has no output, so that neither the judge nor people can speak for it."""
    is_emptied: bool = False
    """Whether the candidate failed or was blank, and the baseline was not."""

    @property
    def is_unscored(self) -> bool:
        """Whether only the baseline has a score."""
        return self.judged.after.score is None and self.judged.before.score is not None

    @property
    def is_lost(self) -> bool:
        return self.is_unscored or self.is_emptied

    @property
    def is_labelled(self) -> bool:
        return self.before is not None or self.after is not None


def picked_by(observations: Sequence[LabelledObservation]) -> str | None:
    """Return what the labelled cases were plainly picked by, or None if they could be a random sample."""
    for target in dict.fromkeys(each.judged.target for each in observations):
        own = [each for each in observations if each.judged.target == target and each.has_outputs]
        if not own:
            continue
        traits: dict[str, Sequence[Hashable]] = {
            "the input": [each.judged.unit for each in own],
            "their place in the file": [10 * place // len(own) for place in range(len(own))],
            "their slices": [tuple(each.judged.parts) for each in own],
        }
        before, after = _versions(own)
        moves = VersionScores(after.labels - before.labels, after.judged - before.judged)
        for scores in (before, after, moves):
            if trait := chosen_by(scores.labels, scores.judged, traits):
                return trait
            if has_long_gap(scores.labels):
                return "their place in the file"
    return None


def correct_changes(
    observations: Sequence[LabelledObservation], judged: Changes, rule: ChangeRule, max_drop: float | None = None
) -> Changes:
    """Return each target's corrected change on one metric, overall and in each slice.

    `judged` are the judge's own changes. A change has no figures if too few of its units have labels.
    """
    by_part: defaultdict[tuple[str, SliceOrWhole], list[LabelledObservation]] = defaultdict(list)
    for each in observations:
        for part in each.judged.parts:
            by_part[each.judged.target, part].append(each)
    outcome = apply_gate([*judged.overall, *judged.slices], max_drop)
    suspect = [*outcome.failed, *(change for change in outcome.undecided if change.doubt)]
    suspicions = {(change.target, change.part): change for change in suspect if change.measure == "metric"}
    samples = [_LabelledSample(part, own, suspicions.get((target, part))) for (target, part), own in by_part.items()]
    slices = _decide([each for each in samples if each.part is not None], rule)
    slices.sort(key=lambda change: (not change.regressed, change.difference or 0, change.slice_name))
    return Changes(_decide([each for each in samples if each.part is None], rule), slices)


def despite_skips(seen: Changes, worst: Changes, best: Changes) -> Changes:
    """Return changes whose intervals and findings hold whatever the rows that people skipped would have got.

    `worst` and `best` are the same changes with each skipped row filled in against the candidate, and for it.
    """
    lows = {(each.target, each.part): each for each in (*worst.overall, *worst.slices)}
    highs = {(each.target, each.part): each for each in (*best.overall, *best.slices)}

    def bounded(change: Change) -> Change:
        low, high = lows[change.target, change.part], highs[change.target, change.part]
        if change.interval is None or low.interval is None or high.interval is None:
            return change
        finding = low.finding if low.finding == high.finding else "unknown"
        doubt = None if finding == "worse" else change.doubt
        if finding != "worse" and (low.regressed or low.doubt):
            doubt = doubt or "skipped labels"
        return replace(
            change,
            low=min(change.interval.low, low.interval.low),
            high=max(change.interval.high, high.interval.high),
            finding=finding,
            doubt=doubt,
            p_value=high.p_value,
            fall_proved=high.fall_proved,
            possible_fall=low.possible_fall,
        )

    return Changes(list(map(bounded, seen.overall)), list(map(bounded, seen.slices)))


@dataclass
class _LabelledSample:
    """The observations behind one corrected change."""

    part: SliceOrWhole
    observations: list[LabelledObservation]
    suspicion: Change | None
    """The judge's own change, if it shows a fall or could be hiding one."""

    @cached_property
    def answered(self) -> list[LabelledObservation]:
        return [each for each in self.observations if each.has_outputs]

    @cached_property
    def difference(self) -> CorrectedDifference | None:
        """Over the cases that have both outputs."""
        return _difference(self.answered)

    @cached_property
    def absent(self) -> float:
        """The share of the cases that lack an output. Each could have moved by 1 either way."""
        return 1 - len(self.answered) / len(self.observations)

    @cached_property
    def unscored(self) -> float:
        """The share that have both outputs, but no score for the candidate's."""
        return sum(each.is_unscored for each in self.answered) / len(self.observations)

    def greater_share(self, holds: Callable[[LabelledObservation], bool]) -> float:
        """Return the share of all the cases, or of the labelled ones if that is more, of which something holds."""
        labelled = [each for each in self.observations if each.is_labelled]
        return max(fmean(map(holds, self.observations)), fmean(map(holds, labelled)))

    def p_value(self, of_rise: bool = False) -> float:
        if self.difference is None:
            return 1.0
        difference = self.difference.reversed() if of_rise else self.difference
        return difference.p_value(-self.absent / (1 - self.absent))

    def figures(self) -> Change:
        first = self.observations[0].judged
        column, value = self.part or (None, None)
        labelled = [each for each in self.answered if each.is_labelled]
        change = Change(column, value, first.target, first.metric, len(self.observations), len(labelled))
        change = replace(change, units=len({each.judged.unit for each in labelled}))
        if (found := self.difference) is None:
            return change
        moves = [each.after - each.before for each in labelled if each.after is not None and each.before is not None]
        low = (1 - self.absent) * found.low(TAIL) - self.absent
        return replace(
            change,
            before=float(np.clip(found.before, 0, 1)),
            after=float(np.clip(found.after, 0, 1)),
            difference=round(float(np.clip(found.estimate, -1, 1)), 12),
            low=low,
            high=(1 - self.absent) * found.high(TAIL) + self.absent,
            better=sum(move > TINY for move in moves),
            worse=sum(move < -TINY for move in moves),
            possible_fall=float(np.clip(self.unscored - low, 0, 1)),
        )


def _versions(observations: Sequence[LabelledObservation]) -> tuple[VersionScores, VersionScores]:
    """Return the baseline's scores and the candidate's, with NaN for each that is absent."""
    labels = np.array([(each.before, each.after) for each in observations], dtype=float)
    judged = np.array([(each.judged.before.score, each.judged.after.score) for each in observations], dtype=float)
    return VersionScores(labels[:, 0], judged[:, 0]), VersionScores(labels[:, 1], judged[:, 1])


def _difference(observations: Sequence[LabelledObservation]) -> CorrectedDifference | None:
    if not observations:
        return None
    before, after = (replace(side, judged=predictions(side.judged)) for side in _versions(observations))
    return ppi_difference(before, after, numbered(each.judged.unit for each in observations))


def _decide(family: Sequence[_LabelledSample], rule: ChangeRule) -> list[Change]:
    """Return the findings of tests that share 5%. One with too few labels does not count against the others."""
    tested = [place for place, sample in enumerate(family) if sample.difference is not None]
    falls = dict(zip(tested, holm([family[at].p_value() for at in tested]), strict=True))
    rises = dict(zip(tested, holm([family[at].p_value(of_rise=True) for at in tested]), strict=True))
    changes = []
    for place, sample in enumerate(family):
        change = replace(sample.figures(), p_value=falls.get(place), fall_proved=falls.get(place, 1) <= TAIL)
        found = sample.difference
        if found and change.fall_proved and _fall_counts(found, sample, rule):
            change = replace(change, finding="worse")
        elif doubt := _doubt(sample, change, rule):
            change = replace(change, doubt=doubt)
        elif found and rises[place] <= TAIL and _fall_counts(found.reversed(), sample, rule):
            change = replace(change, finding="better")
        elif (interval := change.interval) and -rule.min_effect <= interval.low and interval.high <= rule.min_effect:
            change = replace(change, finding="same")
        changes.append(change)
    return changes


def _fall_counts(difference: CorrectedDifference, sample: _LabelledSample, rule: ChangeRule) -> bool:
    """Return whether a fall is large enough to matter, were it proved. Only labels of yes and no tell failures."""
    fall = -difference.estimate
    if fall <= TINY:
        return False
    if reaches(fall, rule.min_effect):
        return True
    is_pass_fail = {label for each in sample.answered for label in (each.before, each.after)} <= {0, 1, None}
    doubled = 1 - difference.after >= 2 * (1 - difference.before)
    return rule.doubling and is_pass_fail and doubled and fall * len(sample.answered) >= FEWEST_TO_PROVE


def _doubt(sample: _LabelledSample, change: Change, rule: ChangeRule) -> Doubt | None:
    """Return why a change that is not proved worse could still be hiding a fall that counts, if it could."""
    if sample.suspicion and not _refutes_judge(sample, change, rule):
        return "missing answers" if sample.suspicion.doubt == "missing answers" else "few labels"
    if sample.difference is None:
        return None
    if sample.part is None and reaches(-sample.difference.estimate, LARGE_FALL):
        return "large fall"
    gaps = sample.greater_share(lambda each: each.is_unscored)
    fall_at_worst = gaps - (1 - gaps) * sample.difference.estimate
    if reaches(fall_at_worst, rule.min_effect) and _could_fall_with_lost_answers(sample):
        return "missing answers"
    return None


def _refutes_judge(sample: _LabelledSample, change: Change, rule: ChangeRule) -> bool:
    """Return whether the labels rule out a fall as large as the judge's, or any that counts."""
    if change.possible_fall is None:
        return False
    before, after = _versions(sample.answered)
    judged_fall = float(predictions(before.judged).mean() - predictions(after.judged).mean())
    return change.possible_fall < max(judged_fall, rule.min_effect)


def _could_fall_with_lost_answers(sample: _LabelledSample) -> bool:
    """Return whether a fall might have been proved, had the candidate's lost answers been as bad as they could be.

    Such an answer would count twice: in the judge's mean, and in the judge's error if it was labelled.
    """
    lost = sample.greater_share(lambda each: each.is_lost)
    if not lost:
        return False
    rest = _difference([each for each in sample.answered if not each.is_lost])
    return rest is None or rest.p_value(2 * lost) <= TAIL
