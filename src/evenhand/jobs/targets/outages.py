"""Telling a rate limit or an outage, which leaves a case unscored, from a target's own failure, which scores 0."""

from collections.abc import Mapping
from typing import Any

INTERRUPTED = "The run was interrupted before the reply was whole."
BUSY_STATUSES = frozenset({408, 429, 502, 503, 504, *range(520, 531)})
"""What a server, or a proxy in front of it, says when the request never got its turn. Those from 520 are Cloudflare's
and Anthropic's."""
INTERNAL_ERROR = 500


def outage_status(error: BaseException) -> int | None:
    """Return the status of the rate limit or outage that an exception carries, or was raised from.

    A 500 counts here, since it comes from a server that the function called, and not from the target itself.
    """
    seen = set()
    cause: BaseException | None = error
    while isinstance(cause, Exception) and id(cause) not in seen:
        seen.add(id(cause))
        if isinstance(cause, ExceptionGroup):
            statuses = [outage_status(member) for member in cause.exceptions]
            return statuses[0] if all(statuses) else None
        status = _status_of(cause)
        if status in BUSY_STATUSES or status == INTERNAL_ERROR:
            return status
        cause = cause.__cause__
    return None


def _status_of(error: Exception) -> int | None:
    """Return an exception's HTTP status, from where the vendors' SDKs, httpx, requests, aiohttp and urllib put it."""
    response: Any = getattr(error, "response", None)
    candidates = [getattr(error, name, None) for name in ("status_code", "status", "code")]
    candidates.append(getattr(response, "status_code", None))
    if isinstance(response, Mapping):  # boto3
        candidates.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    return next((int(each) for each in candidates if isinstance(each, int)), None)
