"""Whether a metric regressed, as a whole or on one slice."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from evenhand.core.outcomes import reaches
from evenhand.data.cases.slices import Slice, SliceKey
from evenhand.evidence.paired import FEWEST_TO_PROVE, holm, paired_difference

ALPHA = 0.025  # One side of a 95% interval.
LARGE_FALL = 0.25
POOLED = "the mean of rare metrics"

Verdict = Literal["regressed", "inconclusive", "unproven", "no regression"]
"""From the worst. An unproven fall could be chance, and passes: noise alone gives one in many builds."""


class Paired(NamedTuple):
    """One check in both runs."""

    metric: str
    before: float
    after: float | None
    group: Hashable
    slice: SliceKey | None = None


@dataclass(frozen=True, slots=True)
class MetricChange:
    metric: str
    pairs: int
    before: float
    after: float
    low: float
    high: float
    """The 95% interval of the difference, taken alone."""
    better: int
    worse: int
    p_value: float
    """Of a fall, adjusted for the others that were tested with it."""
    verdict: Verdict
    column: str | None = None
    value: str | None = None

    derived = ("difference", "regressed")

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def regressed(self) -> bool:
        return self.verdict == "regressed"

    @property
    def slice(self) -> Slice[None] | None:
        return None if self.column is None else Slice(self.column, self.value, None)

    @property
    def name(self) -> str:
        return f"{self.metric} where {self.column} is {self.slice.name}" if self.slice else self.metric


def pooled(pairs: Sequence[Paired]) -> list[Paired]:
    """Metrics in too few tests to prove anything alone, such as a rubric for each test, as one more metric."""
    groups: defaultdict[str, set[Hashable]] = defaultdict(set)
    for each in pairs:
        if len(groups[each.metric]) < FEWEST_TO_PROVE:
            groups[each.metric].add(each.group)
    rare = [each._replace(metric=POOLED) for each in pairs if len(groups[each.metric]) < FEWEST_TO_PROVE]
    return rare if len({each.group for each in rare}) >= FEWEST_TO_PROVE else []


def judge_changes(pairs: Sequence[Paired], min_effect: float) -> list[MetricChange]:
    """One for each metric and slice among the pairs. A regression is a fall beyond both chance and `min_effect`."""
    parts: defaultdict[tuple[str, SliceKey | None], list[Paired]] = defaultdict(list)
    rises: defaultdict[str, list[float]] = defaultdict(list)
    for pair in pairs:
        parts[pair.metric, pair.slice].append(pair)
        if pair.slice and pair.after is not None and pair.after > pair.before:
            rises[pair.metric].append(pair.after - pair.before)
    # A suite's checks matter in themselves, and not as a sample of others. But a slice may have missed, by luck, the
    # rises that the rest of the suite shows.
    unseen = {metric: fmean(sizes) for metric, sizes in rises.items()}
    found = {
        (metric, key): paired_difference(
            [(each.before, each.after) for each in own], [each.group for each in own], unseen=unseen.get(metric, 0)
        )
        for (metric, key), own in parts.items()
    }
    # A part in which too little moved could never be significant, so it does not count against the others (Tarone).
    tested = {
        part: each.fall_p_value for part, each in found.items() if each and each.worse + each.better >= FEWEST_TO_PROVE
    }
    adjusted = dict(zip(tested, holm(list(tested.values())), strict=True))
    changes = []
    for part, each in found.items():
        if each is None:
            continue
        (metric, key), p_value = part, adjusted.get(part, each.fall_p_value)
        verdict: Verdict = "no regression"
        if each.estimate < 0 and reaches(-each.estimate, min_effect):
            # Among many slices, or metrics of a check or two, one often falls throughout by chance.
            collapsed = not key and each.worse == each.pairs > 2 and reaches(-each.estimate, LARGE_FALL)
            verdict = "regressed" if p_value <= ALPHA else "inconclusive" if collapsed else "unproven"
        figures = each.pairs, each.before, each.after, each.low, each.high, each.better, each.worse
        changes.append(MetricChange(metric, *figures, p_value, verdict, *key or ()))
    return changes
