"""The output caps that a request may be sent with, and the most that it can then be billed for."""

import json

from evenhand.core.calls import Provider, Request, Tokens
from evenhand.core.settings import Settings

# Tokens that a provider adds: around each message, and in the instructions that it writes for a schema.
TOKENS_A_MESSAGE = 16
TOKENS_A_REQUEST = 512
TOKENS_A_QUESTION = 64  # Around each of a decision model's questions, besides a message's worth for each answer.
BYTES_A_TOKEN = 4  # Assumed until a run has shown how a model and a metric really behave.
REASONING_ROOM = (14336, 6144, 2048, 0)  # Added to the default of 2,048, these make 16,384 at most.

Caps = tuple[int, ...]
"""The output caps that a request may be sent with, from the largest down. Where the user set one, it is alone."""


def caps_for(provider: Provider, request: Request, settings: Settings) -> Caps:
    """Return a request's caps: the request's own, the model's, the setting, or else a default that can grow."""
    if own := request.max_tokens or provider.options.max_output_tokens:
        return (own,)
    if "max_output_tokens" in settings.model_fields_set:
        return (settings.max_output_tokens,)
    least = max(settings.max_output_tokens, request.min_tokens)
    return tuple(least + room for room in REASONING_ROOM) if provider.hosted else (least,)


def request_bytes(provider: Provider, request: Request) -> int:
    """Return a request's size, in which each image counts as the text that would probably cost as much."""
    image_tokens = sum(provider.image_tokens(image).likely for image in request.images)
    return _text_bytes(request) + BYTES_A_TOKEN * image_tokens


def _text_bytes(request: Request) -> int:
    """Return the size in UTF-8 of a request's messages, schema and questions."""
    texts = [message.content for message in request.messages]
    if request.schema:
        texts.append(json.dumps(request.schema))
    return sum(len(text.encode(errors="replace")) for text in texts) + sum(each.size for each in request.questions)


def input_bound(provider: Provider, request: Request) -> int:
    """Return the most input tokens in a request's text and images. No tokeniser makes more than one token of a byte."""
    image_tokens = sum(provider.image_tokens(image).most for image in request.images)
    framing = TOKENS_A_REQUEST + TOKENS_A_MESSAGE * len(request.messages)
    framing += sum(TOKENS_A_QUESTION + TOKENS_A_MESSAGE * each.answer_count for each in request.questions)
    return _text_bytes(request) + image_tokens + framing


def token_bound(provider: Provider, request: Request, cap: int) -> Tokens:
    """Return the most tokens that a request can be billed for, with the uncapped ones that its provider adds."""
    uncapped = provider.uncapped
    return Tokens(input=input_bound(provider, request) + uncapped.input, output=cap + uncapped.output)
