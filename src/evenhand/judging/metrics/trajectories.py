"""Reading an agent's trajectory: its messages and tool calls, in any vendor's format."""

from contextlib import suppress
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.chats.messages import read_message
from evenhand.data.chats.transcripts import numbered
from evenhand.data.values import readable


def transcript(steps: Any) -> str:
    """Return a list of steps as the numbered text that a judge reads. Any other value is read as it is."""
    return numbered(steps) if isinstance(steps, list | tuple) else readable(steps)


def first_request(steps: Any) -> str | None:
    """Return the text of the user's first message among the steps, or None if there is none."""
    for step in steps if isinstance(steps, list | tuple) else ():
        with suppress(InputError):
            role, text = read_message(step, ())
            if role == "user" and text:
                return text
    return None
