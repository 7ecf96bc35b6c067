"""What a reply says of its own failure. A function's reply, a service's and each event are held to the same rule."""

from collections.abc import Mapping
from typing import Any

from evenhand.core.emptiness import is_hollow
from evenhand.data.chats.keys import Keys, as_list, folded
from evenhand.llm.providers.failures import complaint_in

_FAILED_STATUSES = ("error", "failed", "failure", "incomplete")
_ENDING_KEYS = ("finishreason", "stopreason", "donereason")
_HOLDERS_OF_AN_ENDING = ("choices", "candidates", "delta", "responsemetadata")
_EARLY_ENDINGS = {
    *("error", "abort", "aborted", "cancelled", "malformedfunctioncall"),
    *("length", "maxtokens", "maxoutputtokens", "modellength", "modelcontextwindowexceeded"),
    *("contentfilter", "contentfiltered", "refusal", "safety", "recitation", "blocklist", "prohibitedcontent", "spii"),
}


def reported_error(beside: Mapping[str, Any]) -> str | None:
    """Return the error that the keys beside an answer report, if they do."""
    for key, value in beside.items():
        name = folded(key)
        if name in ("error", "errors") and value and not is_hollow(value):
            return complaint_in(as_list(value)[0])
        if (name in ("success", "ok") and value is False) or (name == "iserror" and value is True):
            return f"`{key}` is {str(value).lower()}."
        if name == "status" and isinstance(value, str) and value.lower() in _FAILED_STATUSES:
            return f"`{key}` is {value!r}."
    return None


def early_ending(reply: Any) -> str | None:
    """Return why a model stopped before its answer was whole, if a reply, a message or a chunk says that it did."""
    keys = Keys(reply)
    inner = (each for name in _HOLDERS_OF_AN_ENDING for each in as_list(keys.get(name)) if isinstance(each, dict))
    for part in (keys, *map(Keys, inner)):
        if (ending := part.text(*_ENDING_KEYS)) and folded(ending) in _EARLY_ENDINGS:
            return f"the answer stopped early, with the reason {ending!r}."
    return reported_error({"status": keys.get("status")}) if keys.get("object") == "response" else None
