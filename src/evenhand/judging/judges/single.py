"""Judges that are not made of other judges."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from evenhand.core.calls import UnusableReply
from evenhand.core.errors import InputError
from evenhand.core.outcomes import Answered, Outcome, Planned, Unscored
from evenhand.core.secrets import hide, reveal, showing_variables
from evenhand.data.case import Case, Pair
from evenhand.judging.judges.base import Judge
from evenhand.judging.judges.questions import Question, V
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.pairwise import slot_in
from evenhand.judging.results.pairs import Round
from evenhand.judging.results.scores import Score
from evenhand.llm.gateway import together
from evenhand.llm.gateway.user_functions import call_function


class SingleJudge(Judge):
    """A judge that gives its own answers. A subclass says how to get one score, and one round of a pair."""

    async def decide(self, question: Question[V], sample: int = 0) -> V | Planned:
        return await question.ask(self, sample)

    @abstractmethod
    async def sample_score(self, metric: Metric, case: Case, sample: int) -> Outcome[Score]:
        """Score a case once. Another sample number asks afresh, where the same one is answered from the cache."""

    @abstractmethod
    async def sample_round(self, pair: Pair, sample: int) -> Outcome[Round]:
        """Judge a pair in one order, with output a in slot A."""

    async def sample_rounds(self, pair: Pair, sample: int) -> Sequence[Outcome[Round]]:
        """Judge a pair in both orders at once, and return the round with output a in slot A first."""
        return await together(self.sample_round(shown, sample) for shown in (pair, pair.swapped()))


class FunctionJudge(SingleJudge):
    """A user's function as a judge of pairs. If it raises, the pair is unscored.

    Args:
        function: It gets the question and the two outputs, and returns "A", "B" or "tie". It may be async.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__).strip("<>")

    def check(self, metric: Metric | None) -> None:
        if metric is not None:
            raise InputError("A function can judge only pairs. To score with one, give it as the metric.")

    async def sample_score(self, metric: Metric, case: Case, sample: int) -> Unscored:
        return Unscored("A function can judge only pairs.")

    async def sample_rounds(self, pair: Pair, sample: int) -> Sequence[Outcome[Round]]:
        """Judge one order after the other, so that a function which keeps state sees them in a known order."""
        return [await self.sample_round(shown, sample) for shown in (pair, pair.swapped())]

    async def sample_round(self, pair: Pair, sample: int) -> Outcome[Round]:
        if pair.images_in():
            return Unscored(f"{self.name} cannot see images.")
        with showing_variables():
            try:
                question, first, second = reveal((pair.question, pair.output_a, pair.output_b))
                answer = await call_function(self.function, question, first, second)
                return Answered(Round(slot_in(answer)))
            except UnusableReply as error:
                return Unscored(hide(str(error)))
            except Exception as error:
                return Unscored(hide(f"{self.name} raised {error!r}"))
