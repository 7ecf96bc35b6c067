"""The keys by which a reply, an event, a tool call or its result says that it failed."""

from collections.abc import Mapping
from typing import Any

from evenhand.core.emptiness import is_hollow
from evenhand.data.chats.keys import Keys, folded

FAILED_STATUSES = (
    *("error", "failed", "failure", "incomplete", "timeout", "timedout"),
    *("cancelled", "canceled", "aborted", "denied", "outputerror", "outputdenied"),
)
HTTP_ERRORS = frozenset(map(str, range(400, 600)))
STATUS_KEYS = ("status", "statuscode", "httpstatus")
_FAILED_TYPES = ("error", "errortext", "errorjson", "executiondenied")


def is_failure_event(keys: Keys) -> bool:
    """Return whether an object's type or event is named for a failure, as `tool_error` is."""
    return any(folded(kind).endswith(FAILED_STATUSES) for kind in (keys.type, keys.text("event")))


def failure_mark(data: Mapping[str, Any]) -> str | None:
    """Return the first key of an object that marks a failure, if one does."""
    return next((key for key, value in data.items() if _marks_failure(folded(key), value)), None)


def is_failed_result(data: Mapping[str, Any]) -> bool:
    """Return whether what a tool gave is marked as a failure. Another `status` may be that of an order, say."""
    keys = Keys(data)
    statuses = (str(keys.get(name)).lower() for name in STATUS_KEYS)
    if keys.type in _FAILED_TYPES or any(status == "error" or status in HTTP_ERRORS for status in statuses):
        return True
    return failure_mark({key: value for key, value in data.items() if folded(key) not in STATUS_KEYS}) is not None


def _marks_failure(name: str, value: Any) -> bool:
    if name in ("error", "errors", "errormessage", "errortext", "exception"):
        return bool(value) and not is_hollow(value)
    if name in STATUS_KEYS:
        return isinstance(value, str | int) and (folded(str(value)) in FAILED_STATUSES or str(value) in HTTP_ERRORS)
    return (name in ("success", "ok") and value is False) or (name == "iserror" and value is True)
