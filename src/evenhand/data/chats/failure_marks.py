"""The keys by which a reply, an event, a tool call or its result says that it failed."""

import re
from collections.abc import Mapping
from typing import Any

from evenhand.core.emptiness import is_hollow
from evenhand.data.chats.keys import Keys, folded

# These words mean a failure anywhere. Others depend on their place: an order that a tool found may be cancelled, and a
# request that an agent rightly turned down may be rejected. For any further word, a suite has `result`.
_FAILURES = ("failed", "failure", "timeout", "timedout", "denied")
_REFUSALS = ("rejected", "declined")
FAILED_STATUSES = (*_FAILURES, "error", "incomplete", "cancelled", "canceled", "aborted", "outputerror", "outputdenied")
_FAILED_RECORDS = (*_FAILURES, *_REFUSALS, "fail", "unauthorized")
_CALLS_NOT_RUN = (*_REFUSALS, "refused", "blocked", "skipped")
_ENUM_PREFIX = re.compile("^(STATUS_CODE|TASK_STATE)_")  # OpenTelemetry's and A2A's.
HTTP_ERRORS = frozenset(map(str, range(400, 600)))
STATUS_KEYS = ("status", "statuscode", "httpstatus")
_FAILED_TYPES = ("error", "errortext", "errorjson", "executiondenied")
_NO_ERROR_CODES = ("0", "ok", "none", "success", "200")
_NO_ERRORS = ("none", "null", "false")
_OF_A_FAILURE = {*STATUS_KEYS, "message", "reason", "detail", "details", "code", "error", "errorcode"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# The words that mean a call, its start, its pieces, its end or its result.
_PLAIN_WORD = re.compile(
    "tools?|functions?|call(s|ed|ing)?|used?|usage|invo(ke|ked|cation)|execut(e|ed|ing|ion)|run|request|hosted"
    "|event|item|message|part|block|step|start(ed)?|begin|created|input|args|arguments|available"
    "|delta|chunk|stream(ing)?|partial|progress|update|status|end(ed)?|stop|done|finish(ed)?|completed?"
    "|results?|output|response|return(ed)?|ok|success(ful)?|succeeded"
)


def status_in_name(keys: Keys) -> str | None:
    """Return what the name of a tool's event says beyond that, such as "pending" for `tool_call_pending`."""
    if keys.stated_type.startswith("tool-") and keys.has("state"):  # The AI SDK puts the tool's own name there.
        return None
    for kind in (keys.stated_type, keys.text("event") or ""):
        words = " ".join(_WORD.findall(kind)).lower()
        before, *after = re.split(r"\b(?:tool|function)s?\b", words, maxsplit=1)
        if after:
            # What comes before says whose tool it is, as in `mcp_tool_use`, unless it is as in `blocked_tool_call`.
            states = [word for word in before.split()[-1:] if word.endswith(("ed", "ing"))]
            if further := [word for word in (*states, *after[0].split()) if not _PLAIN_WORD.fullmatch(word)]:
                return "_".join(further)
    return None


def status_in(value: Any) -> Any:
    """Return the status that a key such as `status` gives. It may be inside an object, or have its format's prefix."""
    if isinstance(value, dict):
        value = Keys(value).get("code", "state", "status") or value
    return _ENUM_PREFIX.sub("", value) if isinstance(value, str) else value


def is_refusal_event(keys: Keys) -> bool:
    """Return whether an event's name says that a call was not run, as `tool_rejected` does."""
    return (status_in_name(keys) or "").endswith(_CALLS_NOT_RUN)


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
    if keys.get("executed") is False:
        return True
    if keys.type in _FAILED_TYPES or any(status == "error" or status in HTTP_ERRORS for status in statuses):
        return True
    if has_failed_status(data) and set(map(folded, data)) <= _OF_A_FAILURE:
        return True
    return failure_mark({key: value for key, value in data.items() if folded(key) not in STATUS_KEYS}) is not None


def has_failed_status(data: Mapping[str, Any]) -> bool:
    """Return whether an object's status is "failed". Beside other data, it may be that of a payment that was found."""
    return folded(Keys(data).text("status")) in _FAILED_RECORDS


def has_error_code(data: Mapping[str, Any]) -> bool:
    """Return whether an object has an exit code other than 0, or is only an HTTP error's code and message."""
    keys = Keys(data)
    if keys.get("exitcode", "returncode", "exitstatus") not in (None, 0, "0"):
        return True
    return str(keys.get("code")) in HTTP_ERRORS and set(map(folded, data)) <= _OF_A_FAILURE


def is_error(value: Any) -> bool:
    """Return whether the value of a key such as `error` says that there was one."""
    return bool(value) and not (isinstance(value, str) and value.strip().lower() in _NO_ERRORS)


def _marks_failure(name: str, value: Any) -> bool:
    if name in ("error", "errors", "errormessage", "errortext", "exception"):
        return is_error(value) and not is_hollow(value)
    if name == "errorcode":
        return bool(value) and folded(str(value)) not in _NO_ERROR_CODES
    if name in STATUS_KEYS:
        status = status_in(value)
        return isinstance(status, str | int) and (folded(status) in FAILED_STATUSES or str(status) in HTTP_ERRORS)
    flag = str(value).lower() if isinstance(value, int | str) else None
    if name in ("success", "ok"):
        return flag in ("false", "0")
    # A number under `failed` may count the records that a tool looked up.
    return (name == "iserror" and flag in ("true", "1")) or (name == "failed" and flag == "true")
