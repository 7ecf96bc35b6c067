"""The passages of a panel on the labelling page: a text, or each part of each message of a conversation."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.text import printable
from evenhand.data.chats.attachments import as_data, data_text, mark_of_attachment
from evenhand.data.chats.parts import (
    ChatMessage,
    ChatStep,
    DataStep,
    Details,
    Part,
    ReasoningPart,
    TextPart,
    ToolCallPart,
    ToolResultPart,
)
from evenhand.data.chats.transcripts import result_text, unescaped
from evenhand.data.files.cells import parse_json
from evenhand.jobs.trust.label.blocks import LineBlock, blocks_in

_VERBS = {"refusal": " refuses", "prompt": " is asked"}
_SPREAD_LENGTHS = range(37, 500)
"""Data of these lengths gets a line for each value. Less fits on a phone's line, and more would fill screens."""


@dataclass(frozen=True, slots=True)
class Passage:
    """A text in a panel.

    Attributes:
        blocks: The text.
        heading: Who says or does it, if it is part of a conversation.
        role: The role of a speaker. Calls, results, thoughts and other steps have none.
        details: Whatever else a judge is told about it, such as a speaker's name.
    """

    blocks: Sequence[LineBlock]
    heading: str = ""
    role: str = ""
    details: str = ""


def text_passage(text: str) -> Passage:
    return Passage(blocks_in(printable(text)))


def chat_passages(steps: Sequence[ChatStep]) -> Iterator[Passage]:
    """Yield a passage for each part of each step."""
    tool_names: dict[str | None, str | None] = {}
    for step in steps:
        if isinstance(step, DataStep):
            yield Passage(_data_blocks(step.value), heading="step")
            continue
        tool_names |= {call.id: call.name for call in step.calls if call.id}
        details = step.details
        for part in step.parts or [TextPart("")]:
            yield _part_passage(step, part, details, tool_names)
            details = {}


def _part_passage(
    message: ChatMessage, part: Part, details: Details, tool_names: dict[str | None, str | None]
) -> Passage:
    role = ""
    match part:
        case TextPart():
            role, heading = message.role, message.role + _VERBS.get(part.kind, "")
            blocks = blocks_in(printable(part.text))
        case ReasoningPart():
            heading, blocks = f"{message.role} thinks", blocks_in(printable(part.text))
        case ToolCallPart():
            heading, blocks = f"assistant calls {part.name or 'a tool'}", _data_blocks(part.arguments or "")
        case ToolResultPart():
            tool = " ".join(filter(None, ["tool", part.name or tool_names.get(part.id)]))
            heading = f"{tool} fails" if part.failed else f"{tool} returns"
            blocks = _data_blocks(_decoded(result_text(part)))
        case _:
            role, heading, blocks = message.role, message.role, blocks_in(mark_of_attachment(part))
    if isinstance(part, TextPart | ToolCallPart | ToolResultPart):
        details = {**details, **part.details}
    shown_details = printable(data_text(details)) if details else ""
    return Passage(blocks, heading=printable(heading), role=role, details=shown_details)


def _decoded(text: str) -> Any:
    """Return the list or object that a tool's result spells, if writing it again would change only its spacing."""
    text = unescaped(text)
    try:
        value = parse_json(text)
    except ValueError:
        return text
    is_faithful = "".join(json.dumps(value, ensure_ascii=False).split()) == "".join(text.split())
    return value if is_faithful and isinstance(value, list | dict) else text


def _data_blocks(value: Any) -> list[LineBlock]:
    if isinstance(value, str):
        return blocks_in(printable(value))
    text = data_text(value)
    if len(text) in _SPREAD_LENGTHS:
        text = json.dumps(as_data(value), ensure_ascii=False, indent=1)
    return [LineBlock("data", printable(text))]
