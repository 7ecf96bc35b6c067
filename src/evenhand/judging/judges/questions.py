"""What a judge is asked. A question knows how one voice answers it, and how several answers become one.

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
from evenhand.judging.judges.strategies import PanelVotes, Strategy, outright
from evenhand.judging.metrics.base import Metric
from evenhand.judging.results.pairs import Comparison, Round, Winner
from evenhand.judging.results.scores import Result, Score
from evenhand.llm.gateway import together

V = TypeVar("V")
_MEAN = Strategy("average")


class SingleVoter(Protocol):
    """A judge that is not made of others."""

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str: ...
    async def sample_score(self, metric: Metric, case: Case, sample: int) -> Outcome[Score]: ...
    async def sample_rounds(self, pair: Pair, sample: int) -> Sequence[Outcome[Round]]: ...


class Question(ABC, Generic[V]):
    """`V` is the verdict. It has an `error`, which is None unless the judgment failed."""

    metric: Metric | None

    @abstractmethod
    async def ask(self, voice: Any, sample: int) -> V | Planned: ...

    @abstractmethod
    def combine(self, strategy: Strategy, seats: Sequence[V | None], judge: str) -> V:
        """A panel's verdict. A seat is None if its judge was not needed."""

    def position(self, vote: V) -> float | None:
        """The vote as a number from 0 to 1, for `settled`."""
        return None

    def settled(self, strategy: Strategy, positions: PanelVotes) -> bool:
        """Whether the votes that are missing could no longer change the verdict."""
        return False


@dataclass(frozen=True, slots=True)
class ScoreQuestion(Question[Result]):
    metric: Metric
    case: Case
    threshold: float
    repeats: int = 1

    async def ask(self, voice: SingleVoter, sample: int) -> Result | Planned:
        samples = range(sample, sample + self.repeats)
        outcomes = without_planned(await together(voice.sample_score(self.metric, self.case, each) for each in samples))
        if len(outcomes) < self.repeats:
            return PLANNED
        cost, name = total_cost(outcome.cost for outcome in outcomes), voice.name_for(self.metric, self.case)
        verdicts = [outcome.value if isinstance(outcome, Answered) else outcome for outcome in outcomes]
        if self.repeats == 1:
            return self.result(verdicts[0], name, cost, outcomes)
        scores = [each for each in verdicts if isinstance(each, Score)]
        # Repeats are a panel of one judge: failed ones leave a score only if they could not have changed the verdict.
        mean = _MEAN.score([each.score if isinstance(each, Score) else None for each in verdicts], self.threshold)
        verdict: Score | Unscored
        if mean is None:
            cause = next(each.reason for each in verdicts if isinstance(each, Unscored))
            verdict = Unscored(f"{self.repeats - len(scores)} of {self.repeats} repeats failed. {cause}")
        else:
            verdict = replace(min(scores, key=lambda each: abs(each.score - mean)), score=mean)
        return replace(self.result(verdict, name, cost, outcomes), samples=tuple(each.score for each in scores))

    def result(self, verdict: Score | Unscored, judge: str, cost: Cost = 0.0, answers: Sequence[object] = ()) -> Result:
        origin = (self.metric.name, self.metric.version_for(self.case), judge, self.threshold)
        if isinstance(verdict, Unscored):
            return Result(None, None, "", verdict.reason, cost, *origin)
        passed = reaches(verdict.score, self.threshold)
        judged = (verdict.score, passed, verdict.reason, None, cost)
        result = Result(*judged, *origin, verdict.claims, no_claims=verdict.no_claims, items=verdict.items)
        return replace(result, snapshots=snapshots_of(answers), source_version=self.metric.source_version)

    def position(self, vote: Result) -> float | None:
        return vote.score

    def settled(self, strategy: Strategy, positions: PanelVotes) -> bool:
        return strategy.score(positions, self.threshold) is not None

    def combine(self, strategy: Strategy, seats: Sequence[Result | None], judge: str) -> Result:
        votes = tuple(vote for vote in seats if vote is not None)
        score = strategy.score([None if vote is None else vote.score for vote in seats], self.threshold)
        verdict: Score | Unscored
        if score is None:
            verdict = Unscored(failure(seats))
        else:
            answered = [vote for vote in votes if vote.score is not None]
            nearest = min(answered, key=lambda vote: abs((vote.score or 0) - score))
            tally = f"{sum(map(bool, votes))} of {len(seats)} judges passed it{absent(seats)}."
            reason = f"{tally} {nearest.judge}: {nearest.reason}"
            verdict = Score(score, reason, nearest.claims, nearest.no_claims, nearest.items)
        return replace(self.result(verdict, judge, total_cost(vote.cost for vote in votes), votes), votes=votes)


@dataclass(frozen=True)
class VotedQuestion(ScoreQuestion):
    """Its verdict is more than a number, so its repeats vote as a panel does."""

    async def ask(self, voice: SingleVoter, sample: int) -> Result | Planned:
        if self.repeats == 1:
            return await super().ask(voice, sample)
        once = replace(self, repeats=1)
        results = without_planned(await together(once.ask(voice, sample + each) for each in range(self.repeats)))
        if len(results) < self.repeats:
            return PLANNED
        scores = tuple(each.score for each in results if each.score is not None)
        return replace(self.combine(Strategy("average"), results, results[0].judge), votes=(), samples=scores)


@dataclass(frozen=True, slots=True)
class PairQuestion(Question[Comparison]):
    pair: Pair
    metric: None = None

    async def ask(self, voice: SingleVoter, sample: int) -> Comparison | Planned:
        outcomes = without_planned(await voice.sample_rounds(self.pair, sample))
        if len(outcomes) < 2:
            return PLANNED
        forward, swapped = [
            replace(each.value, cost=each.cost)
            if isinstance(each, Answered)
            else Round(None, "", each.reason, None, each.cost)
            for each in outcomes
        ]
        return replace(Comparison.of(forward, swapped, voice.name_for(None)), snapshots=snapshots_of(outcomes))

    def position(self, vote: Comparison) -> float | None:
        """Its share, if that also tells its winner. Any other vote could be anything, and so settles nothing."""
        return vote.share if vote.winner is not None and vote.winner.share == outright(vote.share) else None

    def settled(self, strategy: Strategy, positions: PanelVotes) -> bool:
        return strategy.share(positions) is not None

    def combine(self, strategy: Strategy, seats: Sequence[Comparison | None], judge: str) -> Comparison:
        votes = tuple(vote for vote in seats if vote is not None)
        winners = [vote.winner.share if vote is not None and vote.winner is not None else None for vote in seats]
        winner, share = (
            strategy.winner(winners),
            strategy.share([None if vote is None else vote.share for vote in seats]),
        )
        cost = total_cost(vote.cost for vote in votes)
        if winner is None or share is None:
            return Comparison(None, None, "", failure(seats), cost, judge, votes=votes)
        for_a, for_b, ties = (winners.count(each.share) for each in Winner)
        reason = f"{for_a} for a, {for_b} for b, {ties} for a tie{absent(seats)}."
        return Comparison(winner, share, reason, None, cost, judge, votes=votes, snapshots=snapshots_of(votes))


def absent(seats: Sequence[Result | Comparison | None]) -> str:
    failed = sum(vote is not None and vote.error is not None for vote in seats)
    spared = sum(vote is None for vote in seats)
    return (f"; {failed} gave no verdict" if failed else "") + (f"; {spared} not needed" if spared else "")


def failure(seats: Sequence[Result | Comparison | None]) -> str:
    errors = [f"{vote.judge}: {vote.error}" for vote in seats if vote is not None and vote.error]
    return f"{len(errors)} of {len(seats)} judges failed, and could have changed the verdict. {errors[0]}"
