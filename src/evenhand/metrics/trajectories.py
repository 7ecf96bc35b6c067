"""An agent's messages and tool calls as text, in any vendor's format."""

from collections.abc import Mapping
from typing import Any

from evenhand.core.text import as_text


def transcript(steps: Any) -> str:
    """One step a line, as JSON: nothing is lost, and a tool's result cannot pose as another step."""
    if not isinstance(steps, list | tuple):
        return as_text(steps)
    return "\n".join(f"{number}. {as_text(step)}" for number, step in enumerate(steps, start=1))


def first_request(steps: Any) -> str | None:
    for step in steps if isinstance(steps, list | tuple) else ():
        if isinstance(step, Mapping) and step.get("role") in ("user", "human") and step.get("content"):
            return as_text(step["content"])
    return None
