"""Judges that are one language model, hosted or local."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from os import PathLike
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.calls import Message
from evenhand.core.errors import InputError
from evenhand.core.images import Image
from evenhand.core.model_options import ModelOptions
from evenhand.core.outcomes import Outcome
from evenhand.core.secrets import hide
from evenhand.data.case import Case, Pair
from evenhand.judging.judges.single import SingleJudge
from evenhand.judging.metrics import guards
from evenhand.judging.metrics.base import JudgedMetric, Metric
from evenhand.judging.metrics.expectations import CaseRubric
from evenhand.judging.metrics.pairwise import measure_round
from evenhand.judging.results.pairs import Round
from evenhand.judging.results.scores import Score
from evenhand.llm.gateway import Model, blocking
from evenhand.llm.gateway.user_functions import is_built_in
from evenhand.llm.providers.vendors import providers_of, split_decision_name

DEFAULT_OPENAI_MODEL = "gpt-5.4-mini"
# A metric may ask a local judge other questions when there is no context.
_FULL_CASE = Case(output="text", input="text", context="text", expected="text", trajectory="text")
_EVERY_KIND_OF_CASE = (_FULL_CASE, replace(_FULL_CASE, context=None))


class ModelJudge(SingleJudge):
    """A judge that is one language model. It can also write text, with `generate`.

    It is the base of the hosted and local judges, and can wrap a provider of your own.

    Args:
        model: The model to ask.
    """

    @check_arguments
    def __init__(self, model: Model) -> None:
        self.model = model
        self.name = model.name

    def name_for(self, metric: Metric | None, case: Case | None = None) -> str:
        """Return the model's name. The default local judge has a model for each skill, and names those that it uses."""
        if not self.model.by_probability:
            return self.name
        skills = []
        if metric is not None:
            cases = _EVERY_KIND_OF_CASE if case is None else [case]
            skills = [choice.skill for each in cases for choice in metric.choices(each)]
        return " + ".join(sorted({self.model.providers[skill].name for skill in skills or ["compare"]}))

    def check(self, metric: Metric | None) -> None:
        self.model.check()

    def check_sees(self, images: Sequence[Image]) -> None:
        self.model.check_images(images)

    def unit_cost(self) -> float:
        return self.model.unit_cost()

    def input_cost(self, metric: Metric, case: Case) -> float:
        return self._model_for(case).input_cost(_texts_shown(metric, case))

    async def sample_score(self, metric: Metric, case: Case, sample: int) -> Outcome[Score]:
        return await guards.measure(metric, case, self._model_for(case), sample)

    async def sample_round(self, pair: Pair, sample: int) -> Outcome[Round]:
        return await measure_round(pair, self._model_for(pair.a, pair.b), sample)

    def _model_for(self, case: Case, *others: Case) -> Model:
        """Return the model, with the images of the cases that it is to be asked about."""
        images = [each.image for one in (case, *others) for each in one.images if each.image]
        return self.model.seeing(images, case.beside_input)

    @check_arguments
    async def agenerate(
        self,
        prompt: str | Sequence[Message | Mapping[str, Any]],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        sample: int = 0,
    ) -> str:
        """Return the model's reply to a prompt. It goes through the cache and counts against the budget.

        Args:
            prompt: Text, or a list of messages that each have a `role` and text as `content`.
            max_tokens: A cap on the reply. By default it is the setting `max_output_tokens`, which can grow.
            temperature: By default it is the model's own, or else 0.
            sample: Another number gets another reply to the same prompt, where the same one gets the cached reply.

        Raises:
            JudgeError: If there is no reply, or it was cut off.
        """
        if max_tokens is not None and max_tokens < 1:
            raise InputError(f"`max_tokens` must be at least 1, not {max_tokens}.")
        messages = prompt if isinstance(prompt, str) else _as_messages(prompt)
        return await self.model.generate(hide(messages), max_tokens, temperature, sample)

    generate = blocking(agenerate)


def _as_messages(prompt: Sequence[Message | Mapping[str, Any]]) -> list[Message]:
    if isinstance(prompt, Mapping | Set):
        raise InputError(f"`prompt` must be text or a list of messages, not a {type(prompt).__name__}.")
    messages = [_as_message(given, number) for number, given in enumerate(prompt, 1)]
    if all(message.role == "system" for message in messages):
        raise InputError("`prompt` has no message from the user.")
    return messages


def _as_message(given: Message | Mapping[str, Any], number: int) -> Message:
    """Return a message of text. Any other content is refused, because the model would answer as if it had seen it."""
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
    """Return a vendor's model, after checking its options. An empty `model` means the default local models."""
    providers = providers_of(vendor, model, ModelOptions.checked(options, f"The options of {model or vendor}"))
    name = providers["write"].name if model else vendor
    return Model(name, providers, by_probability=vendor == "local")


class OpenAIJudge(ModelJudge):
    """A judge that is a model of OpenAI's, of Azure's, or on any server with OpenAI's chat API.

    Args:
        model: The model's id or, on Azure, the name of the deployment.
        **options: Any of these.
            base_url: Another server's address. It is sent only the key that is given for it here.
            api_key: The key. By default it comes from OPENAI_API_KEY.
            api_key_env: The name of another variable that holds the key.
            headers: Further HTTP headers.
            client: Your own `openai.AsyncOpenAI`, in place of an address, a key and headers.
            reasoning_effort: How much the model may think, such as "low".
            max_output_tokens: A cap on each reply, which then never grows.
            extra_body: Further fields for the request's JSON.
            temperature: 0 by default.
            service_tier: "auto", "default", "flex" or "priority".
            azure_endpoint: The address of an Azure resource.
            api_version: The version of Azure's API, if it is not v1.
    """

    @check_arguments
    def __init__(self, model: str = DEFAULT_OPENAI_MODEL, **options: Any) -> None:
        super().__init__(make_model("openai", model, options))


class OpenAIChatModel(OpenAIJudge):
    """An `OpenAIJudge`, under a name that suits it when it writes with `generate` or runs a program.

    Args:
        model: The model's id or, on Azure, the name of the deployment.
        **options: The same as those of `OpenAIJudge`.
    """


class AnthropicJudge(ModelJudge):
    """A judge that is a Claude model.

    Args:
        model: The model's id, such as "claude-haiku-4-5".
        **options: Any of these.
            base_url: Another server's address. It is sent only the key that is given for it here.
            api_key: The key. By default it comes from ANTHROPIC_API_KEY.
            api_key_env: The name of another variable that holds the key.
            headers: Further HTTP headers.
            client: Your own `anthropic.AsyncAnthropic`, in place of an address, a key and headers.
            reasoning_effort: How much the model may think, such as "low".
            max_output_tokens: A cap on each reply, which then never grows.
            extra_body: Further fields for the request's JSON.
    """

    @check_arguments
    def __init__(self, model: str, **options: Any) -> None:
        super().__init__(make_model("anthropic", model, options))


class GeminiJudge(ModelJudge):
    """A judge that is a Gemini model.

    Args:
        model: The model's id, such as "gemini-2.5-flash".
        **options: Any of these.
            base_url: Another server's address. It is sent only the key that is given for it here.
            api_key: The key. By default it comes from GEMINI_API_KEY or GOOGLE_API_KEY.
            api_key_env: The name of another variable that holds the key.
            headers: Further HTTP headers.
            client: Your own `google.genai.Client`, in place of an address, a key and headers.
            reasoning_effort: How much the model may think, such as "low".
            max_output_tokens: A cap on each reply, which then never grows.
            extra_body: Further fields for the request's JSON.
            temperature: 0 by default.
            service_tier: "auto", "default", "flex" or "priority".
    """

    @check_arguments
    def __init__(self, model: str, **options: Any) -> None:
        super().__init__(make_model("gemini", model, options))


class DecisionJudge(ModelJudge):
    """A judge that is a decision model. It answers with probabilities, and gives no reasons and writes no text.

    All the questions about one case go in one request, whichever metrics ask them.

    Args:
        model: "decisions:gpt-6-luna" for OpenAI's Decisions API, "typesafe:jev-latest" for System One, or
            "gemini-decision-2".
        **options: Any of these.
            base_url: Another server's address. It is sent only the key that is given for it here.
            api_key: The key. By default it comes from OPENAI_API_KEY, TYPESAFE_API_KEY or GEMINI_API_KEY.
            api_key_env: The name of another variable that holds the key.
            headers: Further HTTP headers.
            client: Your own `openai.AsyncOpenAI` or `google.genai.Client`, in place of an address, a key and headers.
            extra_body: Further fields for the request's JSON.
    """

    @check_arguments
    def __init__(self, model: str, **options: Any) -> None:
        vendor, id = split_decision_name(model, has_address="base_url" in options)
        super().__init__(make_model(vendor, id, options))


class LocalJudge(ModelJudge):
    """A judge that runs on this machine, with no key. Its verdicts are read from the model's probabilities.

    Args:
        model: A Hugging Face id or a folder. By default, each kind of question goes to the small model that did best.
        **options: Any of these.
            device: Where the model runs, such as "cpu" or "cuda".
            dtype: The type of its weights, such as "float32".
            max_output_tokens: A cap on what it writes with `generate`.
    """

    @check_arguments
    def __init__(self, model: str | PathLike[str] | None = None, **options: Any) -> None:
        super().__init__(make_model("local", str(model or ""), options))


def _texts_shown(metric: Metric, case: Case) -> list[str]:
    """Return the texts of a case that a metric sends. A user's metric may send anything, so it counts them all."""
    if isinstance(metric, CaseRubric):
        return [text for rubric in metric.rubrics(case) for text in _texts_shown(rubric, case)]
    if isinstance(metric, JudgedMetric) and is_built_in(metric):
        return [text for text in metric.sections(case).values() if text]
    return [case.prompt, case.key("output"), case.key("trajectory")]
