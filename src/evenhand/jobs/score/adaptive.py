"""Scoring only as many rows as it takes to tell on which side of a mark the mean lies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from evenhand.core.advice import option
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import reaches
from evenhand.data.case import Case
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.paired import paired_difference
from evenhand.jobs.adaptive import SliceOrWhole, StoppingRule
from evenhand.jobs.targets.runner import is_cut_short
from evenhand.judging.results.scores import ScoredCase
from evenhand.llm.gateway import current_run


class PassMark:
    """Each iteration gives the rows to score next. The whole and each slice go on until clear of the mark."""

    def __init__(self, cases: Iterable[Case], slicer: Slicer, mark: float) -> None:
        self._mark, self._slicer, self._run = mark, slicer, current_run()
        if self._run.dry_run:
            warn_all([f"A dry run cannot know when {option('adaptive')} would stop, so it counts every row."])
        # With every row scored, the mean decides and no test is made, so nothing is kept for the last look.
        self.looks = StoppingRule(list(cases), slicer, not self._run.dry_run, power=0.5)
        self._scores: defaultdict[tuple[SliceOrWhole, str | None, str], list[tuple[float | None, str]]] = defaultdict(
            list
        )

    def __iter__(self) -> Iterator[list[Case]]:
        for cases in self.looks:
            yield cases
            known = [score is not None for scores in self._scores.values() for score, _ in scores]
            if is_cut_short(sum(known) / max(len(known), 1)):
                return
            in_doubt = {part for (part, *_), scores in self._scores.items() if not self._is_clear(part, scores)}
            self.looks.settle({part for part, *_ in self._scores} - in_doubt)

    def add(self, item: ScoredCase) -> list[SliceOrWhole]:
        """Returns the parts that the row counts toward."""
        group = self.looks.group_of(item.case)
        parts = self.looks.parts_of(group, self._slicer.keys(item.case))
        for part in parts:
            self._scores[part, item.case.model, item.result.metric].append((item.result.score, group))
        return parts

    def _is_clear(self, part: SliceOrWhole, scores: Sequence[tuple[float | None, str]]) -> bool:
        scored = sum(score is not None for score, _ in scores)
        pairs, groups = [(self._mark, score) for score, _ in scores], [group for _, group in scores]
        gap = paired_difference(pairs, groups, self.looks.level(part))
        return bool(gap and reaches(scored / len(scores), self._run.settings.min_coverage) and gap.low * gap.high > 0)
