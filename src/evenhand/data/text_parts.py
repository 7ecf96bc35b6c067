"""Making one text of a model's neighbouring text parts, as the providers' SDKs do. A part may end within a word.

It is for what a target says. Messages in a file keep a line for each part, since ids are made from that text.
"""

from contextlib import suppress
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import join_pieces
from evenhand.data.chats.content import known_part
from evenhand.data.chats.conversations import role_of
from evenhand.data.chats.frameworks import in_reply
from evenhand.data.chats.keys import Keys, folded
from evenhand.data.chats.parsing import CONTENT_KEYS
from evenhand.data.chats.parts import Part, ReasoningPart, TextPart
from evenhand.data.chats.tools import ARGUMENT_KEYS, TEXT_TYPES
from evenhand.data.values import reply_steps


def with_parts_joined(reply: Any) -> Any:
    """Return what a target gave, with the text parts of each of the assistant's messages joined."""
    if isinstance(reply, dict) and "output" in reply:
        reply = reply | {"output": _if_bare_content(reply["output"])}
    return _within(_if_bare_content(reply), is_assistants=False)


def _if_bare_content(value: Any) -> Any:
    with suppress(InputError):
        if isinstance(value, list) and not any(map(role_of, value)) and reply_steps(value) is not None:
            return _joined(value)
    return value


def _within(value: Any, *, is_assistants: bool) -> Any:
    if isinstance(value, list):
        return [_within(each, is_assistants=is_assistants) for each in value]
    if not isinstance(value, dict) or (role := role_of(value)) not in (None, "assistant"):
        return value
    is_assistants = is_assistants or role == "assistant"
    joined = dict(value)
    for key, each in value.items():
        if not isinstance(each, list | dict) or (name := folded(key)) in ARGUMENT_KEYS:
            continue
        if is_assistants and name in CONTENT_KEYS and isinstance(each, list):
            joined[key] = _joined(each)
        elif name == "candidates":  # Gemini's need not state their role.
            joined[key] = _within(each, is_assistants=in_reply(value) is not None)
        else:  # LangChain wraps a message's fields. Under any other key of a message, the data is the speaker's own.
            joined[key] = _within(each, is_assistants=is_assistants and (role is None or name in ("kwargs", "data")))
    return joined


def _joined(parts: list[Any]) -> list[Any]:
    joined: list[Any] = []
    open_text = None
    for part in parts:
        if _text_in(part) is None:
            is_silent = (read := _read(part)) is not None and all(isinstance(each, ReasoningPart) for each in read)
            open_text = open_text if is_silent else None
            joined.append(part)
        elif open_text is None:
            open_text = len(joined)
            joined.append(part)
        else:
            joined[open_text] = _merged(joined[open_text], part)
    return joined


def _read(part: Any) -> list[Part] | None:
    with suppress(InputError):
        return known_part(part, "assistant") if isinstance(part, dict) else None
    return None


def _text_in(part: Any) -> str | None:
    """Return the text of a part that is a piece of the answer and nothing else."""
    if isinstance(part, str):
        return None if part.startswith("data:") else part
    match _read(part):
        case [TextPart(kind="answer", text=text)] if Keys(part).type in ("", *TEXT_TYPES) and _key_of(text, part):
            return text
    return None


def _key_of(text: str, part: dict[str, Any]) -> str | None:
    return next((key for key in ("text", "content", "value") if part.get(key) == text), None)


def _merged(first: Any, second: Any) -> Any:
    """Return two text parts as one, which has the citations of both."""
    start, end = _text_in(first) or "", _text_in(second) or ""
    text = join_pieces([start, end])
    if isinstance(first, str):
        return text if isinstance(second, str) else second | {_key_of(end, second): text}
    lists = {key: each for key, each in second.items() if isinstance(each, list)} if isinstance(second, dict) else {}
    both = {key: [*(first.get(key) or ()), *each] for key, each in lists.items()}
    return first | both | {_key_of(start, first): text}
