"""Decoding text that spells a list or an object, in JSON or as Python prints it."""

import ast
import io
import re
import tokenize
import warnings
from typing import Any

from pydantic_core import from_json

from evenhand.core.text import well_formed

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_PYTHON_START = re.compile(r"""\s*(\[\s*)?(\{\s*)?['"]""")
LONGEST_LITERAL = 1_000_000  # Python's parser takes about a hundred bytes a character.


def parse_json(text: str) -> Any:
    """Parse JSON, or raise `ValueError`.

    A lone surrogate becomes U+FFFD. Cutting text at a fixed length can leave half an emoji, which is valid JSON but is
    not a character.
    """
    if _SURROGATE.search(text):
        text = _ESCAPES.sub(lambda match: r"\ufffd" if match[1] else match[0], text)
    try:
        return from_json(text)
    except TypeError:  # The surrogate is in the text itself, and not an escape.
        return from_json(well_formed(text))


def structure_in(value: Any) -> Any:
    """Decode text that spells a list or an object, in JSON or as pandas writes it. Return any other value as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return parse_json(value)
    except ValueError:
        if len(value) > LONGEST_LITERAL or not _PYTHON_START.match(value):
            return value  # Prose may begin with a bracket too.
    try:
        with warnings.catch_warnings(action="ignore"):
            literal = ast.literal_eval(_with_commas(value.strip()))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, tokenize.TokenError):
        return value
    return literal if isinstance(literal, list | dict) else value


def decoded(value: Any) -> Any:
    """Decode text that spells a list, an object or a string in JSON, however often it was encoded."""
    while isinstance(value, str) and value.startswith('"') and value.endswith('"'):
        try:
            value = parse_json(value)
        except ValueError:
            break
    return structure_in(value)


def _with_commas(text: str) -> str:
    """Put back the commas that NumPy leaves out when it prints an array. Python would run the strings together."""
    pieces: list[str] = []
    after_value = False
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if not token.string.strip():
            continue
        is_string = token.type == tokenize.STRING
        starts_value = is_string or token.string in "[{"
        pieces.append(f",{token.string}" if after_value and starts_value else token.string)
        after_value = is_string or token.string in "]}"
    return " ".join(pieces)
