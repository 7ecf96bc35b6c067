"""A panel of judges, which is itself a judge."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TypeVar

from evenhand.core.errors import InputError, JudgeError
from evenhand.core.outcomes import Unscored, total_cost
from evenhand.core.pairs import Comparison, Pair, Winner
from evenhand.core.scores import Case, Result, Scored
from evenhand.gateway import current_run, gather, together
from evenhand.judges.base import Judge, JudgeLike
from evenhand.judges.scorer import Scorer, checked_threshold, recorded_score, to_result
from evenhand.judges.strategies import Strategy, Votes, borda_points
from evenhand.metrics.base import JudgedMetric, Metric
from evenhand.metrics.registry import MetricLike

Vote = TypeVar("Vote", Result, Comparison)

SEAT_SAMPLES = 1000  # How far apart the sample numbers of one judge's seats are, to leave room for repeats.


class ConsensusJudge(Judge):
    """Several judges and a strategy. With `early_stop`, they are asked cheapest first until the verdict is settled.

    Each member is a judge, or the name of one.
    """

    def __init__(
        self,
        judges: Sequence[JudgeLike],
        strategy: str = "majority_vote",
        weights: Sequence[float] | None = None,
        threshold: float | None = None,
        trim_percent: float = 0.1,
        early_stop: bool = False,
        name: str | None = None,
    ) -> None:
        from evenhand.judges.names import resolve_judge  # A name can stand for a panel, so the two need each other.

        if isinstance(judges, str) or not judges:
            raise InputError("A panel needs a list of at least one judge.")
        if weights is not None and len(weights) != len(judges):
            raise InputError(f"There are {len(judges)} judges but {len(weights)} weights.")
        self.strategy = Strategy(strategy, None if weights is None else tuple(weights), trim_percent)
        self.judges = [resolve_judge(judge) for judge in judges]
        self.threshold = checked_threshold(threshold)
        self.early_stop = early_stop
        self.name = name or self._described([judge.name for judge in self.judges])
        # The same judge in two seats is sampled twice. Through the cache it would only echo itself.
        seen: Counter[str] = Counter()
        self._turns = []
        for judge in self.judges:
            self._turns.append(seen[judge.name])
            seen[judge.name] += 1

    @property
    def members(self) -> Sequence[Judge]:
        return self.judges

    def name_for(self, metric: Metric | None) -> str:
        return self._described([judge.name_for(metric) for judge in self.judges])

    def check(self, metric: Metric | None) -> None:
        if metric is not None and self.strategy.name == "borda_count":
            raise InputError("borda_count orders several outputs, so it works in rank and compare, not in score.")
        super().check(metric)

    async def assess(
        self, metric: JudgedMetric, case: Case, threshold: float, repeats: int = 1, sample: int = 0
    ) -> Result:
        votes, scores = await self._poll(
            lambda judge, offset: judge.assess(metric, case, threshold, repeats, sample + offset),
            lambda vote: vote.score,
            lambda scores: self.strategy.score(scores, threshold) is not None,
        )
        score = self.strategy.score(scores, threshold)
        verdict: Scored | Unscored
        if score is None:
            verdict = Unscored(self._failure(votes))
        else:
            nearest = min(
                (vote for vote in votes if vote.score is not None), key=lambda vote: abs((vote.score or 0) - score)
            )
            tally = f"{sum(map(bool, votes))} of {len(self.judges)} judges passed it{self._absent(votes)}."
            verdict = Scored(score, f"{tally} {nearest.judge}: {nearest.reason}", nearest.claims)
        result = to_result(verdict, total_cost(vote.cost for vote in votes), metric, self.name_for(metric), threshold)
        return replace(result, votes=tuple(votes))

    async def contest(self, pair: Pair, sample: int = 0) -> Comparison:
        votes, shares = await self._poll(
            lambda judge, offset: judge.contest(pair, sample + offset),
            lambda vote: None if vote.winner is None else vote.winner.share,
            lambda shares: self.strategy.winner(shares) is not None,
        )
        winner = self.strategy.winner(shares)
        for_a, for_b, ties = (shares.count(each.share) for each in Winner)
        return Comparison(
            winner,
            reason=f"{for_a} for a, {for_b} for b, {ties} for a tie{self._absent(votes)}." if winner else "",
            error=None if winner else self._failure(votes),
            cost=total_cost(vote.cost for vote in votes),
            judge=self.name_for(None),
            votes=tuple(votes),
        )

    async def merits(self, metric: MetricLike, cases: Sequence[Case]) -> list[float]:
        if self.strategy.name != "borda_count":
            # An order needs whole scores, which stopping at pass or fail does not give.
            return await Judge.merits(self._in_full(), metric, cases)
        scorers = [Scorer(judge, metric, self.threshold) for judge in self._in_full().judges]
        for case in cases:
            scorers[0].metric.check(case)
        ballots = await together(gather(cases, partial(recorded_score, scorer)) for scorer in scorers)
        points = borda_points([[result.score for result in ballot] for ballot in ballots])
        if points is None:
            cause = next(f"{each.judge}: {each.error}" for ballot in ballots for each in ballot if each.error)
            raise JudgeError(f"Judgments failed that could have changed the order. {cause}")
        return points

    def _in_full(self) -> "ConsensusJudge":
        whole = copy(self)
        whole.early_stop = False
        whole.judges = [judge._in_full() if isinstance(judge, ConsensusJudge) else judge for judge in self.judges]
        return whole

    async def _poll(
        self,
        ask: Callable[[Judge, int], Awaitable[Vote]],
        value: Callable[[Vote], float | None],
        settled: Callable[[Votes], bool],
    ) -> tuple[list[Vote], list[float | None]]:
        """The votes cast, in seat order, and every seat's value."""
        waiting = list(range(len(self.judges)))
        # An estimate must allow for every judge, since it cannot know the first ones' answers.
        early = self.early_stop and not current_run().dry_run
        if early:
            waiting.sort(key=lambda seat: self.judges[seat].unit_cost())
        votes: dict[int, Vote] = {}
        values: list[float | None] = [None] * len(self.judges)
        while waiting and not (votes and settled(values)):
            count = _fewest_that_could_settle(values, waiting, settled) if early else len(waiting)
            seats, waiting = waiting[:count], waiting[count:]
            cast = await together(ask(self.judges[seat], self._turns[seat] * SEAT_SAMPLES) for seat in seats)
            for seat, vote in zip(seats, cast, strict=True):
                votes[seat], values[seat] = vote, value(vote)
        return [votes[seat] for seat in sorted(votes)], values

    def _described(self, names: Sequence[str]) -> str:
        if weights := self.strategy.weights:
            names = [f"{name}={weight / sum(weights):.3g}" for name, weight in zip(names, weights, strict=True)]
        trim = f" {self.strategy.trim_percent:g}" if self.strategy.name == "trimmed_mean" else ""
        return f"{self.strategy.name}{trim}({', '.join(sorted(names))})"

    def _absent(self, votes: Sequence[Vote]) -> str:
        failed, spared = sum(vote.error is not None for vote in votes), len(self.judges) - len(votes)
        return (f"; {failed} gave no verdict" if failed else "") + (f"; {spared} not needed" if spared else "")

    def _failure(self, votes: Sequence[Vote]) -> str:
        errors = [f"{vote.judge}: {vote.error}" for vote in votes if vote.error]
        return f"{len(errors)} of {len(self.judges)} judges failed, and could have changed the verdict. {errors[0]}"


def _fewest_that_could_settle(values: Votes, waiting: list[int], settled: Callable[[Votes], bool]) -> int:
    """That many are needed whatever they say, so they are asked at once."""
    for count in range(1, len(waiting)):
        for answer in (0.0, 0.5, 1.0):
            if settled([answer if seat in waiting[:count] else value for seat, value in enumerate(values)]):
                return count
    return len(waiting)
