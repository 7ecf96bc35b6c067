"""The passages of a panel on the labelling page: a text, or each part of each message of a conversation."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.decoding import parse_json
from evenhand.core.text import printable
from evenhand.data.chats.attachments import as_data, data_text, mark_of_attachment
from evenhand.data.chats.parsing import calls_of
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


class _ShownCalls:
    """The calls so far. Those of a tool that is called more than once are numbered, as results come in any order."""

    def __init__(self, steps: Sequence[ChatStep]) -> None:
        self._totals = Counter(call.name for call in calls_of(steps))
        self._made = Counter[str | None]()
        self._by_id: dict[str | None, tuple[str | None, str]] = {}

    def heading_of_call(self, call: ToolCallPart) -> str:
        self._made[call.name] += 1
        number = f" (call {self._made[call.name]})" if call.id and self._totals[call.name] > 1 else ""
        if call.id:
            self._by_id[call.id] = call.name, number
        return f"assistant calls {call.name or 'a tool'}{number}"

    def forget(self, ids: set[str]) -> None:
        for id in ids:
            del self._by_id[id]

    def heading_of_result(self, result: ToolResultPart) -> str:
        name, number = self._by_id.get(result.id, (None, ""))
        tool = " ".join(filter(None, ["tool", result.name or name]))
        return f"{tool}{number} {'fails' if result.failed else 'returns'}"


def chat_passages(steps: Sequence[ChatStep]) -> Iterator[Passage]:
    """Yield a passage for each part of each step."""
    calls = _ShownCalls(steps)
    for step in steps:
        if isinstance(step, DataStep):
            yield Passage(_data_blocks(step.value), heading="step")
            continue
        details = step.details
        for part in step.parts or [TextPart("")]:
            yield _part_passage(step, part, details, calls)
            details = {}
        calls.forget(step.repeated_ids)


def _part_passage(message: ChatMessage, part: Part, details: Details, calls: _ShownCalls) -> Passage:
    role = ""
    match part:
        case TextPart():
            role, heading = message.role, message.role + _VERBS.get(part.kind, "")
            blocks = blocks_in(printable(part.text))
        case ReasoningPart():
            heading, blocks = f"{message.role} thinks", blocks_in(printable(part.text))
        case ToolCallPart():
            heading, blocks = calls.heading_of_call(part), _data_blocks(part.arguments or "")
        case ToolResultPart():
            heading, blocks = calls.heading_of_result(part), _data_blocks(_decoded(result_text(part)))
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
