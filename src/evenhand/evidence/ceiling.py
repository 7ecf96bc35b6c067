"""Whether a judge is as good as one more person.

Each rater is held against the other raters of a case, and the judge against those same others. Holding the judge
against the majority instead would flatter it, since a majority errs less than one person does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from evenhand.core.figures import Interval
from evenhand.evidence.changes import LEVEL
from evenhand.evidence.grouped import Groups, Mask
from evenhand.evidence.intervals import Floats
from evenhand.evidence.paired import TINY, Difference, holm, paired_difference
from evenhand.evidence.raters import POOR_ALPHA, RaterLabels, least_agreeing, standing_out
from evenhand.evidence.tie_breaks import tie_breaks
from evenhand.evidence.weak_spots import (
    CaseParts,
    WeakSpot,
    is_among,
    is_proved_to_catch,
    suspect_labels,
    suspect_parts,
    thin_parts,
    weak_spots,
)

MARGIN = 1.25
"""A judge is as good as a person if it is proved to disagree with people less than this many times as much as they do.

It is a ratio, since no fixed gap suits both careful and careless raters. A judge with twice their error rate disagrees
from 1.33 to 1.5 times as much, for any rate up to a quarter.
"""

Standing = Literal["as good", "uneven", "worse", "unknown"]
StandingDoubt = Literal[
    "few cases",
    "constant guess",
    "one order",
    "poor agreement",
    "unscored",
    "careless rater",
    "lowered bar",
    "busiest raters",
    "weak part",
    "rare label",
    "tie-breaks",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class PartStanding:
    """A judge beside one more person, on some raters' labels. The fields are those of `JudgeStanding`."""

    people: float
    judge: float
    finding: Standing


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeStanding:
    """How one judge compares with one more person, on the cases that it was asked about and several people labelled.

    Attributes:
        cases: How many of those cases it scored. The two means are over these.
        people: How far a rater agrees with the others.
        judge: How far the judge agrees with the same others.
        difference: `judge` less `people`. Its 95% interval holds whatever the unscored cases would have been.
        finding: "as good" or "worse" if that is proved, and otherwise "unknown". It is "uneven" if the judge is as
            good overall, and worse on a part of the cases.
        without_outliers: The same without the raters who stand out, if any do.
        worse_on: Unless it is worse overall, the parts on which it is, by a clause such as "a rater says no".
        suspect_on: Unless it is worse overall, the parts on which it is far behind, but not proved worse.
            If it would otherwise be as good, also each label, and the cases with one rater, where it is outside
            the margin.
        coverage: The share that it scored of the labelled cases that it was asked about.
        thin_on: The same share, for each part of which it scored too little to be called as good.
        doubt: Why the finding is "unknown", if it is.
        matched_by_guess: Whether one answer for every case agrees with the raters at least as well.
    """

    cases: int
    people: float
    judge: float
    difference: Interval
    finding: Standing
    without_outliers: PartStanding | None = None
    worse_on: dict[str, WeakSpot] = field(default_factory=dict)
    suspect_on: dict[str, WeakSpot] = field(default_factory=dict)
    coverage: float = 1.0
    thin_on: dict[str, float] = field(default_factory=dict)
    doubt: StandingDoubt | None = None
    matched_by_guess: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class _TestedJudge:
    difference: Difference
    as_good_p_value: float
    doubt: StandingDoubt
    """What stands in the way, should nothing be proved."""
    matched_by_guess: bool = False


def standings(
    labels: RaterLabels,
    verdicts: Mapping[str, Floats],
    asked: Mapping[str, Mask],
    units: Groups,
    guesses: Floats | None = None,
    *,
    parts: CaseParts | None = None,
    min_coverage: float = 0.0,
    slot_guesses: Mapping[str, Sequence[Floats]] | None = None,
) -> dict[str, JudgeStanding]:
    """Return the standing of each judge that scored a shared case. The findings allow for the number of judges.

    A judge is as good only if it is proved to be within `MARGIN` and to beat a guess, it is not proved worse, and the
    people's own agreement is not poor. What it failed to score never helps to prove either finding.

    A careless rater lowers the bar. So all that must be proved again without those who stand out, and the judge must
    be within the margin, proved or not, without the one who agrees least. Nor may it be proved worse against the
    busiest raters alone, since careless labels under many names leave nobody standing out.

    Args:
        labels: The people's labels. Those that only broke ties are left out.
        verdicts: Each judge's verdict on each case, from 0 to 1. NaN is unscored.
        asked: Which cases each judge was asked about.
        units: The number of each case's unit.
        guesses: A verdict on each case that takes no reading of it. By default it is the best constant.
        parts: What tells the cases apart. A judge that is proved or suspected worse on any part is not as good.
        min_coverage: The share of the whole, and of each part, that a judge must have scored to be as good.
        slot_guesses: For each judge, the verdicts that it would give by always picking one slot. It must beat them too.
    """
    breaks = tie_breaks(labels)
    labels = breaks.rest
    found = _plain_standings(labels, verdicts, asked, units, guesses)
    if breaks.third_labels == "inseparable":
        return {judge: _in_doubt(standing, "tie-breaks") for judge, standing in found.items()}
    outliers = standing_out(labels, units) if found else []
    careful = labels.without(outliers)
    again = _plain_standings(careful, verdicts, asked, units, guesses) if outliers else dict(found)
    for judge, standing in found.items():
        second = again.get(judge)
        if outliers and second:
            part = PartStanding(people=second.people, judge=second.judge, finding=second.finding)
            standing = replace(standing, without_outliers=part)
            if standing.doubt == "few cases" and second.finding == "worse":
                standing = _in_doubt(standing, "lowered bar")
        coverage = float(np.isfinite(verdicts[judge][np.unique(labels.of_cases(asked[judge]).cases)]).mean())
        thin_on = thin_parts(labels, verdicts[judge], asked[judge], parts or CaseParts(), min_coverage)
        standing = replace(standing, coverage=coverage, thin_on=thin_on)
        if standing.doubt and _is_settled_where_scored(labels, verdicts[judge], asked[judge], units, guesses):
            standing = _in_doubt(standing, "unscored")
        if standing.doubt == "few cases" and _rests_on_unscored(labels, verdicts[judge], asked[judge], units, guesses):
            standing = _in_doubt(standing, "unscored")
        if standing.finding == "as good" and coverage < min_coverage - TINY:
            standing = _in_doubt(standing, "unscored")
        if standing.finding == "as good":
            own = careful.of_cases(careful.shared & asked[judge])
            if not second or second.finding != "as good" or _rests_on_one_rater(own, verdicts[judge]):
                standing = _in_doubt(standing, "careless rater")
            elif _is_worse_than_busiest(own, verdicts[judge], units):
                standing = _in_doubt(standing, "busiest raters")
            elif not all(_beats(own, verdicts[judge], units, guess) for guess in (slot_guesses or {}).get(judge, ())):
                standing = _in_doubt(standing, "one order")
        if standing.finding != "worse":
            own, alone = careful.of_cases(asked[judge]), ~labels.shared
            spots = weak_spots(own, verdicts[judge], units, parts or CaseParts(), alone=alone, margin=MARGIN)
            is_uneven = spots and standing.finding == "as good"
            standing = replace(standing, finding="uneven" if is_uneven else standing.finding, worse_on=spots)
            behind = suspect_parts(own, verdicts[judge], parts or CaseParts(), alone=alone)
            if standing.finding == "as good":
                # A rare label has too few cases to prove a judge worse, and too few to move the whole.
                outside = suspect_labels(own, verdicts[judge], units, parts or CaseParts(), alone=alone, margin=MARGIN)
                behind = outside | behind
            unproved = {name: spot for name, spot in behind.items() if not is_among(name, spots)}
            standing = replace(standing, suspect_on=unproved)
        if standing.finding == "as good" and (thin_on or standing.suspect_on):
            standing = _in_doubt(standing, "unscored" if thin_on else "weak part")
        if standing.finding == "as good":
            own = careful.of_cases(asked[judge])
            if not is_proved_to_catch(own, verdicts[judge], units, parts or CaseParts(), MARGIN):
                standing = _in_doubt(standing, "rare label")
        found[judge] = standing
    return found


def _in_doubt(standing: JudgeStanding, doubt: StandingDoubt) -> JudgeStanding:
    return replace(standing, finding="unknown", doubt=doubt)


def _is_settled_where_scored(
    labels: RaterLabels, verdicts: Floats, asked: Mask, units: Groups, guesses: Floats | None
) -> bool:
    """Return whether a judge left shared cases unscored, and the rest alone would prove a finding."""
    shared, scored = labels.shared & asked, np.isfinite(verdicts)
    return not scored[shared].all() and _is_settled(labels.of_cases(shared & scored), verdicts, units, guesses)


def _rests_on_unscored(
    labels: RaterLabels, verdicts: Floats, asked: Mask, units: Groups, guesses: Floats | None
) -> bool:
    """Return whether the shared cases that a judge left unscored would prove a finding, all right or all wrong."""
    own = labels.of_cases(labels.shared & asked)
    if np.isfinite(verdicts[own.cases]).all():
        return False
    mean = own.by_case(own.values)
    extremes = mean.round() if labels.nominal else mean, 1 - mean.round()
    return any(_is_settled(own, np.where(np.isnan(verdicts), each, verdicts), units, guesses) for each in extremes)


def _is_settled(labels: RaterLabels, verdicts: Floats, units: Groups, guesses: Floats | None) -> bool:
    test = _test(labels, verdicts, units, guesses)
    return test is not None and min(test.as_good_p_value, test.difference.fall_p_value) <= LEVEL / 2


def _beats(labels: RaterLabels, verdicts: Floats, units: Groups, guesses: Floats) -> bool:
    test = _test(labels, verdicts, units, guesses)
    return test is not None and test.as_good_p_value <= LEVEL / 2


def _rests_on_one_rater(labels: RaterLabels, verdicts: Floats) -> bool:
    rater = least_agreeing(labels)
    if rater is None:
        return False
    rest = labels.without([rater])
    people, judge = rest.by_case(rest.with_others), rest.by_case(rest.in_place_of_each(verdicts))
    scored = np.isfinite(people + judge)
    return bool((1 - judge[scored]).sum() > MARGIN * (1 - people[scored]).sum())


def _is_worse_than_busiest(labels: RaterLabels, verdicts: Floats, units: Groups) -> bool:
    """The busiest are the two raters with the most shared cases, and any with as many, so that no name decides it."""
    counts = np.bincount(labels.raters[labels.shared[labels.cases]])
    busiest = labels.without(np.flatnonzero(counts < np.sort(counts)[-2]).tolist())
    test = _test(busiest, verdicts, units, None) if busiest.shared.any() else None
    return test is not None and test.difference.fall_p_value <= LEVEL / 2


def _plain_standings(
    labels: RaterLabels,
    verdicts: Mapping[str, Floats],
    asked: Mapping[str, Mask],
    units: Groups,
    guesses: Floats | None,
) -> dict[str, JudgeStanding]:
    """Return each judge's standing on these labels, with every rater and every label counted alike."""
    tests = {}
    for judge, own in verdicts.items():
        if test := _test(labels.of_cases(labels.shared & asked[judge]), own, units, guesses):
            tests[judge] = test
    worse = holm([test.difference.fall_p_value for test in tests.values()])
    as_good = holm([test.as_good_p_value for test in tests.values()])
    found = {}
    for (judge, test), worse_p_value, as_good_p_value in zip(tests.items(), worse, as_good, strict=True):
        finding: Standing = "unknown"
        if worse_p_value <= LEVEL / 2:
            finding = "worse"
        elif as_good_p_value <= LEVEL / 2:
            finding = "as good"
        difference = test.difference
        found[judge] = JudgeStanding(
            cases=difference.pairs,
            people=difference.before,
            judge=difference.after,
            difference=Interval(difference.estimate, difference.low, difference.high),
            finding=finding,
            doubt=test.doubt if finding == "unknown" else None,
            matched_by_guess=test.matched_by_guess,
        )
    return found


def _test(labels: RaterLabels, verdicts: Floats, units: Groups, guesses: Floats | None) -> _TestedJudge | None:
    shared = labels.shared

    def agreement_of(own: Floats) -> Floats:
        return labels.by_case(labels.in_place_of_each(own))[shared]

    def compared(before: Floats, after: Floats) -> Difference | None:
        return paired_difference(list(zip(before.tolist(), after.tolist(), strict=True)), units[shared].tolist())

    people, judge = labels.by_case(labels.with_others)[shared], agreement_of(verdicts)
    difference = compared(people, judge)
    if difference is None:
        return None
    if guesses is None:
        guesses = np.full(labels.case_count, labels.best_constant())
    within_margin = compared(people, 1 - (1 - judge) / MARGIN)
    over_guess = compared(agreement_of(guesses), judge)
    alpha = labels.alpha()
    if within_margin is None or over_guess is None or alpha is None:
        return _TestedJudge(difference=difference, as_good_p_value=1.0, doubt="constant guess")
    if alpha < POOR_ALPHA:
        return _TestedJudge(difference=difference, as_good_p_value=1.0, doubt="poor agreement")
    only_guess_is_left = within_margin.rise_p_value <= LEVEL / 2 < over_guess.rise_p_value
    matched_by_guess = over_guess.estimate <= TINY
    return _TestedJudge(
        difference=difference,
        as_good_p_value=max(within_margin.rise_p_value, over_guess.rise_p_value),
        doubt="constant guess" if only_guess_is_left or matched_by_guess else "few cases",
        matched_by_guess=matched_by_guess,
    )
