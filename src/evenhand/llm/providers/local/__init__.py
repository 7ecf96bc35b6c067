"""Models that run in this process. Only `defaults`, `provider` and `worker` can be imported without torch."""

from evenhand.llm.providers.local.defaults import DEFAULT_MODELS
from evenhand.llm.providers.local.provider import LocalProvider

__all__ = ["DEFAULT_MODELS", "LocalProvider"]
