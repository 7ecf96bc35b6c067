"""A model writes, answers to a schema, or gives probabilities. It knows nothing of metrics or verdicts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from evenhand.core.calls import Choice, Message, Provider, Reply, Request, Skill, Tokens, UnusableReply
from evenhand.core.errors import JudgeError, SettingsError
from evenhand.core.outcomes import Outcome, Planned, Unscored
from evenhand.llm.gateway.asking import admit, ask
from evenhand.llm.gateway.current import current_run
from evenhand.llm.prices import find_price

T = TypeVar("T")
TYPICAL_CALL = Tokens(input=1000, output=150)


@dataclass(frozen=True, eq=False)
class Model:
    """A model as metrics call it: through the cache, the budget and the rate limits, and then its provider."""

    name: str
    providers: Mapping[Skill, Provider]
    """Who answers each kind of question. Only the default local model has more than one."""
    by_probability: bool = False
    """A small model cannot be relied on for JSON, so its verdicts are read from probabilities."""

    def check(self) -> None:
        """Raise now, before any money is spent, if it could not be called."""
        admit(self.providers["write"])

    def unit_cost(self) -> float:
        """Dollars for a typical call."""
        price = find_price(self.providers["grade"], current_run().settings.prices)
        return float("inf") if price is None else price.of(TYPICAL_CALL)

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> Outcome[T]:
        return await ask(self.providers[request.skill], request, read)

    async def answer(self, request: Request, read: Callable[[str], T], sample: int = 0) -> Outcome[T]:
        """A verdict to the request's schema, at the model's own temperature."""
        temperature = self.providers[request.skill].options.temperature or 0.0
        return await self.ask(replace(request, sample=sample, temperature=temperature), lambda reply: read(reply.text))

    async def chance(self, choice: Choice, purpose: str, owner: str | None = None) -> Outcome[float]:
        """The probability of the first answer."""
        return await self.ask(choice.request(purpose, owner), first_probability)

    async def generate(
        self,
        prompt: str | Sequence[Message],
        max_tokens: int | None = None,
        temperature: float | None = None,
        sample: int = 0,
    ) -> str:
        self.check()
        provider = self.providers["write"]
        if temperature and provider.hosted and "temperature" not in provider.accepts:
            raise SettingsError(f"{self.name} takes no temperature. For another reply, give another `sample`.")
        messages = (Message("user", prompt),) if isinstance(prompt, str) else tuple(prompt)
        request = Request(messages, "generate", max_tokens=max_tokens, sample=sample)
        chosen = provider.options.temperature if temperature is None else temperature
        request = replace(request, temperature=chosen or 0.0, exact_temperature=bool(temperature))
        outcome = await self.ask(request, whole_text)
        if isinstance(outcome, Unscored):
            raise JudgeError(outcome.reason)
        return outcome.stand_in if isinstance(outcome, Planned) else outcome.value


def whole_text(reply: Reply) -> str:
    if reply.finish == "length":
        raise UnusableReply("The reply was cut off. Raise max_tokens, or the setting max_output_tokens.")
    if not reply.text.strip():
        raise UnusableReply("The reply is empty.")
    return reply.text


def first_probability(reply: Reply) -> float:
    if not reply.probabilities or not 0 <= reply.probabilities[0] <= 1:
        raise UnusableReply("The model gave no usable probability. Another dtype may help.")
    return min(1.0, sum(reply.probabilities[::2]))
