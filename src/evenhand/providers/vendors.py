"""Every vendor, by the prefix of its models' names."""

import re

from evenhand.core.calls import SKILLS, Provider, Skill
from evenhand.core.options import ModelOptions
from evenhand.providers.anthropic import AnthropicProvider
from evenhand.providers.gemini import GeminiProvider
from evenhand.providers.local import DEFAULT_MODELS, LocalProvider
from evenhand.providers.openai import AzureProvider, OpenAIProvider

VENDORS: dict[str, type[Provider]] = {
    each.vendor: each for each in (OpenAIProvider, AzureProvider, AnthropicProvider, GeminiProvider, LocalProvider)
}
_PLAIN_IDS = {"openai": r"gpt-(?!oss)|chatgpt-|o\d(-|$)|ft:gpt-", "anthropic": "claude-", "gemini": "gemini-"}


def split_name(name: str) -> tuple[str | None, str]:
    """The vendor, if the name tells it, and the model's id."""
    vendor, _, model = name.partition(":")
    if vendor in VENDORS and (model or vendor == "local"):
        return vendor, model
    return next((vendor for vendor, pattern in _PLAIN_IDS.items() if re.match(pattern, name)), None), name


def providers_of(vendor: str, model: str, options: ModelOptions) -> dict[Skill, Provider]:
    """With no model named, each kind of question goes to the small local model that measured best."""
    if vendor == "openai" and (options.azure_endpoint is not None or options.api_version is not None):
        vendor = "azure"
    chosen = DEFAULT_MODELS if vendor == "local" and not model else dict.fromkeys(SKILLS, model)
    made = {name: VENDORS[vendor](name, options) for name in set(chosen.values())}
    return {skill: made[name] for skill, name in chosen.items()}
