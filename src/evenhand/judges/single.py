"""A judge that is one voice: it samples a score, and looks at a pair once from each side."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from evenhand.core.calls import UnusableReply
from evenhand.core.errors import InputError
from evenhand.core.outcomes import Answered, Unscored, total_cost
from evenhand.core.pairs import Comparison, Pair, Round, Slot, Winner, resolve
from evenhand.core.scores import Case, Result, Scored
from evenhand.gateway import together
from evenhand.judges.base import Judge
from evenhand.judges.scorer import call_function, to_result
from evenhand.judges.strategies import Strategy
from evenhand.metrics.base import JudgedMetric, Metric
from evenhand.metrics.pairwise import slot_in

_MEAN = Strategy("average")


class SingleJudge(Judge):
    @abstractmethod
    async def sample_score(self, metric: JudgedMetric, case: Case, sample: int) -> Answered[Scored] | Unscored: ...

    @abstractmethod
    async def look(self, pair: Pair, sample: int) -> Round:
        """One round, with output a in slot A."""

    async def assess(
        self, metric: JudgedMetric, case: Case, threshold: float, repeats: int = 1, sample: int = 0
    ) -> Result:
        outcomes = await together(self.sample_score(metric, case, sample + extra) for extra in range(repeats))
        cost = total_cost(outcome.cost for outcome in outcomes)
        name = self.name_for(metric)
        if repeats == 1:
            only = outcomes[0]
            return to_result(only.value if isinstance(only, Answered) else only, cost, metric, name, threshold)

        scored = [outcome.value for outcome in outcomes if isinstance(outcome, Answered)]
        # Repeats are a panel of one judge: failed ones leave a score only if they could not have changed the verdict.
        mean = _MEAN.score([each.value.score if isinstance(each, Answered) else None for each in outcomes], threshold)
        verdict: Scored | Unscored
        if mean is None:
            cause = next(outcome.reason for outcome in outcomes if isinstance(outcome, Unscored))
            verdict = Unscored(f"{repeats - len(scored)} of {repeats} repeats failed. {cause}")
        else:
            verdict = replace(min(scored, key=lambda each: abs(each.score - mean)), score=mean)
        return replace(to_result(verdict, cost, metric, name, threshold), samples=tuple(each.score for each in scored))

    async def contest(self, pair: Pair, sample: int = 0) -> Comparison:
        forward, swapped = await together(self.look(shown, sample) for shown in (pair, pair.swapped()))
        return self.compared(forward, swapped)

    def compared(self, forward: Round, swapped: Round) -> Comparison:
        rounds, cost, name = (forward, swapped), total_cost((forward.cost, swapped.cost)), self.name_for(None)
        if forward.slot is None or swapped.slot is None:
            return Comparison(None, "", forward.error or swapped.error, cost, name, rounds)
        return Comparison(
            resolve(forward.slot, swapped.slot), _why(forward.slot, swapped.slot), None, cost, name, rounds
        )


def _why(forward: Slot, swapped: Slot) -> str:
    if (winner := resolve(forward, swapped)) is not Winner.TIE:
        return f"Output {winner} won in both orders."
    if forward is not swapped:
        return "One order was a tie, so neither output won in both."
    if forward is Slot.TIE:
        return "The judge called a tie in both orders."
    return f"The judge followed position: it chose the {'first' if forward is Slot.A else 'second'} slot both times."


class FunctionJudge(SingleJudge):
    """`function(question, first, second)` returns "A", "B" or "tie". It may be async."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__).strip("<>")

    def check(self, metric: Metric | None) -> None:
        if metric is not None:
            raise InputError("A function can judge only pairs. To score with one, give it as the metric.")

    async def sample_score(self, metric: JudgedMetric, case: Case, sample: int) -> Unscored:
        return Unscored("A function can judge only pairs.")

    async def contest(self, pair: Pair, sample: int = 0) -> Comparison:
        # One order after the other, so that a function which keeps state sees them in a known order.
        return self.compared(await self.look(pair, sample), await self.look(pair.swapped(), sample))

    async def look(self, pair: Pair, sample: int) -> Round:
        try:
            return Round(slot_in(await call_function(self.function, pair.question, pair.output_a, pair.output_b)))
        except UnusableReply as error:
            return Round(None, error=str(error))
        except Exception as error:
            return Round(None, error=f"{self.name} raised {error!r}")
