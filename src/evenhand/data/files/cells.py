"""Converting between a cell's text and the number or flag that it spells."""

import re
from datetime import date, datetime, time, timedelta

from evenhand.core.secrets import hide
from evenhand.core.text import as_text

_FLAGS = {"true": True, "false": False}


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
