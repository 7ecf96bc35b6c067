"""What metrics read from an agent's trajectory: its transcript, the user's request, and what its tools returned."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.case import Case
from evenhand.data.chats.attachments import data_text
from evenhand.data.chats.conversations import conversation_in, role_of
from evenhand.data.chats.keys import as_list
from evenhand.data.chats.messages import read_message
from evenhand.data.chats.parsing import parse_messages
from evenhand.data.chats.parts import ChatMessage, ToolCallPart, ToolResultPart, without_parts
from evenhand.data.chats.transcripts import numbered, result_text, transcript_of, unescaped
from evenhand.data.values import readable, reply_steps


def transcript(steps: Any) -> str:
    """Return a list of steps or a graph's state as a numbered transcript. Any other value is read as it is."""
    if isinstance(steps, list | tuple) or conversation_in(steps):
        return numbered(steps)
    return readable(steps, is_answer=True)


def opening_requests(steps: Any) -> list[str]:
    """Return the user's first message among the steps, and any more that came before the assistant replied to it."""
    texts: list[str] = []
    for step in conversation_in(steps) or as_list(steps):
        if texts and role_of(step) not in ("user", "system"):
            break
        with suppress(InputError):
            if role_of(step) == "user" and (text := read_message(step, ())[1]):
                texts.append(text)
    return texts


def tool_evidence(case: Case) -> list[str]:
    """Return a passage for each result that a tool gave before the output: in the input, the trajectory or the reply.

    Raises:
        InputError: If a message has a part of no known shape, or a result is not text.
    """
    passages: list[str] = []
    for name in ("input", "trajectory", "output"):
        try:
            passages += _passages(_tool_parts(name, case.column(name)))
        except InputError as error:
            raise InputError(f"`{name}` cannot be judged: {error}") from None
    return list(dict.fromkeys(passages))  # A trajectory often repeats the input.


def without_tools(messages: Any) -> str:
    """Return the transcript of only what was said, for a judge who is shown the tools' results apart."""
    return transcript_of(without_parts(parse_messages(messages), ToolCallPart, ToolResultPart))


def _tool_parts(name: str, value: Any) -> list[ToolCallPart | ToolResultPart]:
    if value is None or isinstance(value, str):
        return []
    if name != "trajectory" and not conversation_in(value) and reply_steps(value) is None:
        return []
    is_content = name != "trajectory" and isinstance(value, list) and not conversation_in(value)
    steps = (reply_steps(value) if is_content else None) or parse_messages(value)
    parts = (part for step in steps if isinstance(step, ChatMessage) for part in step.parts)
    return [part for part in parts if isinstance(part, ToolCallPart | ToolResultPart)]


def _passages(parts: Iterable[ToolCallPart | ToolResultPart]) -> Iterator[str]:
    """Yield each result with its call, which is the one with its id or else the only one that it could answer."""
    waiting: list[ToolCallPart] = []
    for part in parts:
        if isinstance(part, ToolCallPart):
            waiting.append(part)
            continue
        calls = [call for call in waiting if part.id and call.id == part.id][-1:]
        calls = calls or [call for call in waiting if part.name in (None, call.name)]
        if len(calls) == 1:
            waiting.remove(calls[0])
        yield _passage(part, calls[0] if len(calls) == 1 else None)


def _passage(result: ToolResultPart, call: ToolCallPart | None) -> str:
    name = result.name or (call.name if call else None)
    tool = f"The tool {name}" if name else "A tool"
    if call and call.arguments:
        tool += f", called with {data_text(call.arguments)},"
    return f"{tool} {'failed' if result.failed else 'returned'}:\n{unescaped(result_text(result)) or '(nothing)'}"
