"""Reading the rate limits in a reply's headers: OpenAI's, which Azure, Groq and others share, and Anthropic's."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from evenhand.core.calls import LimitUnit, RateLimit


class _LimitHeaders(NamedTuple):
    """The names of the three headers that describe one limit."""

    unit: LimitUnit
    limit: str
    remaining: str
    reset: str


_NAME_PATTERNS: dict[str, LimitUnit] = {
    "x-ratelimit-{}-requests": "requests",
    "x-ratelimit-{}-tokens": "tokens",
    "anthropic-ratelimit-requests-{}": "requests",
    "anthropic-ratelimit-input-tokens-{}": "input tokens",
}
_KNOWN_HEADERS = [
    _LimitHeaders(unit, limit=name.format("limit"), remaining=name.format("remaining"), reset=name.format("reset"))
    for name, unit in _NAME_PATTERNS.items()
]
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "": 1}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)(h|ms|m|s|$)")


def limits_in(headers: Mapping[str, str]) -> Iterator[RateLimit]:
    """Yield each rate limit that the headers state. Their names must be in lower case.

    A limit that makes no sense is left out, such as the -1 that Azure can send.
    """
    for names in _KNOWN_HEADERS:
        if names.limit not in headers:
            continue
        with suppress(KeyError, ValueError, OverflowError):
            size = float(int(headers[names.limit]))
            remaining = int(headers[names.remaining])
            until_full = _seconds_until(headers[names.reset], headers.get("date"))
            if 0 <= remaining < size and until_full > 0:
                yield RateLimit(names.unit, size, remaining, until_full)


def _seconds_until(reset: str, server_date: str | None) -> float:
    """Return the seconds until a reset, which is a duration such as 2m59.56s or a moment by the server's clock."""
    is_duration = not _DURATION_PART.sub("", reset)
    if is_duration:
        return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _DURATION_PART.findall(reset))
    now = parsedate_to_datetime(server_date).timestamp() if server_date else time.time()
    return datetime.fromisoformat(reset).timestamp() - now
