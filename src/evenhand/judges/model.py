"""A judge that is one language model. It can also just write."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from evenhand.config.prices import find_price
from evenhand.core.calls import Message, Provider, Reply, Request, Skill, Tokens, UnusableReply
from evenhand.core.errors import JudgeError
from evenhand.core.outcomes import Answered, Unscored
from evenhand.gateway import admit, ask, blocking, current_run
from evenhand.judges.single import SingleJudge

T = TypeVar("T")

TYPICAL_CALL = Tokens(input=1000, output=150)


class ModelJudge(SingleJudge):
    max_output_tokens: int | None = None

    @abstractmethod
    def provider(self, skill: Skill) -> Provider: ...

    def unit_cost(self) -> float:
        price = find_price(self.provider("grade"), current_run().settings.prices)
        return float("inf") if price is None else price.of(TYPICAL_CALL)

    async def ask(self, request: Request, read: Callable[[Reply], T]) -> Answered[T] | Unscored:
        if request.max_tokens is None and self.max_output_tokens:
            request = replace(request, max_tokens=self.max_output_tokens)
        return await ask(self.provider(request.skill), request, read)

    async def agenerate(
        self,
        prompt: str | Sequence[Message],
        *,
        max_tokens: int | None = None,
        temperature: float = 0.0,
        sample: int = 0,
    ) -> str:
        """The model's whole reply. Raises `JudgeError` if there is none, or it was cut off."""
        admit(self.provider("write"))
        messages = (Message("user", prompt),) if isinstance(prompt, str) else tuple(prompt)
        request = Request(messages, "generate", max_tokens=max_tokens, temperature=temperature, sample=sample)
        outcome = await self.ask(request, whole_text)
        if isinstance(outcome, Answered):
            return outcome.value
        if current_run().dry_run:
            return outcome.reason
        raise JudgeError(outcome.reason)

    generate = blocking(agenerate)


def whole_text(reply: Reply) -> str:
    if reply.finish == "length":
        raise UnusableReply("The reply was cut off. Raise max_tokens, or the setting max_output_tokens.")
    if not reply.text.strip():
        raise UnusableReply("The reply is empty.")
    return reply.text
