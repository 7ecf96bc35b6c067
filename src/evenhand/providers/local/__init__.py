"""A model that runs in this process. Only `provider` and `worker` can be imported without torch."""

from evenhand.providers.local.provider import DEFAULT_MODELS, LocalProvider

__all__ = ["DEFAULT_MODELS", "LocalProvider"]
