"""A judge that is one language model. It can also just write."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.calls import Message
from evenhand.core.errors import InputError
from evenhand.core.model_options import ModelOptions
from evenhand.core.outcomes import Outcome
from evenhand.core.secrets import hide
from evenhand.data.case import FIELDS, Case, Pair
from evenhand.judging.judges.single import SingleJudge
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.pairwise import measure_round
from evenhand.judging.results.pairs import Round
from evenhand.judging.results.scores import Score
from evenhand.llm.gateway import Model, blocking
from evenhand.llm.providers.vendors import providers_of

DEFAULT_OPENAI_MODEL = "gpt-5.4-mini"
_FULL_CASE = Case(**dict.fromkeys(FIELDS, "text"))  # type: ignore[arg-type]
_EVERY_KIND_OF_CASE = (_FULL_CASE, replace(_FULL_CASE, context=None))


class ModelJudge(SingleJudge):
    """A judge that asks one `Model`. It is the base of the hosted and local judges, and can wrap your own provider."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.name = model.name

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str:
        if not self.model.by_probability:
            return self.name
        cases = _EVERY_KIND_OF_CASE if case is None else [case]
        skills = [choice.skill for each in cases for choice in metric.choices(each)] if metric else []
        return " + ".join(sorted({self.model.providers[skill].name for skill in skills or ["compare"]}))

    def check(self, metric: Metric | None) -> None:
        self.model.check()

    def unit_cost(self) -> float:
        return self.model.unit_cost()

    async def sample_score(self, metric: Metric, case: Case, sample: int) -> Outcome[Score]:
        return await metric.measure(case, self.model, sample)

    async def sample_round(self, pair: Pair, sample: int) -> Outcome[Round]:
        return await measure_round(pair, self.model, sample)

    @check_arguments
    async def agenerate(
        self,
        prompt: str | Sequence[Message | Mapping[str, Any]],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        sample: int = 0,
    ) -> str:
        """The whole reply to a text or a list of messages. Raises `JudgeError` if there is none, or it was cut off."""
        if max_tokens is not None and max_tokens < 1:
            raise InputError(f"`max_tokens` must be at least 1, not {max_tokens}.")
        if isinstance(prompt, Mapping | set | frozenset):
            raise InputError(f"`prompt` must be text or a list of messages, not a {type(prompt).__name__}.")
        messages = prompt if isinstance(prompt, str) else [_message(*each) for each in enumerate(prompt, 1)]
        if not isinstance(messages, str) and all(each.role == "system" for each in messages):
            raise InputError("`prompt` has no message from the user.")
        return await self.model.generate(hide(messages), max_tokens, temperature, sample)

    generate = blocking(agenerate)


def _message(number: int, given: Message | Mapping[str, Any]) -> Message:
    """Anything but text is refused, because the model would answer as if it had seen it."""
    if isinstance(given, Message):
        return given
    role: Any = "system" if given.get("role") == "developer" else given.get("role")
    content = given.get("content")
    if isinstance(content, list) and all(isinstance(part, Mapping) and part.get("type") == "text" for part in content):
        content = "\n".join(str(part.get("text", "")) for part in content)
    if role not in ("system", "user", "assistant") or not isinstance(content, str) or given.get("tool_calls"):
        raise InputError(
            f'Message {number} of `prompt` needs a "role" of system, user or assistant, and only text as "content".'
        )
    return Message(role, content)


def make_model(vendor: str, model: str, options: dict[str, Any]) -> Model:
    providers = providers_of(vendor, model, ModelOptions.checked(options, f"The options of {model or vendor}"))
    return Model(providers["write"].name if model else vendor, providers, by_probability=vendor == "local")


class OpenAIJudge(ModelJudge):
    """OpenAI or any compatible server. With `azure_endpoint` or `api_version`, `model` is an Azure deployment.

    With its own `base_url`, a hosted judge sends only the key given as `api_key` or named by `api_key_env`.
    `client` is your own async SDK client, in place of an address and a key.
    """

    @check_arguments
    def __init__(self, model: str = DEFAULT_OPENAI_MODEL, **options: Any) -> None:
        super().__init__(make_model("openai", model, options))


class OpenAIChatModel(OpenAIJudge):
    """The same model, named for when it writes with `generate` or runs a program rather than judges."""


class AnthropicJudge(ModelJudge):
    """A Claude model. It takes the same kind of options as `OpenAIJudge`."""

    @check_arguments
    def __init__(self, model: str, **options: Any) -> None:
        super().__init__(make_model("anthropic", model, options))


class GeminiJudge(ModelJudge):
    """A Gemini model. It takes the same kind of options as `OpenAIJudge`."""

    @check_arguments
    def __init__(self, model: str, **options: Any) -> None:
        super().__init__(make_model("gemini", model, options))


class LocalJudge(ModelJudge):
    """A hub id or a folder. With neither, each kind of question goes to the small model that measured best."""

    @check_arguments
    def __init__(self, model: str | PathLike[str] | None = None, **options: Any) -> None:
        super().__init__(make_model("local", str(model or ""), options))
