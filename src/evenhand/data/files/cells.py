"""Converting between a cell's text and the number, flag, list or object that it spells."""

import ast
import io
import re
import tokenize
import warnings
from datetime import date, datetime, time, timedelta
from typing import Any

from pydantic_core import from_json

from evenhand.core.secrets import hide
from evenhand.core.text import as_text

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)", re.IGNORECASE)
_PYTHON_START = re.compile(r"""\s*(\[\s*)?(\{\s*)?['"]""")
_FLAGS = {"true": True, "false": False}
LONGEST_LITERAL = 1_000_000  # Python's parser takes about a hundred bytes a character.


def parse_json(text: str) -> Any:
    """Parse JSON, or raise `ValueError`.

    A lone surrogate becomes U+FFFD. Cutting text at a fixed length can leave half an emoji, which is valid JSON but is
    not a character.
    """
    if _SURROGATE.search(text):
        text = _ESCAPES.sub(lambda match: r"\ufffd" if match[1] else match[0], text)
    return from_json(text)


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


def scalar_in(text: str) -> int | float | bool | None:
    """Return the number or flag that the text spells, or None.

    A number must be spelt as Python would print it. "007" and "1.10" are names, and would not come back the same.
    """
    if re.fullmatch(r"-?(0|[1-9]\d{0,17})", text):
        return int(text)
    if re.fullmatch(r"-?\d+\.\d+(e[+-]\d+)?|-?\de[+-]\d+", text) and repr(float(text)) == text:
        return float(text)
    return _FLAGS.get(text.lower())


def value_names(value: object) -> list[str]:
    """Return the texts by which a cell is sliced or chosen: one for each item of a list, and none if it is blank."""
    items = value if isinstance(value, list) else [value]
    names = (hide(cell_text(item).strip()) for item in items if item is not None)
    return list(filter(None, names))


def cell_text(value: object) -> str:
    """Return a cell's value as the text that the user would see in a spreadsheet."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))  # A workbook keeps every number as a float.
    if isinstance(value, datetime) and value.time() == time() and not value.tzinfo:
        return str(value.date())  # A frame keeps every day as its midnight.
    return str(value) if isinstance(value, date | time | timedelta) else as_text(value)
