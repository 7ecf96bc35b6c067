"""An aligned judge: another judge, corrected by what was learnt from people's labels for one question."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar

from pydantic import Field

from evenhand.core.calls import Message, Request, TypedQuestion
from evenhand.core.errors import InputError
from evenhand.core.outcomes import Outcome, Planned
from evenhand.core.prompts import tagged
from evenhand.core.text import fingerprint, shorten
from evenhand.data.case import Case, Pair
from evenhand.judging.judges.base import Judge
from evenhand.judging.judges.calibration import Curve, calibrated, check_curve, lean_of, own_mark, share_by
from evenhand.judging.judges.model import ModelJudge
from evenhand.judging.judges.questions import PairQuestion, Question, ScoreQuestion, V
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.pairwise import CRITERIA
from evenhand.judging.results.pairs import Comparison, Winner, winner_by_lead
from evenhand.judging.results.scores import Result, Score
from evenhand.llm.gateway import Model
from evenhand.llm.gateway.bundles import Probabilities

T = TypeVar("T")
ZeroToOne = Annotated[float, Field(ge=0, le=1)]

GUIDELINES = "These guidelines come from the people who rely on your verdicts. Where they apply, they come first."
EXAMPLES = "These are other cases, each with the verdict that those people gave. Judge as they did."


@dataclass(frozen=True, slots=True)
class AlignedQuestion:
    """The question that the labels answered: a metric or, if there is none, which of a pair is better."""

    metric: str | None = None
    metric_version: str | None = None
    criteria: str | None = None
    """The text of the rubric, or the criteria for pairs."""

    @classmethod
    def of(cls, metric: Metric | None, criteria: str | None = None) -> "AlignedQuestion":
        """Return the question that a metric asks or, for None, that of pairs under these criteria."""
        if metric is None:
            return cls(criteria=criteria)
        return cls(metric=metric.name, metric_version=metric.version, criteria=getattr(metric, "criteria", None))

    def __str__(self) -> str:
        criteria = self.criteria and repr(shorten(self.criteria, 200))
        if self.metric is None:
            return f"pairs by the criteria {criteria}" if criteria else "pairs"
        return f"the rubric {criteria}" if criteria else self.metric


@dataclass(frozen=True, slots=True)
class LabelledExample:
    """A case that is shown to the judge, as text, with the verdict that people gave it."""

    case: str
    verdict: str


@dataclass(frozen=True, slots=True)
class Adjustments:
    """What was learnt from the labels. It is false if nothing was."""

    threshold: ZeroToOne | None = None
    """The pass mark that the labels were read with."""
    calibration: Curve = ()
    """How the judge's scores map to people's."""
    tie_margin: ZeroToOne | None = None
    """A pair is a tie when the judge leans no further than this."""
    guidelines: str = ""
    examples: tuple[LabelledExample, ...] = ()

    def __post_init__(self) -> None:
        check_curve(self.calibration)

    def __bool__(self) -> bool:
        return bool(self.calibration or self.tie_margin is not None or self.guidance)

    @property
    def guidance(self) -> str:
        """The text that is added to the judge's instructions, which is empty if there is none."""
        parts = [GUIDELINES, self.guidelines] if self.guidelines else []
        if self.examples:
            parts += [EXAMPLES, *(tagged("example", f"{each.case}\nVerdict: {each.verdict}") for each in self.examples)]
        return "\n\n".join(parts)


class AlignedJudge(Judge):
    """A judge whose verdicts are corrected to agree with people's labels. It refuses any other question.

    Only verdicts are corrected. A failure stays a failure, and code decides a blank before any judge is asked.

    Args:
        base: The judge that is corrected.
        subject: The question that the labels answered.
        learnt: The corrections.
        models: The name that the base judge's results had when it was aligned. It must still have that name.
        origin: What errors call this judge, such as the path of its file.
    """

    def __init__(
        self,
        base: Judge,
        subject: AlignedQuestion,
        learnt: Adjustments,
        models: str | None = None,
        origin: str = "This judge",
    ) -> None:
        check_unaligned(base)
        self.base = base
        self.subject = subject
        self.learnt = learnt
        self.models = models
        self._origin = origin
        self.members = [_with_guidance(base, learnt.guidance) if learnt.guidance else base]
        self.threshold = learnt.threshold
        self.version = fingerprint(subject.criteria, learnt.guidance, learnt.calibration, learnt.tie_margin)
        self.name = f"{base.name} aligned {self.version}"

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str:
        return f"{self.members[0].name_for(metric, case)} aligned {self.version}"

    def check(self, metric: Metric | None) -> None:
        asked = AlignedQuestion.of(metric)
        if asked.metric_version != self.subject.metric_version:
            raise self._wrong_question(asked)
        now = self.members[0].name_for(metric)
        if self.models not in (None, now):
            raise InputError(f"{self._origin} was aligned with {self.models}, and its judge is now {now}. Align again.")
        super().check(metric)

    async def decide(self, question: Question[V], sample: int = 0) -> V | Planned:
        verdict: Any
        if isinstance(question, PairQuestion):
            verdict = await self._compare(question.pair, sample)
        else:
            assert isinstance(question, ScoreQuestion)
            verdict = await self._score(question, sample)
        if isinstance(verdict, Planned):
            return verdict
        named: V = replace(verdict, judge=self.name_for(question.metric, getattr(question, "case", None)))
        return named

    async def _score(self, question: ScoreQuestion, sample: int) -> Result | Planned:
        curve = self.learnt.calibration
        # Panels, cascades and repeats settle a verdict by the pass mark, so they get it on their own scale.
        on_own_scale = replace(question, threshold=own_mark(curve, question.threshold))
        own = await self.members[0].decide(on_own_scale, sample)
        if isinstance(own, Planned):
            return own
        if curve and own.score is not None:
            score = calibrated(curve, own.score)
            own = replace(
                own,
                score=score,
                passed=question.result(Score(score, "", items=own.items), self.name).passed,
                reason=f"{own.reason} (Calibrated from {own.score:.2f}.)",
                samples=tuple(calibrated(curve, each) for each in own.samples),
            )
        return replace(own, threshold=question.threshold)

    async def _compare(self, pair: Pair, sample: int) -> Comparison | Planned:
        if pair.criteria and pair.criteria != (self.subject.criteria or CRITERIA):
            raise self._wrong_question(AlignedQuestion.of(None, pair.criteria))
        own = await self.members[0].decide(PairQuestion(replace(pair, criteria=self.subject.criteria)), sample)
        if isinstance(own, Planned) or self.learnt.tie_margin is None:
            return own
        lean = lean_of(own)
        if lean is None:
            return own
        share = share_by(lean, self.learnt.tie_margin)
        winner = winner_by_lead(share - 0.5)
        outcome = "it is a tie" if winner is Winner.TIE else f"output {winner} wins"
        reason = own.reason if winner is own.winner else f"{own.reason} Calibrated, {outcome}."
        return replace(own, winner=winner, share=share, reason=reason)

    def _wrong_question(self, asked: AlignedQuestion) -> InputError:
        other = "another version of it" if str(asked) == str(self.subject) else str(asked)
        return InputError(
            f"{self._origin} was aligned on {self.subject}, so it cannot judge {other}. "
            f"Align a judge for that, or use {self.base.name} as it is."
        )


def check_unaligned(judge: Judge) -> None:
    """Raise if a judge is or holds an aligned one, which may have learnt from labels that would now be held out."""
    if found := next((each for each in judge.parts() if isinstance(each, AlignedJudge)), None):
        raise InputError(f"{judge.name} is aligned already. Align {found.base.name} again, with all the labels.")


def guidable(judge: Judge) -> list[Model]:
    """Return a judge's models that can follow guidelines. One that is read by probability is too small to."""
    return [each.model for each in judge.parts() if isinstance(each, ModelJudge) and not each.model.by_probability]


@dataclass(frozen=True, eq=False)
class _GuidedModel(Model):
    """A model that adds guidance to the instructions of every request for a verdict, whatever the metric."""

    guidance: str = ""

    async def answer(self, request: Request, read: Callable[[str], T], sample: int = 0) -> Outcome[T]:
        system = Message("system", f"{request.system}\n\n{self.guidance}\n\nReply in the format given above.")
        others = [message for message in request.messages if message.role != "system"]
        return await super().answer(replace(request, messages=(system, *others)), read, sample)

    async def decide(
        self, about: str, questions: Sequence[TypedQuestion], purpose: str, sample: int = 0, owner: str | None = None
    ) -> list[Outcome[Probabilities]]:
        """Put the guidance in the input, where it is billed once, and not once a question."""
        guided = f"{self.guidance}\n\nThe questions are about the case below.\n\n{about}"
        return await super().decide(guided, questions, purpose, sample, owner)


def _with_guidance(judge: Judge, guidance: str) -> Judge:
    """Return a copy of a judge in which every model is given the guidance."""
    guided = copy(judge)
    guided.members = [_with_guidance(each, guidance) for each in judge.members]
    if isinstance(guided, ModelJudge):
        guided.model = _GuidedModel(**vars(guided.model), guidance=guidance)
    return guided
