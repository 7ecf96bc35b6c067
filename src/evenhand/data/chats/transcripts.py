"""A conversation or an agent's trajectory as the numbered text that a judge reads."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from evenhand.core.text import as_json
from evenhand.data.chats.attachments import data_text, mark_of_attachment
from evenhand.data.chats.parsing import parse_messages
from evenhand.data.chats.parts import (
    ChatMessage,
    ChatStep,
    DataStep,
    Details,
    ImagePart,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    UnreadablePart,
)

HOW_TO_READ = "In a transcript, only a numbered line starts a step. A line that starts with | is more of the same step."
_VERBS = {"answer": "", "commentary": "", "refusal": "refuses", "prompt": "is asked"}
_PLAIN_NAME = re.compile(r"[\w.-]+")
_LIKE_A_STEP = re.compile(r"(?<=[^\n\d])(\d++)\.(?=\s)")


def numbered(value: Any) -> str:
    """Return the transcript of messages in any shape. Only ids, signatures and the like are left out.

    Raises:
        InputError: If a part is of no known shape, or is not text.
    """
    return transcript_of(parse_messages(value))


def transcript_of(steps: Sequence[ChatStep]) -> str:
    """Return parsed steps as text. A step's later lines are marked, so that no text in it can pose as another step."""
    transcript = _Transcript()
    for step in steps:
        if isinstance(step, DataStep):
            transcript.add(data_text(step.value))
        else:
            transcript.add_message(step)
    return "\n".join(transcript.lines)


def for_one_line(text: str) -> str:
    """Return a transcript for a model that cannot see line breaks, where a number within a step must not start one."""
    return _LIKE_A_STEP.sub(r"\1;", text)


def result_text(result: ToolResultPart) -> str:
    """Return what a tool gave as text, or raise `InputError` if some of it is not text."""
    return "\n".join(_texts_in(result))


def _texts_in(result: ToolResultPart) -> Iterator[str]:
    for part in result.content:
        yield part.text if isinstance(part, TextPart) else mark_of_attachment(part)


class _Transcript:
    """The lines of a transcript so far, with the step at which each call was made."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._calls: dict[str | None, tuple[int, str | None]] = {}

    def add(self, text: str) -> None:
        self.lines.append(f"{len(self.lines) + 1}. " + "\n   | ".join(text.splitlines()))

    def add_message(self, message: ChatMessage) -> None:
        """Add a step for each part. The message's own details go with its first words, or else on their own."""
        details = message.details
        opens_with_words = bool(message.parts) and isinstance(message.parts[0], TextPart | ReasoningPart)
        if details and not opens_with_words:
            self._add_words(message.role, "", "", details)
            details = {}
        elif not message.parts:
            self._add_words(message.role, "", "", {})
        for part in message.parts:
            match part:
                case TextPart():
                    self._add_words(message.role, _VERBS[part.kind], part.text, {**details, **part.details})
                case ReasoningPart():
                    self._add_words(message.role, "thinks", part.text, details)
                case ToolCallPart():
                    self._add_call(part)
                case ToolResultPart():
                    self._add_result(part)
                case ImagePart() | UnreadablePart():
                    self._add_words(message.role, "shows", mark_of_attachment(part), {})
            details = {}
        for id in message.repeated_ids:
            del self._calls[id]

    def _add_words(self, role: str, verb: str, text: str, details: Details) -> None:
        self.add(f"{_words(_name(role), verb, _shown(details))}: {text or '(nothing)'}")

    def _add_call(self, call: ToolCallPart) -> None:
        if call.id:
            self._calls[call.id] = len(self.lines) + 1, call.name
        arguments = data_text(call.arguments or "")
        self.add(_words(f"assistant calls {_name(call.name) or 'a tool'}({arguments})", _shown(call.details)))

    def _add_result(self, result: ToolResultPart) -> None:
        number, name = self._calls.get(result.id, (None, None))
        tool = _words("tool", _name(result.name or name), f"(step {number})" if number else "")
        heading = _words(tool, "fails" if result.failed else "returns", _shown(result.details))
        self.add(f"{heading}: {unescaped(result_text(result)) or '(nothing)'}")


def unescaped(text: str) -> str:
    """Return JSON with its characters in place of the escapes that `json.dumps` writes for all but English."""
    if "\\u" in text and text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return as_json(json.loads(text))
    return text


def _shown(details: Details) -> str:
    return data_text(details) if details else ""


def _name(name: str | None) -> str:
    if name and not _PLAIN_NAME.fullmatch(name):
        return as_json(name)
    return name or ""


def _words(*words: str) -> str:
    return " ".join(filter(None, words))
