"""Finding the provider for a model's name. Every vendor and host is listed here."""

import re
from typing import NamedTuple

from evenhand.core.calls import SKILLS, Provider, Skill
from evenhand.core.errors import SettingsError
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers import hosts
from evenhand.llm.providers.anthropic import AnthropicProvider
from evenhand.llm.providers.decisions import GeminiDecisionProvider, OpenAIDecisionProvider, SystemOneProvider
from evenhand.llm.providers.gemini import GeminiProvider
from evenhand.llm.providers.local import DEFAULT_MODELS, LocalProvider
from evenhand.llm.providers.openai import OpenAIProvider
from evenhand.llm.providers.user_clients import private_part

VENDORS: dict[str, type[Provider]] = {
    provider.vendor: provider
    for provider in (
        OpenAIProvider,
        AnthropicProvider,
        GeminiProvider,
        LocalProvider,
        hosts.AzureProvider,
        hosts.OpenRouterProvider,
        hosts.OllamaProvider,
        hosts.BedrockChatProvider,
        hosts.VertexGeminiProvider,
        OpenAIDecisionProvider,
        SystemOneProvider,
    )
}
"""The provider for each prefix of a model's name, such as the "openai" of "openai:gpt-6-luna"."""

# A cloud serves Claude through Anthropic's API, and its other models through another.
_CLAUDE_PROVIDERS: dict[str, type[Provider]] = {
    "bedrock": hosts.BedrockClaudeProvider,
    "vertex": hosts.VertexClaudeProvider,
}
# The ids that tell their vendor without a prefix.
_MODEL_ID_PATTERNS = {"openai": r"gpt-(?!oss)|chatgpt-|o\d(-|$)|ft:gpt-", "anthropic": "claude-", "gemini": "gemini-"}
# The SDK clients that each kind of judge takes, by class name.
_PROVIDERS_BY_CLIENT: dict[str, dict[str, type[Provider]]] = {
    "openai": {"AsyncAzureOpenAI": hosts.AzureProvider, "AsyncOpenAI": OpenAIProvider},
    "anthropic": {
        "AsyncAnthropic": AnthropicProvider,
        "AsyncAnthropicBedrock": hosts.BedrockClaudeProvider,
        "AsyncAnthropicBedrockMantle": hosts.BedrockClaudeProvider,
        "AsyncAnthropicVertex": hosts.VertexClaudeProvider,
    },
    "gemini": {"Client": GeminiProvider, "AsyncClient": GeminiProvider},
}


class VendorAndModel(NamedTuple):
    """The two parts of a model's name."""

    vendor: str | None
    """It is None if the name does not tell."""
    model: str


def split_name(name: str) -> VendorAndModel:
    """Return the vendor and the model's id in a name such as "openai:gpt-6-luna", "claude-haiku-4-5" or "local"."""
    prefix, _, model = name.partition(":")
    if prefix in VENDORS and (model or prefix == "local"):
        return VendorAndModel(prefix, model)
    for vendor, pattern in _MODEL_ID_PATTERNS.items():
        if re.match(pattern, name):
            return VendorAndModel(vendor, name)
    return VendorAndModel(None, name)


def providers_of(vendor: str, model: str, options: ModelOptions) -> dict[Skill, Provider]:
    """Return the provider for each kind of question.

    They are all the same one, except for "local" with no model: each kind then goes to the small model that measured
    best at it.
    """
    provider_class = _provider_class(vendor, model, options)
    models = DEFAULT_MODELS if vendor == "local" and not model else dict.fromkeys(SKILLS, model)
    providers = {name: provider_class(name, options) for name in set(models.values())}
    return {skill: providers[name] for skill, name in models.items()}


def split_decision_name(name: str, *, has_address: bool) -> tuple[str, str]:
    """Return the vendor and the id of a decision model. Here "gpt-6-luna" cannot mean the chat model."""
    vendor, model = split_name(name)
    if vendor == "openai":
        return "decisions", model
    if vendor is None and (has_address or model.startswith("jev-")):
        return "typesafe", model
    if vendor is not None and (vendor in ("decisions", "typesafe") or _is_gemini_decision_model(vendor, model)):
        return vendor, model
    raise SettingsError(
        f"{name!r} is not a decision model. Try decisions:gpt-6-luna, typesafe:jev-latest or gemini-decision-2."
    )


def _is_gemini_decision_model(vendor: str, model: str) -> bool:
    return vendor == "gemini" and model.startswith("gemini-decision")


def _check_decision_client(vendor: str, client: object) -> None:
    """Raise unless the user's client, if there is one, is for the vendor's own API."""
    if client is not None and _provider_class_for_client(vendor, client) is not VENDORS[vendor]:
        raise SettingsError("A decision model takes a client only for OpenAI's or Gemini's own API, and not a cloud's.")


def _provider_class(vendor: str, model: str, options: ModelOptions) -> type[Provider]:
    if _is_gemini_decision_model(vendor, model):
        _check_decision_client("gemini", options.client)
        return GeminiDecisionProvider
    if vendor == "decisions":
        _check_decision_client("openai", options.client)
    if options.client is not None and vendor in _PROVIDERS_BY_CLIENT:
        return _provider_class_for_client(vendor, options.client)
    if vendor == "openai" and (options.azure_endpoint is not None or options.api_version is not None):
        return hosts.AzureProvider
    if vendor in _CLAUDE_PROVIDERS and "claude" in model:
        return _CLAUDE_PROVIDERS[vendor]
    return VENDORS[vendor]


def _provider_class_for_client(vendor: str, client: object) -> type[Provider]:
    providers = _PROVIDERS_BY_CLIENT[vendor]
    package = "google.genai" if vendor == "gemini" else vendor
    for client_class in type(client).__mro__:
        if client_class.__module__.startswith(package) and client_class.__name__ in providers:
            on_vertex = vendor == "gemini" and private_part(client, "_api_client.vertexai")
            return hosts.VertexGeminiProvider if on_vertex else providers[client_class.__name__]
    usual_client = "Client" if vendor == "gemini" else min(providers, key=len)
    raise SettingsError(f"client must be a {package}.{usual_client} or one of its kind, not {type(client).__name__}.")
