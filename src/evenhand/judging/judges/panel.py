"""A panel: several judges whose votes make one verdict. It is itself a judge."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial

from evenhand.core.errors import InputError, JudgeError
from evenhand.core.outcomes import PLANNED, Planned
from evenhand.data.case import Case
from evenhand.judging.judges.base import Judge, Scorer, validate_threshold
from evenhand.judging.judges.questions import Question, V
from evenhand.judging.judges.strategies import PanelVotes, Strategy, borda_points
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.registry import MetricLike
from evenhand.llm.gateway import together


class Panel(Judge):
    """A judge that asks its members and combines their votes by a strategy. Users make one with `ConsensusJudge`."""

    def __init__(
        self,
        members: Sequence[Judge],
        *,
        strategy: Strategy,
        threshold: float | None,
        early_stop: bool,
        name: str | None,
    ) -> None:
        self.members = members
        self.strategy = strategy
        self.threshold = validate_threshold(threshold)
        self.early_stop = early_stop
        self.name = name or self._name_from([judge.name for judge in members])

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str:
        return self._name_from([judge.name_for(metric) for judge in self.members])

    def check(self, metric: Metric | None) -> None:
        if metric is not None and self.strategy.name == "borda_count":
            raise InputError("borda_count orders several outputs, so it works in rank and compare, not in score.")
        super().check(metric)

    async def decide(self, question: Question[V], sample: int = 0) -> V | Planned:
        """Ask every member or, with `early_stop`, the cheapest first until the verdict is settled.

        In a dry run no vote settles anything, so an estimate allows for every member that could be needed.
        """
        waiting = list(range(len(self.members)))
        if self.early_stop:
            waiting.sort(key=lambda index: self.members[index].unit_cost())
        votes: list[V | None] = [None] * len(waiting)
        values: list[float | None] = [None] * len(waiting)
        is_settled = partial(question.is_settled, self.strategy)
        any_planned = False
        while waiting:
            count = _fewest_that_could_settle(values, waiting, is_settled) if self.early_stop else len(waiting)
            asked, waiting = waiting[:count], waiting[count:]
            answers = await together(self._ask_member(index, question, sample) for index in asked)
            for index, vote in zip(asked, answers, strict=True):
                if isinstance(vote, Planned):
                    any_planned = True
                else:
                    votes[index], values[index] = vote, question.vote_value(vote)
            if waiting and is_settled(values):
                break
        if any_planned:
            return PLANNED
        return question.combine(self.strategy, votes, self.name_for(question.metric))

    async def ranking_scores(self, metric: MetricLike, cases: Sequence[Case]) -> list[float]:
        """Return the panel's scores or, for `borda_count`, each case's points from the members' own orders."""
        panel = without_early_stop(self)
        if self.strategy.name != "borda_count":
            return await Judge.ranking_scores(panel, metric, cases)
        scorers = [Scorer(judge, metric, self.threshold) for judge in panel.members]
        ballots = await together(scorer.score_and_record_all(cases) for scorer in scorers)
        points = borda_points([[result.score for result in ballot] for ballot in ballots])
        if points is None:
            cause = next(f"{each.judge}: {each.error}" for ballot in ballots for each in ballot if each.error)
            raise JudgeError(f"Judgments failed that could have changed the order. {cause}")
        return points

    def _name_from(self, member_names: Sequence[str]) -> str:
        """Return a name that changes with anything that could change a verdict, but not with the members' order."""
        if weights := self.strategy.weights:
            weighted = zip(member_names, weights, strict=True)
            member_names = [f"{name}={weight / sum(weights):.3g}" for name, weight in weighted]
        trim = f" {self.strategy.trim_percent:g}" if self.strategy.name == "trimmed_mean" else ""
        return f"{self.strategy.name}{trim}({', '.join(sorted(member_names))})"


def without_early_stop(judge: Judge) -> Judge:
    """Return a judge whose panels ask every member. An order needs exact scores, and not only pass or fail."""
    if not judge.members:
        return judge
    exact = copy(judge)
    exact.members = [without_early_stop(member) for member in judge.members]
    if isinstance(exact, Panel):
        exact.early_stop = False
    return exact


def _fewest_that_could_settle(values: PanelVotes, waiting: list[int], is_settled: Callable[[PanelVotes], bool]) -> int:
    """Return how many of the waiting members are needed even if they all agree. That many are asked at once."""
    for count in range(1, len(waiting)):
        for answer in (0.0, 0.5, 1.0):
            if is_settled([answer if index in waiting[:count] else value for index, value in enumerate(values)]):
                return count
    return len(waiting)
