"""Putting users' text into a prompt so that it stays text."""

import re
from collections.abc import Mapping

from evenhand.core.secrets import hide

SECTIONS = (
    "input output context expected trajectory source criteria question answer_a answer_b claim "
    "system column steps_a steps_b message previous conversation items instruction example examples feedback"
)
"""The names of the tags that prompts put around users' text. Those tags are escaped inside the text."""
_NAME = f"(?:{SECTIONS.replace(' ', '|')})"
_SECTION_TAG = re.compile(rf"<(?=\s*+(?:/\s*+{_NAME}\b|{_NAME}\s*+>))", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def tagged(name: str, text: str) -> str:
    """Wrap text in delimiters that it can neither close nor imitate.

    Only our own tags are escaped, so code and markup reach the judge as written. The escape is
    deterministic, because a random delimiter would defeat the cache.
    """
    if name not in SECTIONS.split():
        raise ValueError(f"{name!r} is not a section, so users' text could close it")
    return f"<{name}>\n{_SECTION_TAG.sub('&lt;', hide(text))}\n</{name}>"


def fill(template: str, fields: Mapping[str, str | None]) -> str:
    """Replace each `{name}` in one pass, and drop the lines that mention only absent or empty fields."""
    lines = []
    for line in template.split("\n"):
        names = _PLACEHOLDER.findall(line)
        if not names or any(fields.get(name) for name in names):
            lines.append(_PLACEHOLDER.sub(lambda match: fields.get(match[1]) or "", line))
    return hide("\n".join(lines))
