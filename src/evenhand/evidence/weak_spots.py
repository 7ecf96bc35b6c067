"""The parts of the cases on which a judge is proved worse than one more person. A small part hardly moves the whole."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from evenhand.evidence.changes import LEVEL
from evenhand.evidence.grouped import Groups, Mask, grouped_mean
from evenhand.evidence.intervals import Floats
from evenhand.evidence.paired import TINY, holm, paired_difference
from evenhand.evidence.raters import RaterLabels

BANDS = 5
"""Labels are taken in this many equal bands. Each answer of a pair, or point of a five-point scale, has its own."""
SUSPECT_GAP, FEWEST_SUSPECT_CASES = 0.3, 5
"""A part is named without proof if a judge's agreement trails the people's by this much, on this many cases."""
SUSPECT_CHANCE = 0.2
"""How often, at most, chance should name any slice for its cases with one rater."""
BY_LABEL = ("a rater says", "a rater's label")
"""How the name of a part starts, if its cases are those with one label."""
ONE_RATER = "only one rater gave a label"
LEAST_LONE_SHARE = 0.1
"""Fewer cases with one rater hardly move the whole, and their noise would often count against an equal judge."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseParts:
    """The ways in which a reader can tell some cases from the rest.

    Attributes:
        spell: A function from a label, from 0 to 1, to the word or number that a rater gave.
        pass_mark: The label from which a point on a scale is a pass, if the user chose one.
        slices: The numbers of the cases in each slice, by a clause such as "topic is law".
    """

    spell: Callable[[float], str] = "{:g}".format
    pass_mark: float | None = None
    slices: Mapping[str, NDArray[np.intp]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class WeakSpot:
    """A part of the cases on which a judge is worse.

    Attributes:
        people: How far a rater agrees with another. For cases with one rater, it is taken from the shared cases.
        judge: How far the judge agrees with a rater.
        at_pass_mark: Whether the two figures are about passing and failing, rather than the points of a scale.
    """

    people: float
    judge: float
    at_pass_mark: bool = False


_TestedPart = tuple[str, WeakSpot, float]
"""A part's name, its figures, and the p-value of the judge's being worse on it."""


def weak_spots(
    labels: RaterLabels, verdicts: Floats, units: Groups, parts: CaseParts, *, alone: Mask, margin: float
) -> dict[str, WeakSpot]:
    """Return each part on which a judge is proved worse, by a clause that names it. The widest gap is first.

    A slice is tested as the whole is. On the other parts, even a judge that is always right can trail people a little:
    a rater's slip may be repeated by another, and cases with one rater may be harder. So those allow the margin.

    Args:
        labels: The people's labels.
        verdicts: The judge's verdict on each case, from 0 to 1. NaN is unscored.
        units: The number of each case's unit.
        parts: What tells the cases apart.
        alone: Which cases only one rater labelled.
        margin: How many times the people's disagreement is allowed.
    """
    labels = labels.of_cases(np.isfinite(verdicts))
    points = _Agreements(labels, verdicts, units, alone, margin)
    by_label = list(points.by_label(parts))

    def by_slice() -> Iterator[tuple[str, Mask]]:
        return ((name, np.isin(labels.cases, members)) for name, members in parts.slices.items())

    everything = np.ones(len(labels.values), dtype=bool)
    found = _proved(own.on_shared(name, given, margin) for own, name, given in by_label)
    found |= _proved(points.on_shared(name, within, 1) for name, within in by_slice())
    found |= _proved([points.on_lone(ONE_RATER, everything, everything)]) or _proved(
        [
            *(own.on_lone(f"{name} and {ONE_RATER}", given, given) for own, name, given in by_label),
            *(points.on_lone(f"{name} and {ONE_RATER}", within, everything) for name, within in by_slice()),
        ]
    )
    return _widest_first(found)


def suspect_labels(
    labels: RaterLabels, verdicts: Floats, units: Groups, parts: CaseParts, *, alone: Mask, margin: float
) -> dict[str, WeakSpot]:
    """Return the labels on which a judge's own figures are outside the margin, proved or not, the widest gap first.

    The cases with one rater count as one more label, unless they are only a stray few.
    """
    labels = labels.of_cases(np.isfinite(verdicts))
    points = _Agreements(labels, verdicts, units, alone, margin)
    tests = [own.on_shared(name, given, margin) for own, name, given in points.by_label(parts)]
    if alone[labels.cases].sum() >= max(FEWEST_SUSPECT_CASES, LEAST_LONE_SHARE * len(np.unique(labels.cases))):
        everything = np.ones(len(labels.values), dtype=bool)
        tests.append(points.on_lone(ONE_RATER, everything, everything))
    return _widest_first(
        {name: spot for name, spot, _ in filter(None, tests) if 1 - spot.judge > margin * (1 - spot.people) + TINY}
    )


def is_proved_to_catch(labels: RaterLabels, verdicts: Floats, units: Groups, parts: CaseParts, margin: float) -> bool:
    """Return whether, of both passes and fails, a rater is proved to match under `margin` times as many as a judge.

    Many of the labels of a rare class are slips, which nobody repeats. They swell the people's disagreement there, so
    a margin on that lets a judge miss much of the class. They add next to nothing to anyone's agreement.
    """
    labels = labels.of_cases(labels.shared & np.isfinite(verdicts))
    if parts.pass_mark is not None:
        labels, verdicts = _as_passes(labels, verdicts, parts.pass_mark)
    elif not labels.nominal:
        return True
    for label in (0, 1):
        given = labels.values == label
        cases = labels.cases[given]
        people, judge = labels.with_others[given] / margin, 1 - np.abs(verdicts[cases] - label)
        lead = paired_difference(list(zip(people.tolist(), judge.tolist(), strict=True)), units[cases].tolist())
        if given.any() and (lead is None or lead.rise_p_value > LEVEL / 2):
            return False
    return True


def _as_passes(labels: RaterLabels, verdicts: Floats, pass_mark: float) -> tuple[RaterLabels, Floats]:
    passed, judge_passed = ((each >= pass_mark - TINY).astype(float) for each in (labels.values, verdicts))
    return replace(labels, values=passed), judge_passed


def suspect_parts(labels: RaterLabels, verdicts: Floats, parts: CaseParts, *, alone: Mask) -> dict[str, WeakSpot]:
    """Return the parts on which a judge is far behind, the widest gap first. Few units can prove nothing of one.

    The parts are the slices and the cases with one rater. On such a case, the judge's agreement with that rater is
    held against the people's on all the shared cases.
    """
    people, judge = labels.by_case(labels.with_others), labels.by_case(labels.in_place_of_each(verdicts))
    shared = np.isfinite(people + judge)
    if not shared.any():
        return {}
    with_raters = labels.by_case(1 - np.abs(verdicts[labels.cases] - labels.values))
    lone = alone & np.isfinite(with_raters)
    people, judge = np.where(lone, people[shared].mean(), people), np.where(lone, with_raters, judge)

    def far_behind(name: str, cases: NDArray[np.intp]) -> dict[str, WeakSpot]:
        if len(cases) < FEWEST_SUSPECT_CASES or (people[cases] - judge[cases]).mean() < SUSPECT_GAP - TINY:
            return {}
        return {name: WeakSpot(people=float(people[cases].mean()), judge=float(judge[cases].mean()))}

    lone_slices = sum(len(own) >= FEWEST_SUSPECT_CASES and bool(lone[own].any()) for own in parts.slices.values())

    def beyond_chance(name: str, cases: NDArray[np.intp]) -> dict[str, WeakSpot]:
        """One label is noisy, so among many small slices even an equal judge is far behind on some."""
        if not (behind := far_behind(name, cases)):
            return {}
        from scipy.special import betainc  # Slow to import.

        misses = (1 - judge[cases]).sum()
        binomial_tail = betainc(misses, len(cases) - misses + 1, 1 - behind[name].people)
        return behind if binomial_tail * lone_slices <= SUSPECT_CHANCE else {}

    found = far_behind(ONE_RATER, np.flatnonzero(lone))
    for name, members in parts.slices.items():
        found |= (
            far_behind(name, members[shared[members]])
            or beyond_chance(f"{name} and {ONE_RATER}", members[lone[members]])
            # Each kind of case may be too few by itself.
            or beyond_chance(name, members[shared[members] | lone[members]])
        )
    return _widest_first(found)


def is_among(part: str, named: Collection[str]) -> bool:
    """Return whether a part is one of those named, or lies within one."""
    if part.endswith(ONE_RATER) and ONE_RATER in named:
        return True
    return part in named or part.removesuffix(f" and {ONE_RATER}") in named


def _widest_first(spots: Mapping[str, WeakSpot]) -> dict[str, WeakSpot]:
    return dict(sorted(spots.items(), key=lambda each: (round(each[1].judge - each[1].people, 9), each[0])))


def thin_parts(labels: RaterLabels, verdicts: Floats, asked: Mask, parts: CaseParts, least: float) -> dict[str, float]:
    """Return the share that a judge scored of each label and slice where that is under `least`. The lowest is first.

    It is a share of the cases that the judge was asked about, and 0 if it was asked about none.
    """
    members = {name: np.unique(labels.cases[given]) for name, given in _bands(labels.values, parts.spell)}
    is_labelled = np.isin(np.arange(labels.case_count), labels.cases)
    members |= {name: own[is_labelled[own]] for name, own in parts.slices.items()}
    scored = asked & np.isfinite(verdicts)
    shares = {name: float(scored[own].sum() / max(asked[own].sum(), 1)) for name, own in members.items() if len(own)}
    thin = [(name, share) for name, share in shares.items() if not share or share < least - TINY]
    return dict(sorted(thin, key=lambda each: (each[1], each[0])))


def _bands(values: Floats, spell: Callable[[float], str]) -> Iterator[tuple[str, Mask]]:
    bands = np.minimum(np.floor(values * BANDS + TINY), BANDS - 1)
    for band in np.unique(bands):
        given = bands == band
        ends = dict.fromkeys([spell(values[given].min()), spell(values[given].max())])
        yield f"a rater says {' to '.join(ends)}", given


def _proved(tests: Iterable[_TestedPart | None]) -> dict[str, WeakSpot]:
    made = [test for test in tests if test]
    p_values = holm([p_value for _, _, p_value in made])
    return {name: spot for (name, spot, _), p_value in zip(made, p_values, strict=True) if p_value <= LEVEL / 2}


@dataclass(frozen=True, slots=True)
class _Agreements:
    """How far the other raters, and the judge, agree with each label. Its methods take masks over the labels."""

    labels: RaterLabels
    verdicts: Floats
    units: Groups
    alone: Mask
    margin: float
    at_pass_mark: bool = False

    def by_label(self, parts: CaseParts) -> Iterator[tuple["_Agreements", str, Mask]]:
        """Yield each label's name and mask, after the agreements by which it is measured."""
        for name, given in _bands(self.labels.values, parts.spell):
            yield self, name, given
        if parts.pass_mark is not None:
            labels, verdicts = _as_passes(self.labels, self.verdicts, parts.pass_mark)
            passes = replace(self, labels=labels, verdicts=verdicts, at_pass_mark=True)
            yield passes, "a rater's label fails", labels.values == 0
            yield passes, "a rater's label passes", labels.values == 1

    def on_shared(self, name: str, part: Mask, margin: float) -> _TestedPart | None:
        part = part & self.labels.shared[self.labels.cases]
        return self._test(name, part, self.labels.with_others[part], margin)

    def on_lone(self, name: str, part: Mask, like: Mask) -> _TestedPart | None:
        """Hold the judge, where no rater can be held against another, to the least that they agree on `like` labels."""
        part = part & self.alone[self.labels.cases]
        if not part.any():
            return None
        people = grouped_mean(np.where(like, self.labels.with_others, np.nan), self.units[self.labels.cases])
        if people is None or not (test := self._test(name, part, np.full(part.sum(), people.low), self.margin)):
            return None
        _, spot, p_value = test
        return name, replace(spot, people=people.estimate), p_value

    def _test(self, name: str, part: Mask, people: Floats, margin: float) -> _TestedPart | None:
        cases = self.labels.cases[part]
        distances = np.abs(self.verdicts[cases] - self.labels.values[part])
        scores = list(zip(people.tolist(), (1 - distances / margin).tolist(), strict=True))
        difference = paired_difference(scores, self.units[cases].tolist())
        if difference is None:
            return None
        spot = WeakSpot(people=difference.before, judge=float(1 - distances.mean()), at_pass_mark=self.at_pass_mark)
        return name, spot, difference.fall_p_value
