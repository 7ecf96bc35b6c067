"""Telling a reply that has no text from a path that is wrong."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.files.paths import texts_by_path
from evenhand.jobs.targets.services.endings import UNNAMED

_TEXT = "some text"


class NoTextFound(InputError):
    """The path of the output finds nothing in a whole stream. Only other replies can show whether the path is right."""


def has_no_text(documents: Sequence[Any], end: str | None) -> bool:
    """Return whether a stream has no text but the names of its events, so that no path could find an answer."""
    texts = (text for each in documents for path, text in texts_by_path(each, "") if path not in ("event", "type"))
    return all(text.strip() in ("", end) for text in texts)


def is_standard_path(search: Callable[[Mapping[str, Any]], Any], documents: Sequence[Any]) -> bool:
    """Return whether a path would find the text of a reply in this protocol. If it finds none, there is none."""
    pieces = filter(None, map(_piece_of_text, documents))
    named = ({"event": name, **piece} for piece in pieces for name in (UNNAMED, piece.get("type")))
    return any(search(each) == _TEXT for each in named)


def _piece_of_text(document: Any) -> dict[str, Any] | None:
    """Return a reply or an event with text, in the protocol that a whole reply or an end event belongs to."""
    match document:
        case {"choices": [{"delta": _}, *_]}:  # OpenAI.
            return {**document, "choices": [{"index": 0, "delta": {"content": _TEXT}}]}
        case {"choices": [{"message": _}, *_]}:
            return {**document, "choices": [{"index": 0, "message": {"role": "assistant", "content": _TEXT}}]}
        case {"type": "response.completed"}:
            return {"type": "response.output_text.delta", "delta": _TEXT}
        case {"type": "message_stop"}:  # Anthropic.
            return {"type": "content_block_delta", "delta": {"type": "text_delta", "text": _TEXT}}
        case {"type": "message", "content": []}:
            return {**document, "content": [{"type": "text", "text": _TEXT}]}
        case {"candidates": [{"finishReason": str()}]}:  # Gemini.
            return {"candidates": [{"content": {"role": "model", "parts": [{"text": _TEXT}]}}]}
        case {"type": "RUN_FINISHED"}:  # AG-UI.
            return {"type": "TEXT_MESSAGE_CONTENT", "delta": _TEXT}
        case {"type": "finish"}:  # The AI SDK.
            return {"type": "text-delta", "delta": _TEXT}
        case {"done": True}:  # Ollama.
            return {"done": False, "message": {"role": "assistant", "content": _TEXT}, "response": _TEXT}
    return None
