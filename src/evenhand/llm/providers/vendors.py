"""Every vendor and host, by the prefix of its models' names."""

import re

from evenhand.core.calls import SKILLS, Provider, Skill
from evenhand.core.errors import SettingsError
from evenhand.core.model_options import ModelOptions
from evenhand.llm.providers import hosts
from evenhand.llm.providers.anthropic import AnthropicProvider
from evenhand.llm.providers.gemini import GeminiProvider
from evenhand.llm.providers.local import DEFAULT_MODELS, LocalProvider
from evenhand.llm.providers.openai import OpenAIProvider

VENDORS: dict[str, type[Provider]] = {
    each.vendor: each
    for each in (
        *(OpenAIProvider, AnthropicProvider, GeminiProvider, LocalProvider),
        *(hosts.AzureProvider, hosts.OpenRouterProvider, hosts.OllamaProvider),
        *(hosts.BedrockChatProvider, hosts.VertexGeminiProvider),
    )
}
# A cloud serves Claude through Anthropic's API, and its other models through another.
_CLAUDE: dict[str, type[Provider]] = {"bedrock": hosts.BedrockClaudeProvider, "vertex": hosts.VertexClaudeProvider}
_PLAIN_IDS = {"openai": r"gpt-(?!oss)|chatgpt-|o\d(-|$)|ft:gpt-", "anthropic": "claude-", "gemini": "gemini-"}
# The SDK clients that each kind of judge takes, by class name.
_CLIENTS: dict[str, dict[str, type[Provider]]] = {
    "openai": {"AsyncAzureOpenAI": hosts.AzureProvider, "AsyncOpenAI": OpenAIProvider},
    "anthropic": {
        "AsyncAnthropic": AnthropicProvider,
        "AsyncAnthropicBedrock": hosts.BedrockClaudeProvider,
        "AsyncAnthropicBedrockMantle": hosts.BedrockClaudeProvider,
        "AsyncAnthropicVertex": hosts.VertexClaudeProvider,
    },
    "gemini": {"Client": GeminiProvider, "AsyncClient": GeminiProvider},
}


def split_name(name: str) -> tuple[str | None, str]:
    """The vendor, if the name tells it, and the model's id."""
    vendor, _, model = name.partition(":")
    if vendor in VENDORS and (model or vendor == "local"):
        return vendor, model
    return next((vendor for vendor, pattern in _PLAIN_IDS.items() if re.match(pattern, name)), None), name


def providers_of(vendor: str, model: str, options: ModelOptions) -> dict[Skill, Provider]:
    """With no model named, each kind of question goes to the small local model that measured best."""
    kind = _kind(vendor, model, options)
    chosen = DEFAULT_MODELS if vendor == "local" and not model else dict.fromkeys(SKILLS, model)
    made = {name: kind(name, options) for name in set(chosen.values())}
    return {skill: made[name] for skill, name in chosen.items()}


def _kind(vendor: str, model: str, options: ModelOptions) -> type[Provider]:
    if options.client is not None and vendor in _CLIENTS:
        return _kind_for_client(vendor, options.client)
    if vendor == "openai" and (options.azure_endpoint is not None or options.api_version is not None):
        return hosts.AzureProvider
    return _CLAUDE[vendor] if vendor in _CLAUDE and "claude" in model else VENDORS[vendor]


def _kind_for_client(vendor: str, client: object) -> type[Provider]:
    known, package = _CLIENTS[vendor], "google.genai" if vendor == "gemini" else vendor
    for kind in type(client).__mro__:
        if kind.__module__.startswith(package) and kind.__name__ in known:
            on_vertex = vendor == "gemini" and client._api_client.vertexai  # type: ignore[attr-defined]
            return hosts.VertexGeminiProvider if on_vertex else known[kind.__name__]
    wanted = "Client" if vendor == "gemini" else min(known, key=len)
    raise SettingsError(f"client must be a {package}.{wanted} or one of its kind, not {type(client).__name__}.")
