"""Scoring only as many rows as it takes to tell on which side of a mark the mean lies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from evenhand.core.advice import option
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import reaches
from evenhand.data.case import Case
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.observations import SliceOrWhole
from evenhand.evidence.paired import paired_difference
from evenhand.jobs.adaptive import StoppingRule
from evenhand.jobs.on_disk import DiskList
from evenhand.jobs.targets.runner import is_cut_short
from evenhand.judging.results.scores import ScoredCase
from evenhand.llm.gateway import current_run


@dataclass
class _MeanSoFar:
    """The scores of one model on one metric, in one part."""

    scores: list[float | None] = field(default_factory=list)
    units: list[int] = field(default_factory=list)
    is_silent: list[bool] = field(default_factory=list)
    """For each row, whether it made no claim."""


class AdaptiveScoring:
    """Gives the rows to score at each look. The whole and each slice go on until they are clear of the mark."""

    def __init__(self, cases: Iterable[Case], slicer: Slicer, mark: float) -> None:
        self._mark, self._run = mark, current_run()
        if self._run.dry_run:
            warn_all([f"A dry run cannot know when {option('adaptive')} would stop, so it counts every row."])
        self._cases = DiskList(cases)
        # With every row scored, the mean decides and no test is made, so nothing is kept for the last look.
        self.stopping = StoppingRule(self._cases, slicer, not self._run.dry_run, power=0.5)
        self._slicer = slicer
        self._units: dict[tuple[object, str], int] = {}
        """By each row's id and input, which its target's output has too."""
        self._means: defaultdict[tuple[SliceOrWhole, str | None, str], _MeanSoFar] = defaultdict(_MeanSoFar)

    def __iter__(self) -> Iterator[Iterable[Case]]:
        for new in self.stopping:
            self._units |= {_row_key(self._cases[drawn.place]): drawn.unit for drawn in new}
            yield DiskList(self._cases[drawn.place] for drawn in new)
            is_scored = [score is not None for mean in self._means.values() for score in mean.scores]
            if is_cut_short(sum(is_scored) / max(len(is_scored), 1)):
                return
            unsettled = {part for (part, _, _), mean in self._means.items() if not self._is_clear(part, mean)}
            self.stopping.settle({part for part, _, _ in self._means} - unsettled)

    def add(self, item: ScoredCase) -> list[SliceOrWhole]:
        """Count a row, and return the parts that it counts toward."""
        unit = self._units[_row_key(item.case)]
        parts = self.stopping.parts_of(unit, self._slicer.keys(item.case))
        for part in parts:
            mean = self._means[part, item.case.model, item.result.metric]
            mean.scores.append(item.result.score)
            mean.units.append(unit)
            mean.is_silent.append(item.result.no_claims)
        return parts

    def _is_clear(self, part: SliceOrWhole, mean: _MeanSoFar) -> bool:
        """Return whether a mean is to one side of the mark, whatever the rows with no claim count as."""
        scored = sum(score is not None for score in mean.scores)
        if not reaches(scored / len(mean.scores), self._run.settings.min_coverage):
            return False
        pairs = [
            (self._mark, None if silent else score) for score, silent in zip(mean.scores, mean.is_silent, strict=True)
        ]
        gap = paired_difference(pairs, mean.units, self.stopping.level(part))
        return gap is not None and gap.low * gap.high > 0


def _row_key(case: Case) -> tuple[object, str]:
    return case.id, f"{case.trial} {case.key('input')}"
