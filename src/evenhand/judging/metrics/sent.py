"""What an agent sent, as its client would get it. A judge reads a reply without the thinking that is in its text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.case import Case
from evenhand.data.chats.conversations import conversation_in, role_of
from evenhand.data.chats.parsing import parse_messages
from evenhand.data.chats.parts import ChatMessage, TextPart
from evenhand.data.chats.thinking import may_think
from evenhand.data.files.cells import structure_in
from evenhand.data.values import readable, reply_steps

AS_SENT = "replies_as_sent"
"""The column that holds each reply with its thinking, where the case's output and trajectory have lost that."""

_BREAK = "\U0010fffd"  # A private character. Inside a tag, it keeps the parser from knowing the tag.
_INSIDE_A_TAG = re.compile(r"(?<=thi)(?=nk)|(?<=<\|chan)(?=nel)", re.IGNORECASE)


def with_thinking_noted(replies: Sequence[Any]) -> dict[str, list[str]]:
    """Return the column for replies that are about to lose their thinking, or no column if they have none."""
    with suppress(InputError):
        sent = list(map(_text_as_sent, replies))
        if sent != [readable(each, is_answer=True) for each in replies]:
            return {AS_SENT: sent}
    return {}


def replies_as_sent(case: Case) -> list[str]:
    """Return texts that end with the last reply, and hold all the thinking that was in any reply's text."""
    if AS_SENT in case.metadata:
        return [text for text in case.metadata[AS_SENT] if isinstance(text, str)]
    return [_text_as_sent("" if case.output is None else case.output)]


def all_sent(case: Case) -> Iterator[str]:
    """Yield all that the agent said: its replies, its messages on the way to them, and each text inside their JSON."""
    texts = []
    with suppress(InputError):
        texts += [*replies_as_sent(case), *_said_in(reply_steps(case.output) or [])]
    for message in [*(conversation_in(case.trajectory) or []), *(conversation_in(case.output) or [])]:
        if role_of(message) == "assistant":
            with suppress(InputError):
                texts += _said_in(parse_messages([message]))
    for text in dict.fromkeys(texts):
        yield text
        if (data := structure_in(text)) is not text:  # In JSON, a quote or an accent may be escaped.
            yield from _texts_in(data)


def _said_in(steps: Sequence[object]) -> list[str]:
    parts = (part for step in steps if isinstance(step, ChatMessage) for part in step.parts)
    return [part.text for part in parts if isinstance(part, TextPart)]


def _text_as_sent(reply: Any) -> str:
    """Return a reply's text. Reasoning that came in a field or a part of its own is no part of that."""
    return readable(_with_tags_broken(reply), is_answer=True).replace(_BREAK, "")


def _with_tags_broken(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_tags_broken, value))
    if isinstance(value, dict):
        return {key: _with_tags_broken(each) for key, each in value.items()}
    return _INSIDE_A_TAG.sub(_BREAK, value) if isinstance(value, str) and may_think(value) else value


def _texts_in(data: Any) -> Iterator[str]:
    waiting = [data]
    while waiting:
        each = waiting.pop()
        if isinstance(each, str):
            yield each
        elif isinstance(each, dict):
            waiting += [*each, *each.values()]
        elif isinstance(each, list):
            waiting += each
