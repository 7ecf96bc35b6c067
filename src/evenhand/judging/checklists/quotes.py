"""Checking that the words which a judge quotes are really in the text."""

import re

from evenhand.core.secrets import hide

_GAP = re.compile(r"\.{3,}|…")


def find_quote(quote: str, message: str) -> str | None:
    """Return the message's own words for a quote, or None if it is not there.

    The quote may differ in letter case, spacing and punctuation, and may mark gaps with an ellipsis.
    """
    quote, message = hide(quote).strip(), hide(message)  # The judge read the message with its secrets hidden.
    if quote in message:
        return quote or None
    letters, places = _letters(message)
    start, end = None, 0
    for part in _GAP.split(quote):
        piece, _ = _letters(part)
        if not piece:
            continue
        found = letters.find(piece, end)
        if found < 0:
            return None
        if start is None:
            start = found
        end = found + len(piece)
    if start is None:
        return None
    return message[places[start] : places[end - 1] + 1]


def _letters(text: str) -> tuple[str, list[int]]:
    """Return a text's letters and digits in lower case, and the index in the text of each."""
    kept = [(letter, place) for place, each in enumerate(text) if each.isalnum() for letter in each.casefold()]
    return "".join(letter for letter, _ in kept), [place for _, place in kept]
