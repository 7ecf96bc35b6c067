"""Judges behind an API. They are asked for JSON: a justification, then the verdict."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from evenhand.core.calls import Provider, Skill
from evenhand.core.outcomes import Answered, Unscored
from evenhand.core.pairs import Pair, Round
from evenhand.core.scores import Case, Scored
from evenhand.gateway import admit
from evenhand.judges.model import ModelJudge
from evenhand.metrics.base import JudgedMetric, Metric
from evenhand.metrics.pairwise import pair_request, read_round
from evenhand.providers.anthropic import AnthropicProvider
from evenhand.providers.gemini import GeminiProvider
from evenhand.providers.hosted import HostedProvider
from evenhand.providers.openai import AzureProvider, OpenAIProvider

DEFAULT_OPENAI_MODEL = "gpt-5.4-mini"


class HostedJudge(ModelJudge):
    """With its own `base_url`, a judge sends only the key given as `api_key` or named by `api_key_env`."""

    provider_type: ClassVar[type[HostedProvider]]

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        headers: Mapping[str, str] | None = None,
        max_output_tokens: int | None = None,
    ) -> None:
        provider = self.provider_type(
            model, base_url=base_url, api_key=api_key, api_key_env=api_key_env, headers=headers
        )
        self._use(provider, max_output_tokens, temperature=0.0)

    def _use(self, provider: Provider, max_output_tokens: int | None, temperature: float) -> None:
        self._provider = provider
        self.model = provider.model
        self.name = provider.name
        self.max_output_tokens = max_output_tokens
        self.temperature = temperature

    @property
    def models(self) -> list[str]:
        return [self.model]

    def provider(self, skill: Skill) -> Provider:
        return self._provider

    def check(self, metric: Metric | None) -> None:
        admit(self._provider)

    async def sample_score(self, metric: JudgedMetric, case: Case, sample: int) -> Answered[Scored] | Unscored:
        request = replace(metric.request(case), sample=sample, temperature=self.temperature)
        return await self.ask(request, lambda reply: metric.read(case, reply.text))

    async def look(self, pair: Pair, sample: int) -> Round:
        request = replace(pair_request(pair), sample=sample, temperature=self.temperature)
        outcome = await self.ask(request, lambda reply: read_round(reply.text))
        if isinstance(outcome, Unscored):
            return Round(None, error=outcome.reason, cost=outcome.cost)
        return Round(*outcome.value, cost=outcome.cost)


class OpenAIJudge(HostedJudge):
    """OpenAI or any compatible server. With `azure_endpoint` or `api_version`, `model` is an Azure deployment."""

    def __init__(
        self,
        model: str = DEFAULT_OPENAI_MODEL,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        api_key_env: str | None = None,
        headers: Mapping[str, str] | None = None,
        max_output_tokens: int | None = None,
        temperature: float = 0.0,
        azure_endpoint: str | None = None,
        api_version: str | None = None,
    ) -> None:
        options: dict[str, Any] = {"api_key": api_key, "api_key_env": api_key_env, "headers": headers}
        provider = (
            AzureProvider(model, azure_endpoint=azure_endpoint or base_url, api_version=api_version, **options)
            if azure_endpoint is not None or api_version is not None
            else OpenAIProvider(model, base_url=base_url, **options)
        )
        self._use(provider, max_output_tokens, temperature)


class OpenAIChatModel(OpenAIJudge):
    """The same model, named for when it writes with `generate` or runs a program rather than judges."""


class AnthropicJudge(HostedJudge):
    provider_type = AnthropicProvider


class GeminiJudge(HostedJudge):
    provider_type = GeminiProvider
