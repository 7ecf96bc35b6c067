"""What a reply says of its own failure. A function's reply, a service's and each event are held to the same rule."""

import re
from collections.abc import Mapping
from typing import Any

from evenhand.data.chats.failure_marks import FAILED_STATUSES, STATUS_KEYS, failure_mark
from evenhand.data.chats.keys import Keys, as_list, folded
from evenhand.llm.providers.failures import complaint_in

_ENDING_KEYS = ("finishreason", "stopreason", "donereason")
_HOLDERS_OF_AN_ENDING = ("choices", "candidates", "delta", "responsemetadata", "metadata", "meta")
_EARLY_ENDINGS = {
    *("error", "abort", "aborted", "cancelled", "malformedfunctioncall", "insufficientsystemresource", "pauseturn"),
    *("length", "modellength", "modelcontextwindowexceeded"),
    *("contentfilter", "contentfiltered", "refusal", "safety", "recitation", "blocklist", "prohibitedcontent", "spii"),
}
_AT_A_LIMIT = re.compile("^max|(?<!de)(?<!un)limit")


def reported_error(beside: Mapping[str, Any]) -> str | None:
    """Return the error that the keys beside an answer report, if they do."""
    # A tool's result may be truncated and still be a success, so this is no mark of failure in general.
    cuts = (key for key, value in beside.items() if folded(key) == "truncated" and str(value).lower() == "true")
    if (key := failure_mark(beside) or next(cuts, None)) is None:
        return None
    value = beside[key]
    if str(value).lower() in ("true", "false"):
        return f"`{key}` is {str(value).lower()}."
    return f"`{key}` is {value!r}." if folded(key) in STATUS_KEYS else complaint_in(as_list(value)[0])


def is_bad_ending(reason: str) -> bool:
    """Return whether the reason that is given for an ending says that the answer is not whole."""
    name = folded(reason)
    return name in _EARLY_ENDINGS or name in FAILED_STATUSES or _AT_A_LIMIT.search(name) is not None


def early_ending(reply: Any) -> str | None:
    """Return why a model stopped before its answer was whole, if a reply, a message or a chunk says that it did."""
    keys = Keys(reply)
    inner = (each for name in _HOLDERS_OF_AN_ENDING for each in as_list(keys.get(name)) if isinstance(each, dict))
    for part in (keys, *map(Keys, inner)):
        if (ending := part.text(*_ENDING_KEYS)) and is_bad_ending(ending):
            return f"the answer stopped early, with the reason {ending!r}."
    if keys.has("jsonrpc") and isinstance(status := Keys(keys.get("result")).get("status"), dict):  # A2A's task.
        return reported_error({"status": status})
    return reported_error({"status": keys.get("status")}) if keys.get("object") == "response" else None
