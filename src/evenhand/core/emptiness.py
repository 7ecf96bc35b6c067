"""Telling a reply that holds nothing from one that only looks small."""

from typing import Any
from unicodedata import category


def is_invisible(text: str) -> bool:
    """Return whether a text has only white space, and characters that show nothing, such as a zero-width space."""
    return all(each.isspace() or category(each) in ("Cc", "Cf", "Mn") for each in text)


def is_hollow(data: Any) -> bool:
    """Return whether JSON data has no value in it but null and blank text. False and 0 are values."""
    if isinstance(data, dict):
        return all(map(is_hollow, data.values()))
    if isinstance(data, list):
        return all(map(is_hollow, data))
    return data is None or (isinstance(data, str) and is_invisible(data))
