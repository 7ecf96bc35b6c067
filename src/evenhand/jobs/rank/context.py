"""Holds what the analysis of a ranking needs to know besides the votes."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from evenhand.data.case import Case
from evenhand.evidence.changes import LEVEL
from evenhand.evidence.resampling import FEWEST_PROMPTS
from evenhand.report.progress import Progress


@dataclass(frozen=True, slots=True, kw_only=True)
class AnalysisContext:
    """The settings and counts that a ranking's conclusion rests on, besides the votes.

    Attributes:
        min_coverage: The share of the pairs that must be scored for the ranking to be conclusive.
        seed: The seed of the resampling.
        level: The significance level: how often a lead may be called significant when there is none.
        still_running: The models that an adaptive race did not drop. It is None if there was no race.
        answer_counts: How many answers each model gave. It is empty for votes, which come with no answers.
        blank_counts: How many blank answers each model gave, for the models that gave any.
        progress: Where the resampling reports its progress.
    """

    min_coverage: float
    seed: int = 0
    level: float = LEVEL
    still_running: Sequence[str] | None = None
    answer_counts: Mapping[str, int] = field(default_factory=dict)
    blank_counts: Mapping[str, int] = field(default_factory=dict)
    progress: Progress = field(default_factory=Progress)

    def with_answers(self, cases: Iterable[Case]) -> "AnalysisContext":
        """Return a copy that has each model's count of answers, and of blank answers, among these cases."""
        answers, blanks = Counter[str](), Counter[str]()
        for case in cases:
            model = case.model or ""
            answers[model] += 1
            if case.blank and not case.fault:
                blanks[model] += 1
        return replace(self, answer_counts=dict(answers), blank_counts=dict(blanks))

    def for_slices(self, unit_counts: Iterable[int]) -> "AnalysisContext":
        """Return a copy for slices with so many units each, which share the significance level equally.

        A slice with too few units could show no lead, so it does not count against the others (Tarone, 1990).
        """
        return replace(self, level=LEVEL / max(1, sum(count >= FEWEST_PROMPTS for count in unit_counts)))

    def missing_answers(self, model: str) -> float:
        """Return how many fewer answers a model has than the median of its rivals."""
        rivals_counts = [count for rival, count in self.answer_counts.items() if rival != model]
        if not rivals_counts:
            return 0
        return max(0, median(rivals_counts) - self.answer_counts[model])
