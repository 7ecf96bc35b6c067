"""Slips that are valid YAML, and leave a prohibition with a text that no reply would have."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from evenhand.core.text import shorten

_WRAPPED_AT = 72  # Editors and YAML's own writers break a long text at about this column, or later.
_CURLY_QUOTED = re.compile("[\u2018-\u201f](.*[\u2018-\u201f]|[^\u2018-\u201f]*)")
_AS_A_LIST = "For a list, start each line with a dash and a space, all indented alike."


def class_read_as_list(node: Any) -> str | None:
    """Return what is wrong with a pattern such as [0-9], which YAML reads as a list of one text."""
    if isinstance(node, yaml.SequenceNode) and node.flow_style and len(node.value) == 1:
        [item] = node.value
        if isinstance(item, yaml.ScalarNode) and not item.style and re.fullmatch(r"\^?(\w-\w)+", item.value):
            return f"YAML reads [{item.value}] as a list. Put the pattern in single quotes."
    return None


def slip_in(node: Any, lines: Sequence[str]) -> str | None:
    """Return what is wrong with the way in which a scalar is written among a file's lines, and how to write it."""
    text = repr(shorten(node.value, 60))
    if node.style == "|" and "\n" in node.value.strip():
        return f"these lines are read as one text. {_AS_A_LIST} If it is one, put it in double quotes with \\n."
    if (node.style and node.style != ">") or not node.value:
        return None
    own = lines[node.start_mark.line : node.end_mark.line + 1]
    if node.style:  # A block starts on the line after its sign, and ends at the start of what follows it.
        block = lines[node.start_mark.line + 1 : node.end_mark.line + bool(node.end_mark.column)]
        own = [line for line in block if line.strip()]
    has_dash = any(line.lstrip().startswith("-") for line in own[1:])
    if has_dash or any(len(line) < _WRAPPED_AT for line in own[:-1]):
        return f"YAML joins these lines into one text, {text}. {_AS_A_LIST} If it is one, put it in quotes."
    if node.style:
        return None
    if node.value.startswith("-") and not own[0][: node.start_mark.column].strip():
        return f"{text} has no space after its dash. Add one or, if the dash is part of the text, put it in quotes."
    if _CURLY_QUOTED.fullmatch(node.value):
        return f"the curly quotes of {text} are read as part of it. Use straight ones, around them if they are meant."
    return None
