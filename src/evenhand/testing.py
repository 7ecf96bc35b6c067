"""A scripted judge and model, for unit tests of code that uses evenhand. They call no model and cost nothing."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.calls import SKILLS, Message, Provider, Reply, Request, UnusableReply
from evenhand.core.errors import InputError
from evenhand.core.images import Image
from evenhand.core.outcomes import Answered, Unscored
from evenhand.core.secrets import hide, reveal
from evenhand.data.case import Case, Pair
from evenhand.judging.judges.model import ModelJudge
from evenhand.judging.judges.single import SingleJudge
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.pairwise import slot_in
from evenhand.judging.metrics.replies import number_in
from evenhand.judging.results.pairs import Round
from evenhand.judging.results.scores import Score
from evenhand.llm.gateway import Model
from evenhand.llm.gateway.user_functions import containing_exits

Script = Callable[..., Any] | Iterable[Any] | float | str | Exception | None


class ScriptedJudge(SingleJudge):
    """A judge that gives the answers you script, for tests. `calls` lists the cases and pairs it was asked about.

    A script is one answer for every call, a list of answers in order, or a function that returns the answer. An
    exception as an answer makes that judgment fail.

    Args:
        scores: The script for scoring. An answer is a number from 0 to 1, or a classifier's label. A function gets the
            case.
        winners: The script for each round of a pair. An answer is "A", "B" or "tie". A function gets the question and
            both outputs, in the order shown.
        name: What results call the judge.
        cost: The dollars that each judgment reports. Nothing is booked to a budget.
    """

    @check_arguments
    def __init__(
        self, scores: Script = None, winners: Script = None, *, name: str = "scripted", cost: float = 0.0
    ) -> None:
        self.name = name
        self.cost = cost
        self.calls: list[Case | Pair] = []
        self._score = _script_reader(scores)
        self._winner = _script_reader(winners)

    def check_sees(self, images: Sequence[Image]) -> None:
        pass

    def unit_cost(self) -> float:
        return self.cost

    async def sample_score(self, metric: Metric, case: Case, sample: int) -> Answered[Score] | Unscored:
        self.calls.append(case)
        try:
            if isinstance(metric, Classifier):
                return Answered(metric.score_label(case, self._score(case), "A scripted label."), self.cost)
            return Answered(Score(number_in(self._score(case), 0, 1), "A scripted score."), self.cost)
        except UnusableReply as error:
            return Unscored(str(error), self.cost)

    async def sample_round(self, pair: Pair, sample: int) -> Answered[Round] | Unscored:
        self.calls.append(pair)
        try:
            slot = slot_in(self._winner(pair.question, pair.output_a, pair.output_b))
        except UnusableReply as error:
            return Unscored(str(error), self.cost)
        return Answered(Round(slot, "A scripted verdict."), self.cost)


class ScriptedModel(ModelJudge):
    """A model whose replies come from your function, for tests of programs and optimisers.

    Its calls go through the gateway as a real model's do.

    Args:
        function: It gets the messages, each with a `role` and `content`, and returns the reply's text. An image
            is a mark in the text.
        name: The model's name.
    """

    @check_arguments
    def __init__(self, function: Callable[[Sequence[Message]], str], *, name: str = "model") -> None:
        provider = _ScriptedProvider(function, name)
        super().__init__(Model(provider.name, dict.fromkeys(SKILLS, provider)))


class _ScriptedProvider(Provider):
    """The provider behind a `ScriptedModel`."""

    vendor, hosted = "scripted", False

    @check_arguments
    def __init__(self, function: Callable[[Sequence[Message]], str], model: str) -> None:
        self.function = function
        super().__init__(model)
        self.endpoint = uuid.uuid4().hex  # So that an edited function never gets the old one's replies.

    def check(self) -> None:
        pass

    def check_images(self, images: Sequence[Image]) -> None:
        pass

    async def send(self, request: Request) -> Reply:
        with containing_exits():
            return Reply(hide(self.function(request.messages)), self.model)


def _script_reader(script: Script) -> Callable[..., Any]:
    """Return a function that gives a script's next answer, or raises `UnusableReply` if that is a failure."""
    if isinstance(script, Mapping | set | frozenset):
        raise InputError(f"A script is one answer, a list of answers or a function, not a {type(script).__name__}.")
    answers = iter(script) if isinstance(script, Iterable) and not isinstance(script, str) else repeat(script)

    def read(*asked: object) -> Any:
        answer = next(answers, None)
        if callable(answer):
            with containing_exits():
                answer = answer(*reveal(asked))
        if answer is None or isinstance(answer, Exception):
            raise UnusableReply(str(answer or "The script has no answer for this call."))
        return answer

    return read
