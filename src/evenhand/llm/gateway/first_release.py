"""Recognising the requests in a batch that evenhand 0.1.0 sent, whose keys were made in another way."""

import hashlib
import json

from evenhand.core.calls import Provider, Request
from evenhand.core.settings import Settings
from evenhand.store.batches import Batch


def is_from_first_release(batch: Batch) -> bool:
    """Return whether evenhand 0.1.0 sent a batch."""
    return any(item.cap is None for item in batch.items.values())


def first_release_cap(provider: Provider, request: Request, settings: Settings) -> int:
    """Return the output cap with which 0.1.0 would have sent a request."""
    return request.max_tokens or provider.options.max_output_tokens or settings.max_output_tokens


def first_release_key(provider: Provider, request: Request, cap: int) -> str | None:
    """Return the key that 0.1.0 gave a request, or None if the model has an option that 0.1.0 could not send."""
    if provider.options.reasoning_effort or provider.options.extra_body:
        return None
    parts = [
        provider.vendor,
        provider.endpoint,
        provider.model,
        [(message.role, message.content) for message in request.messages],
        request.schema,
        request.choices,
        cap,
        float(request.temperature),
        request.sample,
        request.owner,
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
