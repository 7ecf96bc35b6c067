"""The embedded judge. A small model cannot be relied on for JSON, so it is read by probability."""

from collections.abc import Iterable
from dataclasses import replace

from evenhand.core.calls import Provider, Reply, Request, Skill, UnusableReply
from evenhand.core.outcomes import Answered, Unscored
from evenhand.core.pairs import Pair, Round, Slot
from evenhand.core.scores import FIELDS, Case, Result, Scored
from evenhand.gateway import admit, together
from evenhand.judges.model import ModelJudge
from evenhand.metrics.base import JudgedMetric, Metric
from evenhand.metrics.pairwise import PURPOSE
from evenhand.metrics.questions import Question, pair_question
from evenhand.providers.local import DEFAULT_MODELS, LocalProvider

_FULL_CASE = Case(**dict.fromkeys(FIELDS, "text"))
_EVERY_KIND_OF_CASE = (_FULL_CASE, replace(_FULL_CASE, context=None))


class LocalJudge(ModelJudge):
    """A hub id or a folder. With neither, each kind of question goes to the small model that measured best."""

    def __init__(
        self,
        model: str | None = None,
        *,
        device: str | None = None,
        dtype: str | None = None,
        max_output_tokens: int = 256,
    ) -> None:
        chosen = {skill: str(model or default) for skill, default in DEFAULT_MODELS.items()}
        providers = {name: LocalProvider(name, device=device, dtype=dtype) for name in set(chosen.values())}
        self._providers = {skill: providers[name] for skill, name in chosen.items()}
        self.name = f"local:{model}" if model else "local"
        self.max_output_tokens = max_output_tokens

    @property
    def models(self) -> list[str]:
        return sorted({provider.model for provider in self._providers.values()})

    def provider(self, skill: Skill) -> Provider:
        return self._providers[skill]

    def name_for(self, metric: Metric | None) -> str:
        if isinstance(metric, JudgedMetric):
            return self._name_of_models(metric, _EVERY_KIND_OF_CASE)
        return self.provider("compare").name

    def _name_of_models(self, metric: JudgedMetric, cases: Iterable[Case]) -> str:
        skills = {question.skill for case in cases for question in metric.questions(case)}
        return " + ".join(sorted({self.provider(skill).name for skill in skills}))

    def check(self, metric: Metric | None) -> None:
        admit(self.provider("compare"))

    async def chance(self, question: Question, purpose: str, owner: str | None = None) -> Answered[float] | Unscored:
        """The probability of the question's first answer. It never varies, so every sample is the same request."""
        request = Request(
            question.messages, purpose, choices=question.choices, skill=question.skill, max_tokens=1, owner=owner
        )
        return await self.ask(request, _first_probability)

    async def assess(
        self, metric: JudgedMetric, case: Case, threshold: float, repeats: int = 1, sample: int = 0
    ) -> Result:
        result = await super().assess(metric, case, threshold, repeats, sample)
        return replace(result, judge=self._name_of_models(metric, [case]))

    async def sample_score(self, metric: JudgedMetric, case: Case, sample: int) -> Answered[Scored] | Unscored:
        yes = []
        for outcome in await together(self.chance(question, metric.name) for question in metric.questions(case)):
            if isinstance(outcome, Unscored):
                return outcome
            yes.append(outcome.value)
        return Answered(metric.weigh(case, yes))

    async def look(self, pair: Pair, sample: int) -> Round:
        outcome = await self.chance(pair_question(pair), PURPOSE)
        if isinstance(outcome, Unscored):
            return Round(None, error=outcome.reason)
        chance = outcome.value
        slot = Slot.A if chance > 0.5 else Slot.B if chance < 0.5 else Slot.TIE
        return Round(
            slot, f"The model's probability that the first answer is better is {chance:.2f}.", probability=chance
        )


def _first_probability(reply: Reply) -> float:
    if not reply.probabilities or not 0 <= reply.probabilities[0] <= 1:
        raise UnusableReply("The model gave no usable probability. Another dtype may help.")
    return min(1.0, sum(reply.probabilities[::2]))
