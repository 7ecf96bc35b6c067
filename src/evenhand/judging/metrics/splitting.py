"""Cutting a text into parts that a small model can read: sentences, and overlapping windows."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

WINDOW = 1_200
"""The characters that fit in a model of 512 tokens, with its question."""
LONGEST_WINDOWED = 40_000
"""A longer text would take a small model hours. It is sent whole, and refused if it is too long for the model."""

_CLOSERS = "\"'\u201d\u2019\u00bb)]*_"
# The first stops need a space after them. Among them are those of Hindi, Arabic and Urdu.
_STOP = re.compile(rf"[.!?\u0964\u061f\u06d4][{re.escape(_CLOSERS)}]*+\s++|[\u3002\uff01\uff1f]")
_NEVER_AN_END = re.compile(r"[^\W\d]\.|(?:mrs?|ms|[ds]r|st|prof|vs|e\.g|i\.e|cf|(?:\w\.)+(?-i:[A-Z]))\.", re.IGNORECASE)
_ABBREVIATION = re.compile(
    r"(?:\w{1,2}\.){2,}|.*\.\.|(?:etc|al|approx|ca|est|inc|ltd|co|corp|dept|jr|no|fig|vol|pp|min|max|hrs?|ft|lbs?|oz"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.",
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"\W*\d+\.\W*")
_DECORATION = re.compile(r"\*\*|__|^[-*\u2022]\s|[.!](?=[*_]{0,3}$)")
_LOOK_BACK = 20
"""The characters before a stop that can tell whether it is an end."""


def windows(text: str) -> list[str]:
    """Return parts of a text that each fit a small model. They overlap by a quarter, so a sentence is whole in one."""
    if not WINDOW < len(text) <= LONGEST_WINDOWED:
        return [text]
    quarters = textwrap.wrap(text, WINDOW // 4, break_on_hyphens=False)
    return [" ".join(quarters[start : start + 4]) for start in range(0, max(len(quarters) - 1, 1), 3)]


def sentences(text: str) -> list[str]:
    """Return a text's sentences, and always at least one. A small model cannot list claims, so each stands for one."""
    parts = (part.strip() for line in text.split("\n") for part in _sentences_in(line))
    return [part for part in parts if any(map(str.isalnum, part))] or [text.strip()]


class Sentence(NamedTuple):
    """A sentence to ask about."""

    text: str
    follows: str = ""
    """If it recurs, as under two headings, the sentence before it in one place. That may change what it means."""


def distinct_sentences(text: str) -> list[Sentence]:
    """Return each sentence once, in its first spelling. One that recurs comes once for each that it follows."""
    places: dict[str, dict[str, None]] = {}
    spellings: dict[str, str] = {}
    before = ""
    for sentence in sentences(text):
        bare = " ".join(_DECORATION.sub(" ", sentence).casefold().split())
        spelling = spellings.setdefault(bare, sentence)
        if spelling != before:
            places.setdefault(spelling, {})[before] = None
        before = spelling
    return [Sentence(each, after if len(own) > 1 else "") for each, own in places.items() for after in own]


def _sentences_in(line: str) -> Iterator[str]:
    start = 0
    for stop in _STOP.finditer(line):
        before = line[max(start, stop.start() - _LOOK_BACK) : stop.end()]
        if _is_an_end(before, line[stop.end() : stop.end() + 1]):
            yield line[start : stop.end()]
            start = stop.end()
    yield line[start:]


def _is_an_end(before: str, next_letter: str) -> bool:
    """Return whether the stop that closes `before` ends a sentence. One may start in lower case, as "iPhones" does."""
    word = before.split()[-1].lstrip("([\"'*")
    if _NEVER_AN_END.fullmatch(word) or _LIST_NUMBER.fullmatch(before):
        return False
    may_go_on = next_letter.islower() or next_letter.isdigit()
    is_quoted = word.endswith(tuple(_CLOSERS)) and not word.rstrip(_CLOSERS).endswith(".")  # As in: "Why?" he asked.
    return not (may_go_on and (is_quoted or _ABBREVIATION.fullmatch(word.rstrip(_CLOSERS))))
