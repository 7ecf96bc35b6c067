"""What every judge can do. A kind of judge implements `assess` and `contest`; the rest is written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from evenhand.core.errors import InputError, JudgeError
from evenhand.core.pairs import Comparison, Pair, Winner
from evenhand.core.scores import Case, Result
from evenhand.core.text import as_text, excerpt
from evenhand.gateway import blocking, current_run, gather
from evenhand.judges.scorer import Scorer, recorded_score
from evenhand.metrics.base import JudgedMetric, Metric
from evenhand.metrics.pairwise import PURPOSE, pair_version
from evenhand.metrics.registry import MetricLike

T = TypeVar("T")


class Judge(ABC):
    name: str
    threshold: float | None = None
    """The judge's own pass mark. A call's comes before it, and the setting after."""

    @property
    def members(self) -> Sequence["Judge"]:
        return ()

    @property
    def models(self) -> list[str]:
        """The ids of all the models behind this judge."""
        return [model for member in self.members for model in member.models]

    def name_for(self, metric: Metric | None) -> str:
        """The name that results carry: for a metric or, with None, for pairs. It names the models used."""
        return self.name

    def check(self, metric: Metric | None) -> None:
        """Raise, before any call, if this judge cannot score the metric or, with None, compare."""
        for member in self.members:
            member.check(metric)

    def unit_cost(self) -> float:
        """Dollars for a typical call, to tell cheap judges from dear ones."""
        return sum(member.unit_cost() for member in self.members)

    @abstractmethod
    async def assess(
        self, metric: JudgedMetric, case: Case, threshold: float, repeats: int = 1, sample: int = 0
    ) -> Result:
        """Score a case that has been checked, from the samples numbered `sample` on. It is not recorded."""

    @abstractmethod
    async def contest(self, pair: Pair, sample: int = 0) -> Comparison:
        """Compare two outputs that differ, in both orders. It is not recorded."""

    async def ascore(
        self,
        metric: MetricLike,
        output: Any = None,
        input: Any = None,
        context: Any = None,
        expected: Any = None,
        *,
        trajectory: Any = None,
        threshold: float | None = None,
        repeats: int = 1,
    ) -> Result:
        """Score one output. If the judge fails, the result has an `error` and no score."""
        case = Case(output, input, context, expected, trajectory)
        return await recorded_score(Scorer(self, metric, threshold, repeats), case)

    async def acompare(self, question: Any, output_a: Any, output_b: Any, *, criteria: str | None = None) -> Comparison:
        """Judge a pair in both orders. An output wins only if it wins in both."""
        return await recorded_comparison(self, make_pair(question, output_a, output_b, criteria))

    async def arank(
        self, metric: MetricLike, outputs: Sequence[T], input: Any = None, context: Any = None, expected: Any = None
    ) -> list[T]:
        """The outputs, best first; equals keep their order. Raises `JudgeError` if the order is not known."""
        if isinstance(outputs, str):
            raise InputError("`outputs` must be a list of outputs, not one text.")
        outputs = list(outputs)
        merits = await self.merits(metric, [Case(output, input, context, expected) for output in outputs])
        return [outputs[place] for place in sorted(range(len(outputs)), key=lambda place: -merits[place])]

    async def merits(self, metric: MetricLike, cases: Sequence[Case]) -> list[float]:
        """A number to sort each case by."""
        scorer = Scorer(self, metric)
        for case in cases:
            scorer.metric.check(case)
        merits = []
        for number, result in enumerate(await gather(cases, lambda case: recorded_score(scorer, case)), start=1):
            if result.score is None:
                raise JudgeError(f"Output {number} is unscored, so there is no order. {result.error}")
            merits.append(round(result.score, 9))
        return merits

    score = blocking(ascore)
    compare = blocking(acompare)
    rank = blocking(arank)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


JudgeLike = Judge | str | Callable[..., Any]
"""A judge, its name, or a function of (question, first, second)."""


def make_pair(question: Any, output_a: Any, output_b: Any, criteria: str | None = None) -> Pair:
    if output_a is None or output_b is None:
        raise InputError("A comparison needs two outputs, and one is None.")
    return Pair(as_text("" if question is None else question), as_text(output_a), as_text(output_b), criteria)


async def judge_pair(judge: Judge, pair: Pair, sample: int = 0) -> Comparison:
    if pair.output_a == pair.output_b:
        return Comparison(Winner.TIE, "The outputs are identical.", None, 0.0, judge.name_for(None))
    return await judge.contest(pair, sample)


async def recorded_comparison(judge: Judge, pair: Pair, **labels: object) -> Comparison:
    judge.check(None)
    run = current_run()
    place = run.place(PURPOSE)
    comparison = await judge_pair(judge, pair)
    if run.dry_run and comparison.error:  # So that the code being estimated goes on to its next call.
        return replace(comparison, winner=Winner.A, error=None)
    shown = {"prompt": pair.question, "output_a": pair.output_a, "output_b": pair.output_b}
    details = {name: excerpt(text) for name, text in shown.items()} | {"metric_version": pair_version(pair)}
    run.record("comparison", place | labels | comparison.to_dict() | details)
    await run.saved()
    return comparison
