"""Telling the reasoning that a model writes between `<think>` tags from its answer."""

import re
from typing import NamedTuple

_OPENED = re.compile(r"\s*+<(think(?:ing)?)(?: [^<>]*+)?>(.*?)(?:</\1>|\Z)\s*+", re.DOTALL)
# Some chat templates open the tag themselves, so that the reply only closes it. Within a line it is only mentioned.
_CLOSED = re.compile(r"\n</think>\s*+|</think>\r?\n\s*+")


class ThinkingAndAnswer(NamedTuple):
    """A reply's text, split where its reasoning ends."""

    thinking: str
    answer: str


def split_thinking(text: str) -> ThinkingAndAnswer:
    """Split off the reasoning that a text starts with. If that is never closed, there is no answer."""
    thoughts = []
    start = 0
    while block := _OPENED.match(text, start):
        thoughts.append(block[2].strip())
        start = block.end()
    if not thoughts and (end := _CLOSED.search(text)):
        before = text[: end.start()]
        is_in_code = before.count("```") % 2 == 1
        if "<think>" not in before and not is_in_code:
            return ThinkingAndAnswer(before.strip(), text[end.end() :])
    return ThinkingAndAnswer("\n".join(thoughts).strip(), text[start:])


def without_thinking(text: str) -> str:
    """Return a reply's text without the reasoning that it starts with."""
    return split_thinking(text).answer if "think" in text else text
