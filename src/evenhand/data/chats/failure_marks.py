"""The keys by which a reply, an event, a tool call or its result says that it failed."""

from collections.abc import Mapping
from typing import Any

from evenhand.core.emptiness import is_hollow
from evenhand.data.chats.keys import folded

FAILED_STATUSES = (
    *("error", "failed", "failure", "incomplete", "timeout", "timedout"),
    *("cancelled", "canceled", "aborted", "denied"),
)


def failure_mark(data: Mapping[str, Any]) -> str | None:
    """Return the first key of an object that marks a failure, if one does."""
    return next((key for key, value in data.items() if _marks_failure(folded(key), value)), None)


def _marks_failure(name: str, value: Any) -> bool:
    if name in ("error", "errors", "exception"):
        return bool(value) and not is_hollow(value)
    if name == "status":
        return isinstance(value, str) and folded(value) in FAILED_STATUSES
    return (name in ("success", "ok") and value is False) or (name == "iserror" and value is True)
