"""What every judge can do. A kind of judge implements `decide`, and scoring, comparing and ranking follow from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from os import PathLike
from typing import Any, TypeVar

from evenhand.core.arguments import check_arguments
from evenhand.core.defaults import Turns
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.host import inside_metric
from evenhand.core.images import Image
from evenhand.core.outcomes import PLANNED, Planned, Unscored, without_planned
from evenhand.core.secrets import hide, reveal, showing_variables
from evenhand.core.text import fingerprint
from evenhand.data.case import Case, Pair
from evenhand.data.images.marking import how_to_omit
from evenhand.data.outputs import outputs_by_key
from evenhand.judging.judges.checklists import ChecklistQuestion
from evenhand.judging.judges.labels import LabelQuestion
from evenhand.judging.judges.questions import PairQuestion, Question, ScoreQuestion, V
from evenhand.judging.judges.recording import as_scored_case, next_check, record
from evenhand.judging.metrics import guards
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.judging.metrics.classifier import Classifier, allow_label_without_score
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.judging.metrics.registry import MetricLike, resolve_metric
from evenhand.judging.metrics.revisions import READER, SHARES, is_read_anew, revised
from evenhand.judging.metrics.turns import check_turns, turn_cases, turns_judged, with_turns, worst_turn
from evenhand.judging.results.pairs import ComparedPair, Comparison, Winner
from evenhand.judging.results.scores import Result, Score, ScoredCase
from evenhand.llm.gateway import blocking, current_run, gather, together

T = TypeVar("T")
MAX_REPEATS = 100
# A judge that is twice in a panel gets sample numbers this far apart, which leaves room for its repeats.
SAMPLES_PER_MEMBER = 1000


class Judge(ABC):
    """Something that scores an output, compares two or ranks several: a model, a function, a panel or a cascade.

    `score`, `compare` and `rank` block, and each has an async twin with an `a` prefix.
    """

    name: str
    threshold: float | None = None
    """The judge's own pass mark. A call's or a metric's overrides it, and it overrides the setting."""
    members: Sequence["Judge"] = ()
    """The judges that it is made of, if any."""
    made_from: str | None = None
    """The name that it was looked up by, if it was."""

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
        images: Any = None,
        metadata: Mapping[str, Any] | None = None,
        threshold: float | None = None,
        repeats: int = 1,
        turns: Turns = "last",
    ) -> Result:
        """Score one output against a metric. If the judge fails, the result has an `error` and no score.

        Args:
            metric: A built-in metric's name, a `Rubric`, `Classifier` or `Checklist`, or a function.
            output: What is judged: text, a provider's reply, or other data.
            input: What the output answers, as text or a list of messages.
            context: What the output had to draw on, as text or a list of passages.
            expected: A reference answer.
            trajectory: The messages and tool calls that led to the output.
            expected_tools: The tool calls that should have been made, for `tool_correctness`.
            images: The images that go with the input: paths, data URLs, https URLs or bytes.
            metadata: Further columns, for a function metric or for a rubric that `shows` them.
            threshold: The pass mark, from 0 to 1. By default it is the metric's, the judge's or the setting.
            repeats: How many times to ask the judge. The score is then the mean.
            turns: With "all", each of the assistant's turns in a conversation is judged, and the worst decides.
        """
        case = Case.of(
            output,
            input,
            context,
            expected,
            trajectory,
            metadata=metadata,
            expected_tools=expected_tools,
            images=images,
        )
        scorer = Scorer(self, allow_label_without_score(metric), threshold, repeats, turns)
        return await scorer.score_and_record(case)

    @check_arguments
    async def acompare(
        self, question: Any, output_a: Any, output_b: Any, *, criteria: str | None = None, images: Any = None
    ) -> Comparison:
        """Judge two outputs in both orders. An output wins only if it wins in both.

        The result equals "a", "b" or "tie". If the judge fails, it has an `error` and equals none of them.

        Args:
            question: What both outputs answer, as text or a list of messages.
            output_a: One output.
            output_b: The other.
            criteria: What makes one output better, in place of the usual criteria.
            images: The images that go with the question: paths, data URLs, https URLs or bytes.
        """
        return await self.compare_and_record(Pair.of(question, output_a, output_b, criteria, images))

    @check_arguments
    async def arank(
        self,
        metric: MetricLike,
        outputs: Iterable[T],
        input: Any = None,
        context: Any = None,
        expected: Any = None,
        *,
        images: Any = None,
    ) -> list[T]:
        """Score several outputs and return them, best first. Outputs with equal scores keep their order.

        Args:
            metric: What to score them by, as for `score`.
            outputs: A list of outputs, or a dictionary of them. For a dictionary, its keys are returned.
            input: What the outputs answer.
            context: What the outputs had to draw on.
            expected: A reference answer.
            images: The images that go with the input: paths, data URLs, https URLs or bytes.

        Raises:
            JudgeError: If a judgment failed, so that the order is not known.
        """
        by_key = outputs_by_key(outputs, "outputs")
        cases = [Case.of(output, input, context, expected, images=images) for output in by_key.values()]
        scores = await self.ranking_scores(metric, cases)
        ranked = list(by_key if isinstance(outputs, Mapping) else by_key.values())
        return [ranked[place] for place in sorted(range(len(ranked)), key=lambda place: -scores[place])]

    score = blocking(ascore)
    compare = blocking(acompare)
    rank = blocking(arank)

    @abstractmethod
    async def decide(self, question: Question[V], sample: int = 0) -> V | Planned:
        """Answer a question without recording the verdict. In a dry run, return `Planned`.

        Args:
            question: A score, a pair or any other kind of question.
            sample: The number of the first sample to draw. Another number gets another reply through the cache.
        """

    async def decide_pair(self, pair: Pair, sample: int = 0) -> Comparison | Planned:
        """Compare a pair without recording the verdict. A faulty, blank or identical pair needs no call.

        Args:
            pair: The two cases.
            sample: As for `decide`.
        """
        if fault := pair.a.fault or pair.b.fault:
            return Comparison(winner=None, share=None, reason="", error=fault, cost=0.0, judge=self.name_for(None))
        a_is_blank, b_is_blank = pair.a.blank, pair.b.blank
        if a_is_blank and b_is_blank:
            return _decided_by_code(Winner.TIE, "Both outputs are blank.", self.name_for(None))
        if a_is_blank:
            return _decided_by_code(Winner.B, "Output a is blank.", self.name_for(None))
        if b_is_blank:
            return _decided_by_code(Winner.A, "Output b is blank.", self.name_for(None))
        steps_a, steps_b = pair.steps
        if pair.output_a == pair.output_b and steps_a == steps_b:
            return _decided_by_code(Winner.TIE, "The outputs are identical.", self.name_for(None))
        return await self.decide(PairQuestion(pair), sample)

    async def compare_and_record(self, pair: Pair, wanted: Sequence[str] = (), label: str | None = None) -> Comparison:
        """Compare a pair, and add the verdict to the run's records. Inside a test it is recorded as a check.

        Args:
            pair: The two cases.
            wanted: The verdicts that a test asserts, if it asserts any.
            label: The name that the test gave the check.
        """
        self.check(None)
        self.check_images(pair)
        check = next_check(PURPOSE, label, asserted=bool(wanted))
        passing = wanted or ["a"]
        comparison = await self.decide_pair(pair)
        if isinstance(comparison, Planned):  # A stand-in pass lets the code being estimated go on to its next call.
            return _decided_by_code(Winner(passing[0]), comparison.stand_in, self.name)
        if check is None:
            await record(ComparedPair(pair, comparison))
        else:
            await record(as_scored_case(pair, comparison, check, passing))
        return comparison

    async def ranking_scores(self, metric: MetricLike, cases: Sequence[Case]) -> list[float]:
        """Return the numbers that `rank` sorts by, which are higher for better cases.

        Args:
            metric: What to score by.
            cases: One for each output.
        """
        scores = []
        for number, result in enumerate(await Scorer(self, metric).score_and_record_all(cases), start=1):
            if result.score is None:
                raise JudgeError(f"Output {number} is unscored, so there is no order. {result.error}")
            scores.append(0.0 if result.no_claims else round(result.score, 9))  # Or a refusal would come first.
        return scores

    def check(self, metric: Metric | None) -> None:
        """Raise, before any call is paid for, if this judge could not do the work.

        Args:
            metric: The metric that it is to score, or None if it is to compare pairs.
        """
        for member in self.members:
            member.check(metric)

    def check_images(self, item: Case | Pair, metric: Metric | None = None) -> None:
        """Raise `InputError`, before any call is paid for, if this judge could not be sent an item's images.

        Args:
            item: A case or a pair. One that has a `fault` is sent to no judge.
            metric: The metric that is scored, which may show further columns.
        """
        cases = (item.a, item.b) if isinstance(item, Pair) else (item,)
        if not any(case.images for case in cases) or any(case.fault or case.metric_faults for case in cases):
            return
        if metric is not None and isinstance(item, Case):
            images = item.images_in(*metric.columns_with_images(item))
        else:
            images = item.images_in()
        try:
            for part in self.parts():
                part.check_sees(images)
        except InputError as error:
            raise InputError(f"{error} {how_to_omit()}") from None

    def check_sees(self, images: Sequence[Image]) -> None:
        """Raise `InputError` if the judge itself, as against its members, could not be sent some images.

        Args:
            images: Those of one request.
        """
        if images and not self.members:
            raise InputError(f"{self.name} cannot see images.")

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str:
        """Return the name that its results carry. It names the models used, which may depend on the question.

        Args:
            metric: The metric that is scored, or None for pairs.
            case: The case that is scored. Without one, the name covers any case.
        """
        return self.name

    def parts(self) -> Iterator["Judge"]:
        """Yield this judge, and then every judge inside it."""
        yield self
        for member in self.members:
            yield from member.parts()

    def unit_cost(self) -> float:
        """Return the dollars that a typical judgment costs, to tell cheap judges from dear ones."""
        return sum(member.unit_cost() for member in self.members)

    def input_cost(self, metric: Metric, case: Case) -> float:
        """Return about how many dollars it costs to show it a case once, or 0 if no price is known.

        Args:
            metric: The metric, which decides what is shown.
            case: The case.
        """
        return sum(member.input_cost(metric, case) for member in self.members)

    async def _ask_member(self, index: int, question: Question[V], sample: int) -> V | Planned:
        """Ask one member. A judge that is a member twice gets other samples, or the cache would only echo it."""
        member = self.members[index]
        earlier_copies = sum(other.name == member.name for other in self.members[:index])
        return await member.decide(question, sample + earlier_copies * SAMPLES_PER_MEMBER)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


JudgeLike = Judge | str | PathLike[str] | Callable[..., Any]
"""A judge, its name, an aligned judge's file, or a function of (question, first, second)."""


class Scorer:
    """A metric with its judge and pass mark, which are checked once and then score any number of cases.

    Args:
        judge: Who answers the metric. It may be None for a metric that is code.
        metric: A metric, or anything that stands for one.
        threshold: The pass mark. By default it is the metric's, or else the judge's, or else the setting.
        repeats: How many times the judge is asked about each case.
        turns: Which turns of a conversation to judge, unless the metric already says.
    """

    def __init__(
        self,
        judge: Judge | None,
        metric: MetricLike,
        threshold: float | None = None,
        repeats: int = 1,
        turns: Turns | None = None,
    ) -> None:
        settings = current_run().settings
        self.metric = resolve_metric(metric, settings.prompts)
        if turns is not None:
            self.metric = with_turns(self.metric, turns)
        self.judge = judge if self.metric.needs_judge else None
        marks = (validate_threshold(threshold), self.metric.threshold, judge.threshold if judge else None)
        self.threshold = next((mark for mark in marks if mark is not None), settings.threshold)
        if self.metric.is_expectation and self.metric.threshold != self.threshold:
            self.metric = copy(self.metric)  # It must know whether one of its criteria has failed.
            self.metric.threshold = self.threshold
        if not isinstance(repeats, int) or not 1 <= repeats <= MAX_REPEATS:
            raise InputError(f"repeats must be a whole number from 1 to {MAX_REPEATS}, not {repeats!r}.")
        self.repeats = repeats
        if self.judge:
            self.judge.check(self.metric)

    @property
    def judge_name(self) -> str:
        """The judge's name as results carry it, or "code" if there is no judge."""
        return self.judge.name_for(self.metric) if self.judge else "code"

    def with_judge(self, judge: Judge) -> "Scorer":
        """Return a scorer that puts the same questions, at the same pass mark, to one of its judge's members."""
        other = copy(self)
        other.judge = judge
        return other

    def check(self, case: Case) -> None:
        """Raise `InputError` if the metric could not score a case, or its judge could not see the case's images."""
        check_turns(self.metric, case)
        if self.judge:
            self.judge.check_images(case, self.metric)

    def input_cost(self, case: Case) -> float:
        """Return about how many dollars it costs to show the judge a case, with every turn and repeat."""
        if self.judge is None or not self.metric.applies_to(case):
            return 0.0
        return self.repeats * sum(self.judge.input_cost(self.metric, each) for each in turn_cases(self.metric, case))

    async def __call__(self, case: Case, sample: int = 0) -> Result | Planned:
        """Score a case that has passed `check`, without recording the result."""
        is_refused = self.metric.name in (case.metric_faults or ())
        cases = [case] if is_refused else turn_cases(self.metric, case)
        if len(cases) == 1:
            result = await self._score(cases[0], sample)
        else:
            results = await together(self._score(each, sample) for each in cases)
            scored = without_planned(results)
            result = worst_turn(cases, scored) if len(scored) == len(cases) else PLANNED
        return result if isinstance(result, Planned) else self._with_version(result, case)

    def _with_version(self, result: Result, case: Case) -> Result:
        """Say which turns were judged, and give the result a version that tells which scores it compares with."""
        turns = None if case.fault or case.failure else turns_judged(self.metric, case)
        result = replace(result, turns=turns, reader=READER, is_expectation=self.metric.is_expectation)
        if result.is_expectation:  # Its version follows what the case expects, and nothing else.
            is_share = self.metric.scores_anew(case)
            return replace(result, metric_version=revised(result.metric_version, SHARES)) if is_share else result
        if self.metric.turns == "all" and self.metric.turn_scope != "last":
            return replace(result, metric_version=fingerprint(self.metric.version, "all turns"), source_version=None)
        is_scored = result.score is not None and not case.failure
        sees_more = self.judge is not None and case.beside_input  # Earlier releases left such images out.
        if is_scored and (sees_more or is_read_anew(case) or self.metric.scores_anew(case)):
            return replace(result, metric_version=revised(result.metric_version))
        return result

    async def _score(self, case: Case, sample: int) -> Result | Planned:
        question = self._question(case)
        if case.failure:
            return question.result(Score(0.0, case.failure), self.judge_name)
        if case.fault:
            return question.result(Unscored(case.fault), self.judge_name)
        if case.metric_faults and (fault := case.metric_faults.get(self.metric.name)):
            return question.result(Unscored(fault), self.judge_name)
        computed = await self._compute(case)
        if computed is not None:
            return question.result(computed, self.judge_name)
        assert self.judge is not None
        return await self.judge.decide(question, sample)

    async def score_and_record(self, case: Case, label: str | None = None, *, asserted: bool = False) -> Result:
        """Check and score a case, and add the result to the run's records. `label` and `asserted` are a test's."""
        self.check(case)
        check = next_check(self.metric.name, label, asserted=asserted)
        result = await self(case)
        if isinstance(result, Planned):  # A stand-in pass lets the code being estimated go on to its next call.
            return ScoreQuestion(self.metric, case, self.threshold).result(Score(1.0, result.stand_in), self.judge_name)
        await record(ScoredCase(case, result, check))
        return result

    async def score_and_record_all(self, cases: Sequence[Case]) -> list[Result]:
        """Check every case before any is paid for, and then score them concurrently."""
        for case in cases:
            self.check(case)
        return await gather(cases, self.score_and_record)

    def _question(self, case: Case) -> ScoreQuestion:
        if isinstance(self.metric, Classifier):
            return LabelQuestion(self.metric, case, self.threshold, self.repeats)
        if isinstance(self.metric, ChecklistMetric):
            return ChecklistQuestion(self.metric, case, self.threshold, self.repeats)
        return ScoreQuestion(self.metric, case, self.threshold, self.repeats)

    async def _compute(self, case: Case) -> Score | Unscored | None:
        token = inside_metric.set(True)
        try:
            if self.metric.needs_judge:
                return await guards.compute(self.metric, case)
            with showing_variables():  # A metric that is code may be looking for a leak, so it gets the real text.
                return hide(await guards.compute(self.metric, reveal(case.as_given())))
        except InputError:
            if self.metric.needs_judge or not case.images:
                raise
            return Unscored(f"{self.metric.name} reads text, and was given an image.")  # `check` saw only its mark.
        finally:
            inside_metric.reset(token)


def validate_threshold(threshold: float | None) -> float | None:
    """Return the threshold, or raise if it is neither None nor a number from 0 to 1."""
    if threshold is not None and not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
        raise InputError(f"A threshold must be from 0 to 1, as scores are, not {threshold!r}.")
    return threshold


def _decided_by_code(winner: Winner, reason: str, judge: str) -> Comparison:
    return Comparison(winner=winner, share=winner.share, reason=reason, error=None, cost=0.0, judge=judge)
