"""Checking that the words which a judge quotes are really in the text."""

import re
from collections.abc import Iterator
from unicodedata import category

from evenhand.core.secrets import hide
from evenhand.core.text import caseless

_GAP = re.compile(r"\.{3,}|…")


def find_quote(quote: str, message: str) -> str | None:
    """Return the message's own words for a quote, or None if it is not there.

    The quote may differ in letter case, spacing, punctuation and Unicode form, and may mark gaps with an ellipsis.
    Accents, vowel signs and tone marks must match, because they tell words apart.
    """
    quote, message = hide(quote).strip(), hide(message)  # The judge read the message with its secrets hidden.
    if _find_whole(quote, message, 0) is not None:
        return quote or None
    letters, places = _letters(message)
    start, end = None, 0
    for part in _GAP.split(quote):
        piece, _ = _letters(part)
        if not piece:
            continue
        found = _find_whole(piece, letters, end)
        if found is None:
            return None
        if start is None:
            start = found
        end = found + len(piece)
    if start is None:
        return None
    return message[places[start].start : places[end - 1].stop]


def _find_whole(piece: str, text: str, start: int) -> int | None:
    """Return the first index of a piece from `start` on at which it does not part a letter from its marks."""
    found = text.find(piece, start)
    while found >= 0:
        end = found + len(piece)
        if end == len(text) or not _is_mark(text[end]):
            return found
        found = text.find(piece, found + 1)
    return None


def _letters(text: str) -> tuple[str, list[slice]]:
    """Return a text's letters and digits with their marks, in one case and form, and where each is in the text."""
    letters = []
    places = []
    for place in _letter_places(text):
        letter = caseless(text[place])
        letters.append(letter)
        places += [place] * len(letter)
    return "".join(letters), places


def _letter_places(text: str) -> Iterator[slice]:
    """Yield where each letter or digit is, together with the marks that follow it."""
    starts = [index for index, character in enumerate(text) if not _is_mark(character)]
    for start, end in zip(starts, [*starts[1:], len(text)], strict=False):
        if text[start].isalnum():
            yield slice(start, end)


def _is_mark(character: str) -> bool:
    """Return whether a character is part of the letter before it."""
    if character.isascii() or "\ufe00" <= character <= "\ufe0f":  # A variation selector only chooses a glyph.
        return False
    is_rest_of_hangul_syllable = "\u1160" <= character <= "\u11ff"
    return is_rest_of_hangul_syllable or category(character) in ("Mn", "Mc")
