"""An agent's messages and tool calls as text, in any vendor's format."""

from contextlib import suppress
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.messages import read_message
from evenhand.core.text import as_text
from evenhand.core.values import readable


def transcript(steps: Any) -> str:
    """One step a line, as JSON: nothing is lost, and a tool's result cannot pose as another step."""
    if not isinstance(steps, list | tuple):
        return readable(steps)
    return "\n".join(f"{number}. {as_text(step)}" for number, step in enumerate(steps, start=1))


def first_request(steps: Any) -> str | None:
    for step in steps if isinstance(steps, list | tuple) else ():
        with suppress(InputError):
            role, text = read_message(step, ())
            if role == "user" and text:
                return text
    return None
