"""A panel of judges, which is itself a judge."""

from collections.abc import Callable, Sequence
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
    def __init__(
        self, members: Sequence[Judge], strategy: Strategy, threshold: float | None, early_stop: bool, name: str | None
    ) -> None:
        self.members = members
        self.strategy = strategy
        self.threshold = validate_threshold(threshold)
        self.early_stop = early_stop
        self.name = name or self._described([judge.name for judge in members])

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str:
        return self._described([judge.name_for(metric) for judge in self.members])

    def check(self, metric: Metric | None) -> None:
        if metric is not None and self.strategy.name == "borda_count":
            raise InputError("borda_count orders several outputs, so it works in rank and compare, not in score.")
        super().check(metric)

    async def decide(self, question: Question[V], sample: int = 0) -> V | Planned:
        """A planned vote settles nothing, so an estimate allows for every judge that could be needed."""
        waiting = list(range(len(self.members)))
        if self.early_stop:
            waiting.sort(key=lambda seat: self.members[seat].unit_cost())
        votes: list[V | None] = [None] * len(waiting)
        positions: list[float | None] = [None] * len(waiting)
        settled, planned = partial(question.settled, self.strategy), False
        while waiting and not (len(waiting) < len(votes) and settled(positions)):
            count = _fewest_that_could_settle(positions, waiting, settled) if self.early_stop else len(waiting)
            seats, waiting = waiting[:count], waiting[count:]
            cast = await together(self.ask_seat(seat, question, sample) for seat in seats)
            for seat, vote in zip(seats, cast, strict=True):
                if isinstance(vote, Planned):
                    planned = True
                else:
                    votes[seat], positions[seat] = vote, question.position(vote)
        return PLANNED if planned else question.combine(self.strategy, votes, self.name_for(question.metric))

    async def sort_keys(self, metric: MetricLike, cases: Sequence[Case]) -> list[float]:
        whole = _in_full(self)  # An order needs whole scores, which stopping at pass or fail does not give.
        if self.strategy.name != "borda_count":
            return await Judge.sort_keys(whole, metric, cases)
        scorers = [Scorer(judge, metric, self.threshold) for judge in whole.members]
        ballots = await together(scorer.all_recorded(cases) for scorer in scorers)
        points = borda_points([[result.score for result in ballot] for ballot in ballots])
        if points is None:
            cause = next(f"{each.judge}: {each.error}" for ballot in ballots for each in ballot if each.error)
            raise JudgeError(f"Judgments failed that could have changed the order. {cause}")
        return points

    def _described(self, names: Sequence[str]) -> str:
        if weights := self.strategy.weights:
            names = [f"{name}={weight / sum(weights):.3g}" for name, weight in zip(names, weights, strict=True)]
        trim = f" {self.strategy.trim_percent:g}" if self.strategy.name == "trimmed_mean" else ""
        return f"{self.strategy.name}{trim}({', '.join(sorted(names))})"


def _in_full(judge: Judge) -> Judge:
    if not isinstance(judge, Panel):
        return judge
    return Panel(list(map(_in_full, judge.members)), judge.strategy, judge.threshold, False, judge.name)


def _fewest_that_could_settle(values: PanelVotes, waiting: list[int], settled: Callable[[PanelVotes], bool]) -> int:
    """That many are needed whatever they say, so they are asked at once."""
    for count in range(1, len(waiting)):
        for answer in (0.0, 0.5, 1.0):
            if settled([answer if seat in waiting[:count] else value for seat, value in enumerate(values)]):
                return count
    return len(waiting)
