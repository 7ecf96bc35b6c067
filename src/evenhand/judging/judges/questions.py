"""The questions that judges answer. Each knows how one judge answers it, and how several answers become one.

So a panel or a cascade is written once for all kinds of question, and a new kind works with every judge.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

from evenhand.core.outcomes import (
    PLANNED,
    Answered,
    Cost,
    Outcome,
    Planned,
    Unscored,
    reaches,
    snapshots_of,
    total_cost,
    without_planned,
)
from evenhand.data.case import Case, Pair
from evenhand.judging.judges.strategies import PanelVotes, Strategy, partial_win_as_tie
from evenhand.judging.metrics.base import Metric
from evenhand.judging.results.pairs import Comparison, Round, Winner
from evenhand.judging.results.scores import Result, Score
from evenhand.llm.gateway import together

V = TypeVar("V")
_AVERAGE = Strategy("average")


class SingleVoter(Protocol):
    """What a question needs of a judge that is not made of others. `SingleJudge` documents the methods."""

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str: ...
    async def sample_score(self, metric: Metric, case: Case, sample: int) -> Outcome[Score]: ...
    async def sample_rounds(self, pair: Pair, sample: int) -> Sequence[Outcome[Round]]: ...


class Question(ABC, Generic[V]):
    """Something that a judge is asked. `V` is the type of its verdict, whose `error` is None unless it failed."""

    metric: Metric | None
    """The metric that it belongs to, or None for a pair."""

    @abstractmethod
    async def ask(self, voter: Any, sample: int, /) -> V | Planned:
        """Put the question to one judge that is not made of others, starting at this sample number."""

    @abstractmethod
    def combine(self, strategy: Strategy, votes: Sequence[V | None], judge: str, /) -> V:
        """Return a panel's verdict under the name `judge`. A vote is None if its member was not needed."""

    def vote_value(self, vote: V) -> float | None:
        """Return a vote as a number for `is_settled`, or None if it settles nothing."""
        return None

    def is_settled(self, strategy: Strategy, values: PanelVotes) -> bool:
        """Return whether the votes that are missing could no longer change the verdict."""
        return False


@dataclass(frozen=True, slots=True)
class ScoreQuestion(Question[Result]):
    """The question of how a case scores on a metric. Repeats and panels combine the scores as numbers."""

    metric: Metric
    case: Case
    threshold: float
    repeats: int = 1

    async def ask(self, voter: SingleVoter, sample: int, /) -> Result | Planned:
        samples = range(sample, sample + self.repeats)
        outcomes = without_planned(await together(voter.sample_score(self.metric, self.case, each) for each in samples))
        if len(outcomes) < self.repeats:
            return PLANNED
        cost = total_cost(outcome.cost for outcome in outcomes)
        judge = voter.name_for(self.metric, self.case)
        verdicts = [outcome.value if isinstance(outcome, Answered) else outcome for outcome in outcomes]
        if self.repeats == 1:
            return self.result(verdicts[0], judge, cost, outcomes)
        result = self.result(self._mean_of(verdicts), judge, cost, outcomes)
        return replace(result, samples=tuple(each.score for each in verdicts if isinstance(each, Score)))

    def result(self, verdict: Score | Unscored, judge: str, cost: Cost = 0.0, answers: Sequence[object] = ()) -> Result:
        """Hold a verdict to the pass mark. `answers` are the outcomes or votes behind it, which name the snapshots."""
        if isinstance(verdict, Unscored):
            return Result(
                score=None,
                passed=None,
                reason="",
                error=verdict.reason,
                cost=cost,
                metric=self.metric.name,
                metric_version=self.metric.version_for(self.case),
                source_version=self.metric.source_version,
                judge=judge,
                threshold=self.threshold,
            )
        confidence = verdict.confidence_at(self.threshold)
        return Result(
            score=verdict.score,
            passed=reaches(verdict.score, self.threshold),
            reason=verdict.reason,
            error=None,
            cost=cost,
            metric=self.metric.name,
            metric_version=self.metric.version_for(self.case),
            source_version=self.metric.source_version,
            judge=judge,
            threshold=self.threshold,
            claims=verdict.claims,
            no_claims=verdict.no_claims,
            items=verdict.items,
            probabilities=verdict.probabilities,
            confidence=confidence,
            decision=None if confidence is None else verdict,
            snapshots=snapshots_of(answers),
        )

    def vote_value(self, vote: Result) -> float | None:
        return vote.score

    def is_settled(self, strategy: Strategy, values: PanelVotes) -> bool:
        return strategy.score(values, self.threshold) is not None

    def combine(self, strategy: Strategy, votes: Sequence[Result | None], judge: str, /) -> Result:
        return self.panel_result(self.panel_score(strategy, votes), votes, judge)

    def panel_score(self, strategy: Strategy, votes: Sequence[Result | None]) -> Score | Unscored:
        """Return the strategy's score, with the reason and details of the member whose score is nearest to it."""
        score = strategy.score([None if vote is None else vote.score for vote in votes], self.threshold)
        if score is None:
            return Unscored(describe_failures(votes))
        answered = [vote for vote in votes if vote is not None and vote.score is not None]
        nearest = min(answered, key=lambda vote: abs((vote.score or 0) - score))
        passes = sum(vote.passed is True for vote in answered)
        tally = f"{passes} of {len(votes)} judges passed it{describe_missing(votes)}."
        return Score(
            score,
            f"{tally} {nearest.judge}: {nearest.reason}",
            claims=nearest.claims,
            no_claims=nearest.no_claims,
            items=nearest.items,
        )

    def panel_result(self, verdict: Score | Unscored, votes: Sequence[Result | None], judge: str) -> Result:
        """Return a panel's verdict as a result, with the votes that were cast and their whole cost."""
        cast = tuple(vote for vote in votes if vote is not None)
        result = self.result(verdict, judge, total_cost(vote.cost for vote in cast), cast)
        known = [vote.confidence for vote in cast if vote.confidence is not None and not result.error]
        return replace(result, votes=cast, confidence=min(known, default=None))

    def _mean_of(self, repeats: Sequence[Score | Unscored]) -> Score | Unscored:
        """Return the mean, with the nearest repeat's reason, unless those that failed could change pass or fail."""
        mean = _AVERAGE.score([each.score if isinstance(each, Score) else None for each in repeats], self.threshold)
        if mean is None:
            failures = [each for each in repeats if isinstance(each, Unscored)]
            return Unscored(f"{len(failures)} of {len(repeats)} repeats failed. {failures[0].reason}")
        scores = [each for each in repeats if isinstance(each, Score)]
        known = [sure for each in scores if (sure := each.confidence_at(self.threshold)) is not None]
        nearest = min(scores, key=lambda each: abs(each.score - mean))
        return replace(nearest, score=mean, distribution=(), confidence=min(known, default=None))


@dataclass(frozen=True)
class VotedQuestion(ScoreQuestion):
    """A question whose verdict is more than a number, such as a label. Its repeats vote as a panel's members do."""

    async def ask(self, voter: SingleVoter, sample: int, /) -> Result | Planned:
        if self.repeats == 1:
            return await super().ask(voter, sample)
        once = replace(self, repeats=1)
        results = without_planned(await together(once.ask(voter, sample + each) for each in range(self.repeats)))
        if len(results) < self.repeats:
            return PLANNED
        combined = self.combine(_AVERAGE, results, results[0].judge)
        return replace(combined, votes=(), samples=tuple(each.score for each in results if each.score is not None))


@dataclass(frozen=True, slots=True)
class PairQuestion(Question[Comparison]):
    """The question of which of two outputs is better. Each judge is asked in both orders."""

    pair: Pair
    metric: None = None

    async def ask(self, voter: SingleVoter, sample: int, /) -> Comparison | Planned:
        outcomes = without_planned(await voter.sample_rounds(self.pair, sample))
        if len(outcomes) < 2:
            return PLANNED
        forward, swapped = map(_as_round, outcomes)
        return replace(Comparison.of(forward, swapped, voter.name_for(None)), snapshots=snapshots_of(outcomes))

    def vote_value(self, vote: Comparison) -> float | None:
        """Return the vote's share, unless its winner does not follow from that, as when it comes from probabilities."""
        if vote.winner is None or vote.winner.share != partial_win_as_tie(vote.share):
            return None
        return vote.share

    def is_settled(self, strategy: Strategy, values: PanelVotes) -> bool:
        return strategy.share(values) is not None

    def combine(self, strategy: Strategy, votes: Sequence[Comparison | None], judge: str, /) -> Comparison:
        cast = tuple(vote for vote in votes if vote is not None)
        cost = total_cost(vote.cost for vote in cast)
        winners = [None if vote is None else vote.winner for vote in votes]
        winner = strategy.winner([None if each is None else each.share for each in winners])
        share = strategy.share([None if vote is None else vote.share for vote in votes])
        if winner is None or share is None:
            error = describe_failures(votes)
            return Comparison(winner=None, share=None, reason="", error=error, cost=cost, judge=judge, votes=cast)
        for_a, for_b, ties = winners.count(Winner.A), winners.count(Winner.B), winners.count(Winner.TIE)
        return Comparison(
            winner=winner,
            share=share,
            reason=f"{for_a} for a, {for_b} for b, {ties} for a tie{describe_missing(votes)}.",
            error=None,
            cost=cost,
            judge=judge,
            votes=cast,
            snapshots=snapshots_of(cast),
        )


def describe_missing(votes: Sequence[Result | Comparison | None]) -> str:
    """Return the end of a tally that counts the members which failed or were not asked, or "" if there are none."""
    failed = sum(vote is not None and vote.error is not None for vote in votes)
    not_asked = sum(vote is None for vote in votes)
    text = ""
    if failed:
        text += f"; {failed} unscored"
    if not_asked:
        text += f"; {not_asked} not needed"
    return text


def describe_failures(votes: Sequence[Result | Comparison | None]) -> str:
    """Return the error of a panel that has no verdict because members failed. It gives the first member's cause."""
    errors = [f"{vote.judge}: {vote.error}" for vote in votes if vote is not None and vote.error]
    return f"{len(errors)} of {len(votes)} judges failed, and could have changed the verdict. {errors[0]}"


def _as_round(outcome: Answered[Round] | Unscored) -> Round:
    if isinstance(outcome, Unscored):
        return Round(slot=None, error=outcome.reason, cost=outcome.cost)
    return replace(outcome.value, cost=outcome.cost)
