"""A model that runs in this process. Only `defaults`, `provider` and `worker` can be imported without torch."""

from evenhand.providers.local.defaults import DEFAULT_MODELS
from evenhand.providers.local.provider import LocalProvider

__all__ = ["DEFAULT_MODELS", "LocalProvider"]
