"""What every judge can do. A kind of judge implements `decide`, and the rest is written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any, TypeVar

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.outcomes import Planned, Unscored
from evenhand.core.secrets import reveal
from evenhand.data.case import Case, Pair
from evenhand.data.outputs import outputs_by_key
from evenhand.judging.judges.checklists import question_for
from evenhand.judging.judges.questions import PairQuestion, Question, ScoreQuestion, V
from evenhand.judging.judges.recording import as_score, inside_metric, next_check, record
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.classifier import allow_label_without_score
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.judging.metrics.registry import MetricLike, resolve_metric
from evenhand.judging.results.pairs import ComparedPair, Comparison, Winner
from evenhand.judging.results.scores import Result, Score, ScoredCase
from evenhand.llm.gateway import blocking, current_run, gather

T = TypeVar("T")
MAX_REPEATS = 100
SEAT_SAMPLES = 1000  # How far apart the sample numbers of one judge's seats are, to leave room for repeats.
_BY_BLANKS = {
    (True, False): (Winner.B, "Output a is blank."),
    (False, True): (Winner.A, "Output b is blank."),
    (True, True): (Winner.TIE, "Both outputs are blank."),
}


class Judge(ABC):
    """Scores an output, compares two or ranks several. It may be one model, a panel or a cascade."""

    name: str
    threshold: float | None = None
    """The judge's own pass mark. A call's comes before it, and the setting after."""
    members: Sequence["Judge"] = ()
    made_from: str | None = None
    """The name that it was resolved from, if any."""

    @abstractmethod
    async def decide(self, question: Question[V], sample: int = 0) -> V | Planned:
        """The verdict, from the samples numbered `sample` on. It is not recorded."""

    def parts(self) -> Iterator["Judge"]:
        """This judge, and every judge inside it."""
        yield self
        for member in self.members:
            yield from member.parts()

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str:
        """The name that results carry: for a metric or, with None, for pairs. It names the models used."""
        return self.name

    def check(self, metric: Metric | None) -> None:
        """Raise, before any call, if this judge cannot score the metric or, with None, compare."""
        for member in self.members:
            member.check(metric)

    def unit_cost(self) -> float:
        """Dollars for a typical call, to tell cheap judges from dear ones."""
        return sum(member.unit_cost() for member in self.members)

    async def ask_seat(self, seat: int, question: Question[V], sample: int) -> V | Planned:
        """A judge in two seats is sampled twice. Through the cache it would only echo itself."""
        earlier = sum(member.name == self.members[seat].name for member in self.members[:seat])
        return await self.members[seat].decide(question, sample + earlier * SEAT_SAMPLES)

    async def decide_pair(self, pair: Pair, sample: int = 0) -> Comparison | Planned:
        if fault := pair.a.fault or pair.b.fault:
            return Comparison(None, None, "", fault, 0.0, self.name_for(None))
        if (blanks := (pair.a.blank, pair.b.blank)) in _BY_BLANKS:
            winner, reason = _BY_BLANKS[blanks]
            return Comparison(winner, winner.share, reason, None, 0.0, self.name_for(None))
        if pair.output_a == pair.output_b and pair.steps[0] == pair.steps[1]:
            return Comparison(Winner.TIE, 0.5, "The outputs are identical.", None, 0.0, self.name_for(None))
        return await self.decide(PairQuestion(pair), sample)

    @check_arguments
    async def ascore(
        self,
        metric: MetricLike,
        output: Any = None,
        input: Any = None,
        context: Any = None,
        expected: Any = None,
        *,
        trajectory: Any = None,
        expected_tools: Any = None,
        metadata: Mapping[str, Any] | None = None,
        threshold: float | None = None,
        repeats: int = 1,
    ) -> Result:
        """Score one output. If the judge fails, the result has an `error` and no score."""
        case = Case.of(output, input, context, expected, trajectory, metadata=metadata, expected_tools=expected_tools)
        return await Scorer(self, allow_label_without_score(metric), threshold, repeats).recorded(case)

    @check_arguments
    async def acompare(self, question: Any, output_a: Any, output_b: Any, *, criteria: str | None = None) -> Comparison:
        """Judge a pair in both orders. An output wins only if it wins in both."""
        return await self.recorded_comparison(Pair.of(question, output_a, output_b, criteria))

    async def recorded_comparison(self, pair: Pair, wanted: Sequence[str] = (), label: str | None = None) -> Comparison:
        """`wanted` lists the verdicts that a test asserts."""
        self.check(None)
        check = next_check(PURPOSE, label, asserted=bool(wanted))
        comparison = await self.decide_pair(pair)
        if isinstance(comparison, Planned):  # So that the code being estimated goes on to its next call.
            winner = Winner((wanted or "a")[0])
            return Comparison(winner, winner.share, comparison.stand_in, None, 0.0, self.name)
        await record(as_score(pair, comparison, check, wanted or ["a"]) if check else ComparedPair(pair, comparison))
        return comparison

    @check_arguments
    async def arank(
        self, metric: MetricLike, outputs: Iterable[T], input: Any = None, context: Any = None, expected: Any = None
    ) -> list[T]:
        """The outputs, best first; equals keep their order. Raises `JudgeError` if the order is not known."""
        named = outputs_by_key(outputs, "outputs")
        cases = [Case.of(output, input, context, expected) for output in named.values()]
        scores = await self.sort_keys(metric, cases)
        ranked = list(named if isinstance(outputs, Mapping) else named.values())
        return [ranked[place] for place in sorted(range(len(ranked)), key=lambda place: -scores[place])]

    async def sort_keys(self, metric: MetricLike, cases: Sequence[Case]) -> list[float]:
        """A number for each case, higher for a better one."""
        results = await Scorer(self, metric).all_recorded(cases)
        for number, result in enumerate(results, start=1):
            if result.score is None:
                raise JudgeError(f"Output {number} is unscored, so there is no order. {result.error}")
        return [round(result.score or 0, 9) for result in results]

    score = blocking(ascore)
    compare = blocking(acompare)
    rank = blocking(arank)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


JudgeLike = Judge | str | PathLike[str] | Callable[..., Any]
"""A judge, its name, an aligned judge's file, or a function of (question, first, second)."""


class Scorer:
    """A metric with its judge and pass mark, all checked once. A metric that is code needs no judge."""

    def __init__(
        self, judge: Judge | None, metric: MetricLike, threshold: float | None = None, repeats: int = 1
    ) -> None:
        settings = current_run().settings
        self.metric = resolve_metric(metric, settings.prompts)
        self.judge = judge if self.metric.needs_judge else None
        marks = (validate_threshold(threshold), self.metric.threshold, judge.threshold if judge else None)
        self.threshold = next((mark for mark in marks if mark is not None), settings.threshold)
        if not isinstance(repeats, int) or not 1 <= repeats <= MAX_REPEATS:
            raise InputError(f"repeats must be a whole number from 1 to {MAX_REPEATS}, not {repeats!r}.")
        self.repeats = repeats
        if self.judge:
            self.judge.check(self.metric)

    @property
    def judge_name(self) -> str:
        return self.judge.name_for(self.metric) if self.judge else "code"

    async def __call__(self, case: Case, sample: int = 0) -> Result | Planned:
        """Score a case that has been checked."""
        question = question_for(self.metric)(self.metric, case, self.threshold, self.repeats)
        if case.failure:
            return question.result(Score(0.0, case.failure), self.judge_name)
        outside = inside_metric.set(True)
        try:
            # A metric that is code may be looking for a leaked key, and sends the case nowhere.
            given = case if self.metric.needs_judge else reveal(case)
            computed = Unscored(case.fault) if case.fault else await self.metric.compute(given)
        finally:
            inside_metric.reset(outside)
        if computed is not None:
            return question.result(computed, self.judge_name)
        assert self.judge is not None
        return await self.judge.decide(question, sample)

    async def recorded(self, case: Case, label: str | None = None, asserted: bool = False) -> Result:
        self.metric.check(case)
        check = next_check(self.metric.name, label, asserted)
        result = await self(case)
        if isinstance(result, Planned):  # So that the code being estimated goes on to its next call.
            return ScoreQuestion(self.metric, case, self.threshold).result(Score(1.0, result.stand_in), self.judge_name)
        await record(ScoredCase(case, result, check))
        return result

    async def all_recorded(self, cases: Sequence[Case]) -> list[Result]:
        for case in cases:
            self.metric.check(case)
        return await gather(cases, self.recorded)


def validate_threshold(threshold: float | None) -> float | None:
    if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise InputError(f"A threshold must be from 0 to 1, as scores are, not {threshold!r}.")
    return threshold
