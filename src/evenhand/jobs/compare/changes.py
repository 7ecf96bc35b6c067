"""How far each metric moved, overall and in each slice, and which moves are beyond chance."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log, log10
from statistics import NormalDist, fmean, pvariance
from typing import Any, Literal

from evenhand.core.figures import Interval
from evenhand.core.json_output import json_fields
from evenhand.core.outcomes import reaches
from evenhand.data.cases.slices import Slice
from evenhand.evidence.paired import FEWEST_TO_PROVE, holm, paired_difference
from evenhand.jobs.adaptive import LEVEL, SliceOrWhole
from evenhand.jobs.compare.cases import ComparedCase, Scores

Finding = Literal["better", "worse", "same", "unknown"]
Verdict = Finding | Literal["mixed"]
Level = Callable[[SliceOrWhole, int], float]
"""What stands in for 5% in one part, for a family of so many tests."""
POWER = 0.8
SLICE_MARGIN = 0.1  # An adaptive job follows a slice until it has fallen, or cannot have fallen by more than this.


@dataclass(frozen=True, slots=True)
class Change:
    """One target against the baseline, on one metric, overall or in one slice. The figures are None with no case."""

    column: str | None
    value: str | None
    target: str
    metric: str
    asked: int
    cases: int = 0
    """Those in which both sides were scored."""
    before: float | None = None
    after: float | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    better: int = 0
    worse: int = 0
    finding: Finding = "unknown"

    derived = ("regressed",)

    @property
    def regressed(self) -> bool:
        return self.finding == "worse"

    @property
    def part(self) -> SliceOrWhole:
        return None if self.column is None else (self.column, self.value)

    @property
    def interval(self) -> Interval | None:
        if self.difference is None or self.low is None or self.high is None:
            return None
        return Interval(self.difference, self.low, self.high)

    @property
    def slice_name(self) -> str:
        return Slice(self.column or "", self.value, None).name

    @property
    def name(self) -> str:
        return f"{self.target} on {self.metric}" + (f" where {self.column} is {self.slice_name}" if self.part else "")

    def to_dict(self) -> dict[str, Any]:
        return {key: each for key, each in json_fields(self).items() if self.column or key not in ("column", "value")}


def changes_in(
    cases: Iterable[tuple[ComparedCase, Sequence[SliceOrWhole]]],
    min_effect: float,
    level: Level = lambda part, tests: LEVEL,
) -> tuple[list[Change], list[Change]]:
    """Overall, and by slice with the worst first. Each case comes with the parts that it counts toward."""
    samples: defaultdict[tuple[SliceOrWhole, str, str], list[tuple[Scores, str]]] = defaultdict(list)
    moves: defaultdict[tuple[str, str, bool], list[float]] = defaultdict(list)
    for case, parts in cases:
        for metric, move in case.changes.items():
            if move:
                moves[case.after.target, metric, move > 0].append(abs(move))
        for metric, scores in case.scores.items():
            for part in parts:
                samples[part, case.after.target, metric].append((scores, case.group))
    typical = {key: fmean(sizes) for key, sizes in moves.items()}
    tested = []
    for (part, target, metric), sample in samples.items():
        # A slice is too small to rule out every leap. It need rule out only the moves against it that others show.
        fell = sum(after - before for (before, after), _ in sample if before is not None and after is not None) < 0
        unseen = part and typical.get((target, metric, fell), 0)
        tested.append(_measure(part, target, metric, sample, level(part, 1), unseen))
    overall, slices = (
        _find([each for each in tested if (each[0].part is None) is whole], min_effect, level)
        for whole in (True, False)
    )
    return overall, sorted(slices, key=lambda each: (not each.regressed, each.difference or 0, each.slice_name))


def _measure(
    part: SliceOrWhole,
    target: str,
    metric: str,
    sample: Sequence[tuple[Scores, str]],
    level: float,
    unseen: float | None,
) -> tuple[Change, float]:
    """With its two-sided p-value."""
    column, value = part or (None, None)
    change = Change(column, value, target, metric, len(sample))
    found = paired_difference([scores for scores, _ in sample], [group for _, group in sample], level, unseen=unseen)
    if found is None:
        return change, 1.0
    figures = {name: getattr(found, name) for name in ("before", "after", "low", "high", "better", "worse")}
    change = replace(change, cases=found.pairs, difference=round(found.estimate, 12), **figures)
    return change, 2 * min(found.fall_p_value, found.rise_p_value)


def _find(family: Sequence[tuple[Change, float]], min_effect: float, level: Level) -> list[Change]:
    """Holm's correction holds the chance of any false finding in the family to 5%, half of it in each direction.

    A test in which too few cases moved could find nothing, so it is not counted (Tarone, 1990).
    """
    moved = [place for place, (change, _) in enumerate(family) if change.better + change.worse >= FEWEST_TO_PROVE]
    adjusted = holm([family[place][1] * LEVEL / level(family[place][0].part, len(moved)) for place in moved])
    beyond_chance = {place for place, p_value in zip(moved, adjusted, strict=True) if p_value <= LEVEL}
    return [
        replace(change, finding=_finding(change, place in beyond_chance, min_effect))
        for place, (change, _) in enumerate(family)
    ]


def _finding(change: Change, beyond_chance: bool, min_effect: float) -> Finding:
    if (found := change.interval) is None:
        return "unknown"
    if -min_effect <= found.low and found.high <= min_effect:
        return "same"
    return "unknown" if not beyond_chance else "better" if found.estimate > 0 else "worse"


def verdict_of(overall: Sequence[Change], slices: Sequence[Change]) -> Verdict:
    """A slice that fell counts against a target. One that rose is not enough to call it better."""
    findings = {each.finding for each in (*overall, *slices)}
    if "worse" in findings:
        return "mixed" if "better" in findings else "worse"
    findings = {each.finding for each in overall}
    return "better" if "better" in findings else "same" if findings == {"same"} else "unknown"


def settled_parts(changes: Sequence[Change], min_coverage: float) -> set[SliceOrWhole]:
    """Those that need no more cases."""

    def is_settled(change: Change) -> bool:
        if change.low is None or not reaches(change.cases / change.asked, min_coverage):
            return False
        return change.regressed or change.low > -SLICE_MARGIN if change.part else change.finding != "unknown"

    return {each.part for each in changes} - {each.part for each in changes if not is_settled(each)}


def more_cases(cases: Sequence[ComparedCase], metric: str, min_effect: float, level: float) -> int | None:
    """About how many more would, four times in five, show a change of the size seen, or show that it is negligible."""
    by_group = defaultdict(list)
    for case in cases:
        if metric in (changes := case.changes):
            by_group[case.group].append(changes[metric])
    if not (means := list(map(fmean, by_group.values()))):
        return None
    size = abs(fmean(means))
    if not (gap := max(size, min_effect - size)):
        return None
    z = NormalDist().inv_cdf(1 - level / 2) + NormalDist().inv_cdf(POWER)
    # However alike the cases so far, the interval leaves room for a few unseen ones to differ wholly.
    needed = max(z**2 * pvariance(means) / gap**2, -log(level) * (1 + size) / gap, FEWEST_TO_PROVE)
    more = max(needed - len(means), len(means) / 5) * len(cases) / len(means)
    unit = 10 ** max(floor(log10(more)) - 1, 0)
    return int(ceil(more / unit) * unit)
