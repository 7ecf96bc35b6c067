"""An agent's messages and tool calls, in any vendor's format."""

from contextlib import suppress
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.chats.messages import read_message
from evenhand.data.chats.transcripts import numbered
from evenhand.data.values import readable


def transcript(steps: Any) -> str:
    """A list of steps as a judge reads it. Anything else is read as any value is."""
    return numbered(steps) if isinstance(steps, list | tuple) else readable(steps)


def first_request(steps: Any) -> str | None:
    for step in steps if isinstance(steps, list | tuple) else ():
        with suppress(InputError):
            role, text = read_message(step, ())
            if role == "user" and text:
                return text
    return None
