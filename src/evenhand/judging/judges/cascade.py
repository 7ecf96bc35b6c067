"""Cheap judges that hand their doubtful cases to a strong one."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.outcomes import PLANNED, Planned, reaches, snapshots_of, total_cost, without_planned
from evenhand.data.case import Case
from evenhand.judging.judges.base import Judge, validate_threshold
from evenhand.judging.judges.questions import Question, V
from evenhand.judging.metrics.base import Metric
from evenhand.judging.results.pairs import Comparison
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import current_run, together


class Cascade(Judge):
    """The strong judge is the last member. It decides scores and pairs."""

    def __init__(self, members: Sequence[Judge], margin: float, threshold: float | None, name: str | None) -> None:
        if len(members) < 2:
            raise InputError("A cascade needs at least one cheap judge.")
        if not (isinstance(margin, int | float) and 0 <= margin <= 1):
            raise InputError(f"A margin must be from 0 to 1, as scores are, not {margin!r}.")
        self.members = members
        self.margin = margin
        self.threshold = validate_threshold(threshold)
        self.name = name or self._described([judge.name for judge in members])

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str:
        return self._described([judge.name_for(metric) for judge in self.members], with_margin=metric is not None)

    def check(self, metric: Metric | None) -> None:
        if current_run().prefetched is not None:
            raise InputError("A cascade cannot go with --batch, which would pay the strong judge for every case.")
        super().check(metric)

    async def decide(self, question: Question[V], sample: int = 0) -> V | Planned:
        """The deciding judge's verdict under the cascade's name, with every vote cast and their whole cost."""
        strong = len(self.members) - 1
        cast: list[Any] = await together(self.ask_seat(seat, question, sample) for seat in range(strong))
        cause = self._doubt(cast)
        if cause:
            cast.append(await self.ask_seat(strong, question, sample))
        if len(without_planned(cast)) < len(cast):
            return PLANNED
        verdict = cast[-1 if cause else 0]
        # All are on one side of the threshold, so their mean is too. Items and labels keep their own score.
        if not cause and isinstance(verdict, Result) and not (verdict.items or verdict.label):
            verdict = replace(verdict, score=fmean(vote.score for vote in cast))
        who = f"{verdict.judge}, asked because {cause}" if cause else verdict.judge
        decided: V = replace(
            verdict,
            reason="" if verdict.error else f"{who}: {verdict.reason}",
            error=verdict.error and f"{who}: {verdict.error}",
            cost=total_cost(vote.cost for vote in cast),
            judge=self.name_for(question.metric),
            votes=tuple(cast),
            snapshots=snapshots_of(cast),
        )
        return decided

    def _doubt(self, votes: Sequence[Result | Comparison | Planned]) -> str | None:
        """A planned vote counts as a doubt, so that an estimate allows for the strong judge."""
        if any(isinstance(vote, Planned) or vote.error for vote in votes):
            return "a cheap judge failed"
        sides: set[object] = set()
        for vote in without_planned(votes):
            if isinstance(vote, Comparison) and not vote.consistent:
                return "a cheap judge flipped with the order"
            if isinstance(vote, Result) and vote.label:  # Its score could tell whether it is the expected one.
                if vote.probability is not None and reaches(0.5 + self.margin, vote.probability):
                    return "a cheap judge was unsure of its label"
                sides.add(vote.label)
                continue
            if isinstance(vote, Result) and reaches(self.margin, abs((vote.score or 0) - vote.threshold)):
                return "a cheap score was near the threshold"
            sides.add(vote.passed if isinstance(vote, Result) else vote.winner)
        return "the cheap judges disagreed" if len(sides) > 1 else None

    def _described(self, names: list[str], with_margin: bool = False) -> str:
        margin = f" {self.margin:g}" if with_margin else ""
        return f"cascade{margin}({', '.join(sorted(names[:-1]))} > {names[-1]})"
