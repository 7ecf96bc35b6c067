"""The rate limits in a reply's headers: OpenAI's, whose names Azure, Groq and others share, and Anthropic's."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from evenhand.core.calls import LimitUnit, RateLimit

_FAMILIES: dict[str, LimitUnit] = {
    "x-ratelimit-{}-requests": "requests",
    "x-ratelimit-{}-tokens": "tokens",
    "anthropic-ratelimit-requests-{}": "requests",
    "anthropic-ratelimit-input-tokens-{}": "input tokens",
}
_HEADERS = [(unit, [*map(family.format, ("limit", "remaining", "reset"))]) for family, unit in _FAMILIES.items()]
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "": 1}
_PART = re.compile(r"(\d+(?:\.\d+)?)(h|ms|m|s|$)")


def limits_in(headers: Mapping[str, str]) -> Iterator[RateLimit]:
    """Names are in lower case. What makes no sense is left out, such as the -1 that Azure can send."""
    for unit, (limit, left, reset) in _HEADERS:
        if limit in headers:
            with suppress(KeyError, ValueError, OverflowError):
                size, remaining = float(int(headers[limit])), int(headers[left])
                until_full = _seconds(headers[reset], headers.get("date"))
                if 0 <= remaining < size and until_full > 0:
                    yield RateLimit(unit, size, remaining, until_full)


def _seconds(reset: str, date: str | None) -> float:
    """From a duration such as 2m59.56s, or from a moment by the server's own clock."""
    if not _PART.sub("", reset):
        return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(reset))
    now = parsedate_to_datetime(date).timestamp() if date else time.time()
    return datetime.fromisoformat(reset).timestamp() - now
