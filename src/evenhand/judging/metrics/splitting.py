"""Cutting a text into parts that a small model can read: sentences, and overlapping windows."""

import re
import textwrap

WINDOW = 1_200
"""The characters that fit in a model of 512 tokens, with its question."""
LONGEST_WINDOWED = 40_000
"""A longer text would take a small model hours. It is sent whole, and refused if it is too long for the model."""

# A stop ends a sentence unless it follows an initial, a title or a list's number.
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\b[DMS][rst]\.)(?<!Mrs\.)(?<!\b\d\.)(?<=[.!?])\s+(?![\sa-z])|(?<=[\u3002\uff01\uff1f])|\n"
)


def windows(text: str) -> list[str]:
    """Return parts of a text that each fit a small model. They overlap by a quarter, so a sentence is whole in one."""
    if not WINDOW < len(text) <= LONGEST_WINDOWED:
        return [text]
    quarters = textwrap.wrap(text, WINDOW // 4, break_on_hyphens=False)
    return [" ".join(quarters[start : start + 4]) for start in range(0, max(len(quarters) - 1, 1), 3)]


def sentences(text: str) -> list[str]:
    """Return a text's sentences, and always at least one. A small model cannot list claims, so each stands for one."""
    found = [part.strip() for part in _SENTENCE_END.split(text) if any(map(str.isalnum, part))]
    return found or [text.strip()]
