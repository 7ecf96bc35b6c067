"""Checking the token counts that a server reports. A call whose counts are not sound is charged at its worst case."""

import math
from typing import Any

from evenhand.core.calls import Tokens

MAX_TOKENS = 100_000_000  # A count above this is a server's mistake.


def whole_counts(*counts: Any) -> list[int] | None:
    """Return a server's counts as whole numbers, with 0 for one that is left out, or None if any cannot be a count."""
    whole = []
    for count in counts:
        if count is None:
            whole.append(0)
        elif type(count) in (int, float) and 0 <= count <= MAX_TOKENS:
            whole.append(math.ceil(count))
        else:
            return None
    return whole


def tokens_if_plausible(tokens: Tokens, text: str) -> Tokens | None:
    """Return the tokens, or None if the counts disagree with each other or with the reply's text."""
    if not tokens.input or tokens.cache_read + tokens.cache_write > tokens.input:
        return None
    if tokens.long_cache_write > tokens.cache_write:
        return None
    if text and not tokens.output:
        return None
    return tokens
