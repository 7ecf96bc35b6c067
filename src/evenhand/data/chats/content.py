"""The content of one message, as typed parts. A part of no known shape is an error."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.chats.attachments import attachment_part, data_text, text_and_attachments
from evenhand.data.chats.keys import Keys, as_list, unpacked
from evenhand.data.chats.parts import Details, Part, ReasoningPart, TextPart, ToolCallPart
from evenhand.data.chats.thinking import may_think, split_thinking, without_stray_closing
from evenhand.data.chats.tools import TEXT_TYPES, tool_parts

REASONING_TYPES = (
    "thought",
    "reasoning",
    "thinking",
    "redactedthinking",
    "reasoningcontent",
    "microsoft.extensions.ai.textreasoningcontent",
)
COMPACTED = "The messages before this were replaced by a summary."
CITATION_KEYS = ("citations", "annotations")
_TEXT_KEYS = ("text", "content", "value")
_THOUGHT_KEYS = ("summary", "content", "thinking", "reasoning", "thought", "thoughts", "text", "value")
_HARMONY_SETTINGS = ("systemcontent", "developercontent")
_MARKERS = ("stepstart", "cachepoint")  # They say nothing.


def read_content(content: Any, role: str, reasoning: Sequence[Part] = ()) -> list[Part]:
    """Return the parts of a message's content, which is a text, a list of parts, one part or structured data.

    `reasoning` is what the message has under a key of its own.
    """
    content = unpacked(content)
    if isinstance(content, dict) and not Keys(content).type:
        parts = _lone_part(content, role) or [TextPart(data_text(content))]
    else:
        parts = [part for each in as_list(content) for part in _read_part(each, role)]
    parts = _with_texts_joined(parts)
    if role == "assistant":
        thoughts = {part.text.strip() for part in (*reasoning, *parts) if isinstance(part, ReasoningPart)} - {""}
        parts = [each for part in parts for each in _with_thinking_apart(part, thoughts)]
    return parts


def _lone_part(content: dict[str, Any], role: str) -> list[Part]:
    """Return the part that an object with no type is, or nothing if it is the speaker's own structured data."""
    keys = Keys(content)
    if keys.take_text("text") is not None and not keys.rest():
        return _read_part(content, role)
    return list(tool_parts(Keys(content))) if role == "assistant" else []


def _read_part(value: Any, role: str) -> list[Part]:
    value = unpacked(value)
    if value is None or value == "":
        return []
    if isinstance(value, str | int | float):
        return list(text_and_attachments(str(value)))
    if not isinstance(value, dict):
        data_text(value)  # For bytes or an object of some class, this gives the better cause.
        raise InputError("it has a list where a part of a message should be. Give its text.")
    parts = known_part(value, role)
    if parts is None:
        raise InputError(f"it has a part {Keys(value).shape()}, which is no shape that is known. Give its text.")
    return parts


def known_part(value: dict[str, Any], role: str) -> list[Part] | None:
    """Return what one part of a message holds, which may be nothing, or None if its shape is not known."""
    keys = Keys(value)
    if keys.has("messagecontent"):  # OpenInference.
        return _read_part(keys.get("messagecontent"), role)
    if tools := tool_parts(Keys(value)):
        if role in ("user", "system") and isinstance(tools[0], ToolCallPart):
            return [TextPart(data_text(value))]  # It is their data, and not what the assistant did.
        return list(tools)
    if keys.type in REASONING_TYPES or keys.get("thought") is True or keys.has("reasoningcontent"):
        return _reasoning(keys)
    if keys.type in _HARMONY_SETTINGS and role == "system":
        return [TextPart(data_text(value))]
    if keys.type == "compaction":
        return [TextPart(f"{COMPACTED} {keys.text('content') or ''}".strip(), "commentary")]
    if (texts := _text(keys, role)) is not None:
        return texts
    if attachment := attachment_part(value):
        return [attachment]
    is_marker = keys.type in _MARKERS or keys.has("cachepoint") or keys.text("kind") == "cache-point"
    is_only_a_signature = not keys.type and not keys.rest()
    return [] if is_marker or is_only_a_signature else None


def _reasoning(keys: Keys) -> list[Part]:
    while keys.unwrap("reasoningcontent", "reasoningtext"):  # Bedrock.
        pass
    names = ("summary",) if keys.get("redacted") else _THOUGHT_KEYS
    thoughts = (each for name in names for each in as_list(keys.get(name)))
    texts = (each if isinstance(each, str) else Keys(each).text("text") for each in thoughts)
    text = "\n".join(filter(None, texts))
    return [ReasoningPart(text)] if text else []


def _text(keys: Keys, role: str) -> list[Part] | None:
    """Return the parts of anything that holds text: a text part, a refusal, a plain document or a search result."""
    if keys.type == "document" and Keys(keys.get("source")).type in ("text", "content"):
        keys.unwrap("source")
        content = keys.take("data", "content")
        keys.take("mediatype")
    elif keys.type == "searchresult" or (not keys.type and keys.unwrap("citationscontent", "searchresult")):
        content = keys.take("content")
    elif keys.type in ("refusal", "") and (refusal := keys.take_text("refusal")) is not None:
        return [TextPart(refusal, "refusal", keys.rest())]
    elif keys.type in TEXT_TYPES and keys.has(*_TEXT_KEYS):
        content = keys.take_filled(*_TEXT_KEYS)
        if isinstance(content, dict):  # OpenAI's Assistants API has {"value": ..., "annotations": ...}.
            content = Keys(content).text("value") or data_text(content)
    elif keys.type in TEXT_TYPES and not keys.rest():
        return []
    elif not keys.type and keys.text("text") is not None:
        content = keys.take("text")
    else:
        return None
    is_refusal = keys.take("refusal") is True  # Inspect marks its text.
    details = _without_ciphers(keys.rest())
    parts = [part for each in as_list(content) for part in _read_part(each, role)]
    first = parts[0] if parts else None
    if isinstance(first, TextPart):
        parts[0] = TextPart(first.text, "refusal" if is_refusal else "answer", details)
    return parts


def _without_ciphers(details: dict[str, Any]) -> Details:
    if isinstance(details.get("citations"), list):
        citations = (Keys(each) for each in details["citations"])
        details["citations"] = [_without(keys, "encryptedindex") for keys in citations]
    return details


def _without(keys: Keys, name: str) -> dict[str, Any]:
    keys.take(name)
    return keys.rest()


def _with_texts_joined(parts: Iterable[Part]) -> list[Part]:
    """Make one text of neighbouring ones that differ only in their citations."""
    runs: list[list[Any]] = []
    for part in parts:
        if runs and _is_plain_text(part) and _is_plain_text(runs[-1][-1]):
            runs[-1].append(part)
        else:
            runs.append([part])
    return [run[0] if len(run) == 1 else _joined(run) for run in runs]


def _is_plain_text(part: Part) -> bool:
    if not isinstance(part, TextPart) or part.kind != "answer":
        return False
    return all(key in CITATION_KEYS and isinstance(value, list) for key, value in part.details.items())


def _joined(texts: list[TextPart]) -> TextPart:
    """A provider cuts its text at each citation, even within a sentence. Other texts each get a line."""
    details: dict[str, list[Any]] = {}
    for text in texts:
        for key, citations in text.details.items():
            details.setdefault(key, []).extend(citations)
    pieces = [texts[0].text]
    for text in texts[1:]:
        is_spaced = pieces[-1][-1:].isspace() or text.text[:1].isspace()
        pieces += [text.text] if "citations" in details or is_spaced else ["\n", text.text]
    return TextPart("".join(pieces), details=details)


def _with_thinking_apart(part: Part, thoughts: set[str]) -> list[Part]:
    """Split the reasoning off a text. `thoughts` are those that its message gives apart from it."""
    if not isinstance(part, TextPart) or not may_think(part.text):
        return [part]
    said = without_stray_closing(part.text)
    is_answer = bool(thoughts) and said.strip() not in thoughts
    thinking, answer = split_thinking(said if is_answer else part.text)
    parts: list[Part] = [ReasoningPart(thinking)] if thinking else []
    return [*parts, replace(part, text=answer)] if answer else parts


def as_reasoning(value: Any) -> list[Part]:
    """Return the reasoning that a message has under a key of its own."""
    return [ReasoningPart(as_text(value))] if value else []
