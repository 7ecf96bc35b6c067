"""Reading an object's keys in any spelling, while keeping track of those that nobody read."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from evenhand.core.text import json_form, listed

ID_KEYS = ("callid", "toolcallid", "tooluseid", "id")
_TYPE_KEYS = ("type", "partkind", "blocktype", "$type")
_BOOKKEEPING = {
    *ID_KEYS,
    *_TYPE_KEYS,
    *("index", "cachecontrol", "logprobs", "signature", "thoughtsignature", "encryptedcontent", "extras"),
    *("model", "usage", "usagemetadata", "responsemetadata", "additionalkwargs", "toolcallchunks"),
    *("providername", "providerdetails", "provideroptions", "providermetadata", "partialjson"),
}
SILENT_KEYS = {
    *("name", "timestamp", "createdat", "runid", "status", "stopreason", "finishreason", "stopdetails", "metadata"),
}
"""Keys that are shown to a reader, and are known not to hold what was said, passed or returned."""
_NORMAL_ENDS = ("stop", "STOP", "end_turn", "tool_use", "tool_call", "tool_calls")
# The values that say only that nothing unusual happened.
_USUAL_VALUES: Mapping[str, tuple[object, ...]] = {
    "status": ("completed", "success"),
    "outcome": ("success",),
    "state": ("done", "output-available"),
    "stopreason": _NORMAL_ENDS,
    "finishreason": _NORMAL_ENDS,
    "example": (False,),
    "source": ("input", "generate"),
    "caller": ({"type": "direct"},),
}


@lru_cache(1024)
def folded(key: object) -> str:
    """Return a name in lower case and without separators, so that snake case and camel case are equal."""
    return re.sub(r"[\s_-]", "", str(key)).casefold()


def unpacked(value: Any) -> Any:
    """Return an SDK's object as the data that it holds, and plain data as it is."""
    if isinstance(value, str | bytes | int | float | dict | list | tuple | None):
        return value
    form = json_form(value)
    return value if isinstance(form, str) else form


def as_list(content: Any) -> list[Any]:
    """Return a list's items, nothing for None, and any other value alone."""
    if content is None:
        return []
    return list(content) if isinstance(content, list | tuple) else [content]


def _is_empty(value: Any) -> bool:
    return isinstance(value, str | list) and not value


class Keys:
    """An object's keys, by their folded names. A key whose value is None is absent, and a non-object has no keys."""

    def __init__(self, value: Any) -> None:
        data = unpacked(value)
        pairs = data.items() if isinstance(data, Mapping) else ()
        self._left = {folded(key): (key, each) for key, each in pairs if each is not None}
        self.stated_type = self.text(*_TYPE_KEYS) or ""
        self.type = folded(self.stated_type)

    def has(self, *names: str) -> bool:
        """Return whether any of these keys is there."""
        return not self._left.keys().isdisjoint(names)

    def get(self, *names: str) -> Any:
        """Return the value of the first of these keys that is there, or None."""
        for name in names:  # A generator would take several times as long, and all parsing comes through here.
            if name in self._left:
                return self._left[name][1]
        return None

    def text(self, *names: str) -> str | None:
        """Return the first value of these keys that is a string, or None."""
        for name in names:
            if name in self._left and isinstance(value := self._left[name][1], str):
                return value
        return None

    def take(self, *names: str) -> Any:
        """Remove and return the value of the first of these keys that is there, or None."""
        return next((self._left.pop(name)[1] for name in names if name in self._left), None)

    def take_filled(self, *names: str) -> Any:
        """Do as `take` does, but pass over an empty value if a later key has another."""
        filled = [name for name in names if self.has(name) and not _is_empty(self.get(name))]
        return self.take(*filled, *names)

    def take_text(self, *names: str) -> str | None:
        """Remove and return the first value of these keys that is a string, or None."""
        return next((self.take(name) for name in names if isinstance(self.get(name), str)), None)

    def unwrap(self, *names: str) -> bool:
        """Bring up the keys of an object that is under one of these, and return whether there was one."""
        for name in filter(self.has, names):
            if inner := Keys(self.get(name))._left:
                del self._left[name]
                self._left |= inner
                return True
        return False

    def rest(self) -> dict[str, Any]:
        """Return what was not taken, and could matter to a reader."""
        return {
            key: value
            for name, (key, value) in self._left.items()
            if name not in _BOOKKEEPING and value not in ("", [], {}, *_USUAL_VALUES.get(name, ()))
        }

    def shape(self) -> str:
        """Describe the object for an error, as in "of type 'card', with 'title' and 'rows'"."""
        names = [repr(key) for name, (key, _) in self._left.items() if name not in _TYPE_KEYS]
        kind = f"of type {self.stated_type[:60]!r}" if self.type else "with no type"
        return f"{kind}, with {listed(names) or 'no other key'}"
