"""A cascade: cheap judges that hand their doubtful cases to a strong one."""

import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.outcomes import PLANNED, Planned, reaches, snapshots_of, total_cost, without_planned
from evenhand.data.case import Case
from evenhand.judging.judges.aligned import AlignedJudge
from evenhand.judging.judges.base import Judge, validate_threshold
from evenhand.judging.judges.panel import without_early_stop
from evenhand.judging.judges.questions import PairQuestion, Question, V
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.registry import MetricLike
from evenhand.judging.results.pairs import Comparison
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import current_run, together

MARGIN = 0.1
DOUBTFUL = 0.7
"""A decision model's verdict is in doubt up to this confidence, however far its score is from the pass mark."""


class Cascade(Judge):
    """A judge that asks its last member only when the others are in doubt. Users make one with `CascadeJudge`.

    It answers scores and pairs, but not the questions of a conversation's checklist. With an `agreement` it asks only
    its last member, unless a job fits it to its rows and corrects its figures (`jobs/cascade/scoring.py`).
    """

    def __init__(
        self,
        members: Sequence[Judge],
        *,
        margin: float,
        threshold: float | None,
        name: str | None,
        agreement: float | None = None,
    ) -> None:
        if len(members) < 2:
            raise InputError("A cascade needs at least one cheap judge.")
        if not (isinstance(margin, int | float) and 0 <= margin <= 1):
            raise InputError(f"A margin must be from 0 to 1, as scores are, not {margin!r}.")
        if agreement is not None and not 0 < agreement < 1:
            raise InputError(f"`agreement` is a share of the rows between 0 and 1, such as 0.95, not {agreement!r}.")
        if agreement is not None and margin != MARGIN:
            raise InputError("A cascade with an `agreement` finds its own cut, so it takes no `margin`.")
        self.members = members
        self.agreement = agreement
        self.margin = margin
        self.threshold = members[-1].threshold if threshold is None else validate_threshold(threshold)
        self.name = name or self._name_from([judge.name for judge in members], with_margin=False)

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str:
        return self._name_from([judge.name_for(metric) for judge in self.members], with_margin=metric is not None)

    def check(self, metric: Metric | None) -> None:
        if current_run().prefetched is not None:
            raise InputError("A cascade cannot go with --batch, which would pay the strong judge for every case.")
        super().check(metric)

    async def decide(self, question: Question[V], sample: int = 0) -> V | Planned:
        """Return the deciding judge's verdict under the cascade's name, with every vote and their whole cost."""
        strong, question = len(self.members) - 1, self._with_strong_judges_criteria(question)
        votes: list[Any] = []
        if self.agreement is None:
            votes = await together(self._ask_member(index, question, sample) for index in range(strong))
        doubt = self._doubt_in(votes)
        if doubt or not votes:
            votes.append(await self._ask_member(strong, question, sample))
        if any(isinstance(vote, Planned) for vote in votes):
            return PLANNED
        if doubt:
            verdict = votes[-1]
            source = f"{verdict.judge}, asked because {doubt}"
        else:
            verdict = agreed_verdict(votes) if self.agreement is None else votes[-1]
            source = verdict.judge
        decided: V = replace(
            verdict,
            reason="" if verdict.error else f"{source}: {verdict.reason}",
            error=f"{source}: {verdict.error}" if verdict.error else None,
            cost=total_cost(vote.cost for vote in votes),
            judge=self.name_for(question.metric),
            votes=tuple(votes),
            snapshots=snapshots_of(votes),
        )
        return decided

    async def ranking_scores(self, metric: MetricLike, cases: Sequence[Case]) -> list[float]:
        return await Judge.ranking_scores(without_early_stop(self), metric, cases)

    def _with_strong_judges_criteria(self, question: Question[Any]) -> Question[Any]:
        """Return a pair with the criteria that the strong judge was aligned on, so that all answer one question."""
        strong = self.members[-1]
        while isinstance(strong, Cascade):
            strong = strong.members[-1]
        if isinstance(question, PairQuestion) and isinstance(strong, AlignedJudge) and not question.pair.criteria:
            return PairQuestion(replace(question.pair, criteria=strong.subject.criteria))
        return question

    def _doubt_in(self, votes: Sequence[Result | Comparison | Planned]) -> str | None:
        """Return why the cheap judges' votes are not enough, or None if they are.

        A dry run's vote counts as a doubt, so that an estimate allows for the strong judge.
        """
        if any(isinstance(vote, Planned) or vote.error for vote in votes):
            return "a cheap judge failed"
        verdicts: set[object] = set()
        for vote in without_planned(votes):
            if is_unsure(vote):
                return "a cheap judge was unsure"
            if isinstance(vote, Comparison):
                if not vote.consistent:
                    return "a cheap judge flipped with the order"
                verdicts.add(vote.winner)
            elif vote.label:  # Its score is not looked at, because that would tell whether it is the expected label.
                if vote.probability is not None and reaches(0.5 + self.margin, vote.probability):
                    return "a cheap judge was unsure of its label"
                verdicts.add(vote.label)
            else:
                if reaches(self.margin, abs((vote.score or 0) - vote.threshold)):
                    return "a cheap score was near the threshold"
                verdicts.add(vote.passed)
        return "the cheap judges disagreed" if len(verdicts) > 1 else None

    def _name_from(self, member_names: list[str], *, with_margin: bool) -> str:
        *cheap, strong = member_names
        margin = f" {self.margin:g}" if with_margin else ""
        if self.agreement is not None:
            margin = f" {100 * self.agreement:g}%"
        return f"cascade{margin}({', '.join(sorted(cheap))} > {strong})"


def names_a_fitted_cascade(judge: str) -> bool:
    """Return whether the judge's name in a stored result is, or holds, that of a cascade with an `agreement`."""
    return re.search(r"\bcascade [\d.]+%\(", judge) is not None


def is_unsure(verdict: Result | Comparison, threshold: float | None = None) -> bool:
    """Return whether a decision model is too unsure of a verdict for a cascade to keep it, at any given pass mark."""
    confidence = verdict.confidence
    if threshold is not None and isinstance(verdict, Result) and verdict.decision:
        confidence = verdict.decision.confidence_at(threshold)
    return confidence is not None and reaches(DOUBTFUL, confidence)


def agreed_verdict(votes: Sequence[Any]) -> Any:
    """Return the first of votes that agree. A plain score becomes their mean, which is on the same side of the mark."""
    first = votes[0]
    if isinstance(first, Result) and not first.items and not first.label:
        return replace(first, score=fmean(vote.score for vote in votes))
    return first
