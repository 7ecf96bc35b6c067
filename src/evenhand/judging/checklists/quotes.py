"""Checking that a quote is really in a message."""

import re

from evenhand.core.secrets import hide

_GAP = re.compile(r"\.{3,}|…")


def find_quote(quote: str, message: str) -> str | None:
    """The message's own words for a quote, which may differ in case, spacing and punctuation, or have gaps."""
    quote, message = hide(quote).strip(), hide(message)  # The judge read the message with its secrets hidden.
    if quote in message:
        return quote or None
    letters, places = _letters(message)
    start, end = None, 0
    for piece in filter(None, (_letters(piece)[0] for piece in _GAP.split(quote))):
        if (found := letters.find(piece, end)) < 0:
            return None
        start, end = found if start is None else start, found + len(piece)
    return None if start is None else message[places[start] : places[end - 1] + 1]


def _letters(text: str) -> tuple[str, list[int]]:
    """Only the letters and digits, and where each of them is."""
    kept = [(letter, place) for place, each in enumerate(text) if each.isalnum() for letter in each.casefold()]
    return "".join(letter for letter, _ in kept), [place for _, place in kept]
